"""ckpt and the tools that it is compared with, each with its own home directory and store."""

import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

GIT_CONFIG = """[user]\nname = bench\nemail = bench@example.com
[gc]\nauto = 0\n[maintenance]\nauto = false
[core]\nfsmonitor = true\nuntrackedCache = true\n[feature]\nmanyFiles = true\n"""
JJ_CONFIG = """user = { name = "bench", email = "bench@example.com" }
fsmonitor.backend = "watchman"
snapshot.max-new-file-size = "100MiB"
"""


class Tool:
    name: str

    def __init__(self, tree: Path, scratch: Path, path: str) -> None:
        self.tree = tree
        self.home = scratch / self.name.split()[0]
        self.store = self.home / "store"
        self.home.mkdir(parents=True)
        (self.home / ".gitconfig").write_text(GIT_CONFIG)
        self.env = {"PATH": path, "HOME": str(self.home)}
        self.set_up()

    def set_up(self) -> None:
        """Prepares the tool for its first save."""

    def save(self) -> float:
        raise NotImplementedError

    def absorb_changes(self) -> None:
        """Processes earlier changes, so that the next save has only new ones to handle."""
        self.save()

    def stop(self) -> None:
        """Stops the tool's daemon, if it has one."""

    def output(self, *command: str, check: bool = True) -> str:
        done = subprocess.run(
            command, cwd=self.tree, env=self.env, capture_output=True, text=True, check=False
        )
        if check and done.returncode:
            raise SystemExit(f"{command} failed: {done.stderr}")
        return done.stdout

    def timed(self, line: str, *more: str, stdin: str = os.devnull) -> float:
        """Milliseconds from the spawn of a process to its exit."""
        command = [*line.split(), *more]
        program = shutil.which(command[0], path=self.env["PATH"]) or command[0]
        errors = str(self.home / "errors")
        files = [
            (os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_OPEN, 2, errors, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
        ]
        os.chdir(self.tree)
        began = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(program, command, self.env, file_actions=files), 0)
        took = (time.perf_counter() - began) * 1000
        if status:
            raise SystemExit(f"{command} failed: {Path(errors).read_text()[-500:]}")
        return took

    def stored_bytes(self) -> int:
        """The disk space that the store uses, according to `du`."""
        return int(self.output("du", "-sB1", str(self.store)).split()[0])


class Ckpt(Tool):
    name = "ckptctl save"

    def set_up(self) -> None:
        self.env["CKPT_HOME"] = str(self.store)
        self.store.mkdir()
        self.connection: http.client.HTTPConnection | None = None
        # Delay automatic checkpoints, which would do the work of the saves that are timed.
        self.configure("triggers.settle = '1h'\ntriggers.settle_max = '1h'")

    def configure(self, settings: str) -> None:
        with (self.store / "config.toml").open("a") as config:
            config.write(settings + "\n")

    def history_state(self) -> str:
        """What the store holds of git's history, in the words of `ckptctl why`."""
        return str(self.ask("why", ".git")["explanation"])

    def wait_for_history(self) -> None:
        """Waits for the first copy of git's history, which runs in the background."""
        while "still being copied" in self.history_state():
            time.sleep(0.2)

    def ask(self, *arguments: str) -> Any:
        return json.loads(self.output("ckptctl", "--json", *arguments))

    def save(self) -> float:
        return self.timed("ckptctl save")

    def hook(self, event: str, **fields: str | None) -> float:
        """Reports an event as Claude Code does. A tool call is a shell command."""
        call = {"tool_name": "Bash", "tool_input": {"command": "cd fs && ./generate --all"}}
        payload = {"session_id": "bench", "cwd": str(self.tree), "hook_event_name": event, **call}
        (self.home / "payload").write_text(json.dumps(payload | fields))
        return self.timed("ckptctl hook claude", stdin=str(self.home / "payload"))

    def post(self, route: str, repo: Path, **fields: object) -> Any:
        """Asks the daemon directly, which is how long histories are made quickly."""
        if self.connection is None:
            self.connection = http.client.HTTPConnection("localhost")
            self.connection.sock = socket.socket(socket.AF_UNIX)
            self.connection.sock.connect(self.ask("daemon", "status")["socket"])
        self.connection.request("POST", f"/v1/{route}", json.dumps({"path": str(repo), **fields}))
        reply = json.load(self.connection.getresponse())
        if "error" in reply:
            raise SystemExit(f"{route} failed: {reply}")
        return reply

    def send_event(self, repo: Path, session: str, **event: object) -> float:
        began = time.perf_counter()
        self.post("hooks", repo, agent="claude", session=session, event=event)
        return (time.perf_counter() - began) * 1000

    def tool_call(self, repo: Path, session: str, edit: Callable[[], object]) -> list[float]:
        """Returns how long each of its two events took."""
        call = {"tool": "Bash", "command": "./generate"}
        before = self.send_event(repo, session, type="before-tool", call=call)
        edit()
        return [before, self.send_event(repo, session, type="after-tool", call=call)]

    def stop(self) -> None:
        self.connection = None
        self.output("ckptctl", "daemon", "stop")

    def stored_bytes(self) -> int:
        """Measures after a prune and a stop, which drop the old stat cache and SQLite's log."""
        self.wait_for_history()
        self.stop()
        # Only a store that has been written to is swept.
        self.save()
        self.ask("prune", "--yes")
        self.stop()
        size = super().stored_bytes()
        self.output("ckptctl", "watch")
        return size

    def process(self) -> Path:
        return Path(f"/proc/{self.ask('daemon', 'status')['pid']}")

    def cpu_clock(self) -> int:
        """What `clock_getcpuclockid` gives on Linux. It counts threads that have ended too."""
        return (~int(self.process().name) << 3) | 2

    def cpu_ms(self) -> float:
        return time.clock_gettime(self.cpu_clock()) * 1000

    def cpu_ms_of(self, work: Callable[[], object]) -> float:
        """The processor time that the daemon uses meanwhile."""
        clock = self.cpu_clock()
        before = time.clock_gettime(clock)
        work()
        return (time.clock_gettime(clock) - before) * 1000

    def memory_mb(self) -> tuple[float, float]:
        """The daemon's resident memory: the current size and the peak."""
        rows = (self.process() / "status").read_text().splitlines()
        fields = dict(row.split(":", 1) for row in rows)
        now, peak = (int(fields[key].split()[0]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM"))
        return now, peak


class CkptWithoutCommits(Ckpt):
    """Saves files and refs, but copies no commits. It shows what those copies cost."""

    name = "no-commits ckptctl save"

    def set_up(self) -> None:
        super().set_up()
        self.configure("capture.max_git_size = 0")


class Git(Tool):
    def stop(self) -> None:
        self.output("git", "fsmonitor--daemon", "stop", check=False)


class Stash(Git):
    name = "git stash create"

    def save(self) -> float:
        return self.timed("git stash create")

    def absorb_changes(self) -> None:
        self.output("git", "status")


class ShadowGit(Git):
    name = "shadow git"

    def set_up(self) -> None:
        self.env |= {"GIT_DIR": str(self.store), "GIT_WORK_TREE": str(self.tree)}
        self.output("git", "init", "-q")
        (self.store / "info").mkdir(exist_ok=True)
        (self.store / "info/exclude").write_text(".jj\n")

    def save(self) -> float:
        return self.timed("git add -A") + self.timed("git write-tree")

    def commit(self) -> float:
        return self.timed("git add -A") + self.timed("git commit -qm save --allow-empty")


class Jujutsu(Tool):
    name = "jj util snapshot"

    def set_up(self) -> None:
        (self.home / "jj.toml").write_text(JJ_CONFIG)
        address = str(self.home / "socket")
        self.env |= {"JJ_CONFIG": str(self.home / "jj.toml"), "WATCHMAN_SOCK": address}
        files = [f"--{name}={self.home / name}" for name in ("logfile", "statefile", "pidfile")]
        self.watchman = subprocess.Popen(
            ["watchman", "--foreground", f"--sockname={address}", *files], env=self.env
        )
        # Not colocated with the tree's git repo, so that jj spends no time syncing with git.
        self.output("jj", "git", "init", "--no-colocate", str(self.store))
        (self.store / ".jj").rename(self.tree / ".jj")
        self.store = self.tree / ".jj"
        while not Path(address).exists() and self.watchman.poll() is None:
            time.sleep(0.05)
        if "is enabled" not in self.output(
            "jj", "debug", "watchman", "status", "--ignore-working-copy"
        ):
            raise SystemExit("jj does not use watchman")

    def save(self) -> float:
        return self.timed("jj util snapshot")

    def stop(self) -> None:
        self.watchman.send_signal(signal.SIGTERM)
        self.watchman.wait()
        shutil.rmtree(self.store)


class Restic(Tool):
    name = "restic backup"

    def set_up(self) -> None:
        self.env |= {"RESTIC_REPOSITORY": str(self.store), "RESTIC_PASSWORD": "bench"}
        self.output("restic", "init")

    def save(self) -> float:
        return self.timed("restic backup --quiet --exclude=.git --exclude=.jj .")
