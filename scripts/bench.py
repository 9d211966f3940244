#!/usr/bin/env python3
"""Times `ckptctl save` and a hook beside `git stash create` on the Linux source tree.

Needs Linux, a release build, and Debian's linux-source-6.1 package.
docs/performance.md has the method and the results.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent
FILES_EDITED = 3
WARM_UP_ROUNDS = 3

Actions = dict[str, Callable[[], object]]


class Bench:
    """A work tree, with a home and a store of its own."""

    def __init__(self, tree: Path, scratch: Path, binaries: Path) -> None:
        self.tree = tree
        self.ckptctl = str(binaries.resolve() / "ckptctl")
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(scratch),
            "CKPT_HOME": str(scratch / "ckpt"),
        }
        (scratch / ".gitconfig").write_text(
            "[user]\nname = bench\nemail = bench@example.com\n[gc]\nauto = 0\n"
        )
        self.random = random.Random(1)
        self.sources: list[str] = []

    def run(self, *command: str, stdin: str = "") -> str:
        return subprocess.run(
            command,
            cwd=self.tree,
            env=self.env,
            input=stdin,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout

    def ask(self, *arguments: str) -> Any:
        return json.loads(self.run(self.ckptctl, "--json", *arguments))

    def prepare(self, archive: Path) -> None:
        """Unpacks and commits the tree, unless an earlier run did."""
        if not (self.tree / ".git").exists():
            self.tree.mkdir(parents=True)
            self.run("tar", "--strip-components=1", "-xf", str(archive))
            # Debian's addition to this file ignores the whole tree.
            rules = self.tree / ".gitignore"
            rules.write_text(rules.read_text().split("# Debian packaging")[0])
            self.run("git", "init", "-q")
            self.run("git", "add", "-A")
            self.run("git", "commit", "-qm", "Linux")
            self.run("git", "gc", "-q")
        self.sources = self.run("git", "ls-files", "*.c").splitlines()
        os.sync()

    def edit(self) -> list[str]:
        edited = self.random.sample(self.sources, FILES_EDITED)
        for name in edited:
            with (self.tree / name).open("a") as source:
                source.write(f"/* {time.time_ns()} */\n")
        return edited

    def race(self, tools: Actions, lead_ins: Actions, rounds: int) -> dict[str, list[float]]:
        """Lets the tools take turns, each on fresh edits. Returns milliseconds.

        A lead-in runs before its tool's edits, unmeasured.
        """
        times: dict[str, list[float]] = {name: [] for name in tools}
        for _ in range(WARM_UP_ROUNDS + rounds):
            edited = []
            # In a new order each round: whichever follows git meets cold caches.
            for name, tool in self.random.sample(list(tools.items()), len(tools)):
                # Unmeasured, so that ckpt too meets exactly three changed files.
                self.run(self.ckptctl, "event", "auto")
                if name in lead_ins:
                    lead_ins[name]()
                edited += self.edit()
                began = time.perf_counter()
                tool()
                times[name].append((time.perf_counter() - began) * 1000)
            # Otherwise each stash would hold more files than the one before.
            for name in edited:
                (self.tree / name).write_bytes(
                    subprocess.check_output(["git", "show", f"HEAD:{name}"], cwd=self.tree)
                )
        return {name: taken[WARM_UP_ROUNDS:] for name, taken in times.items()}

    def save(self) -> None:
        changed = self.ask("save")["files_changed"]
        if changed != FILES_EDITED:
            sys.exit(f"the save held {changed} changed files instead of {FILES_EDITED}")

    def hook(self, event: str) -> None:
        """Reports a shell command as Claude Code does."""
        payload = {
            "session_id": "bench",
            "cwd": str(self.tree),
            "hook_event_name": event,
            "tool_name": "Bash",
            "tool_input": {"command": "cd fs && ./generate --all"},
            "tool_response": {"stdout": "done"},
        }
        self.run(self.ckptctl, "hook", "claude", stdin=json.dumps(payload))

    def memory(self) -> str:
        status = Path(f"/proc/{self.ask('daemon', 'status')['pid']}/status").read_text()
        fields = dict(line.split(":", 1) for line in status.splitlines())
        idle, peak = (int(fields[key].split()[0]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM"))
        return f"{idle:.0f} MB idle, {peak:.0f} MB at its peak"


def measure(bench: Bench, rounds: int) -> None:
    began = time.perf_counter()
    files = bench.ask("watch")["checkpoint"]["files"]
    took = time.perf_counter() - began
    stored = bench.ask("status")["store_bytes"] / 1e6
    print(f"first capture: {files} files in {took:.1f} s, {stored:.0f} MB stored")

    times = bench.race(
        {
            "git stash create": lambda: bench.run("git", "stash", "create"),
            "ckptctl save": bench.save,
            "hook after a tool call": lambda: bench.hook("PostToolUse"),
            "hook before a tool call": lambda: bench.hook("PreToolUse"),
        },
        {"hook after a tool call": lambda: bench.hook("PreToolUse")},
        rounds,
    )
    peer = statistics.median(times["git stash create"])
    for name, taken in times.items():
        median, slow = statistics.median(taken), statistics.quantiles(taken, n=20)[-1]
        print(f"{name}: median {median:.1f} ms, p95 {slow:.1f} ms, {peer / median:.1f}x")

    steps = bench.ask("sessions")["sessions"][0]["editing_steps"]
    if steps != WARM_UP_ROUNDS + rounds:
        sys.exit(f"the hooks recorded {steps} steps instead of {WARM_UP_ROUNDS + rounds}")

    time.sleep(5)
    print(f"daemon memory: {bench.memory()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archive", type=Path, default="/usr/src/linux-source-6.1.tar.xz")
    parser.add_argument("--binaries", type=Path, default=CHECKOUT / "target/release")
    parser.add_argument(
        "--tree",
        type=Path,
        default=CHECKOUT / "target/bench/linux",
        help="where the archive is unpacked, and kept for the next run",
    )
    parser.add_argument("--rounds", type=int, default=50)
    args = parser.parse_args()
    if not (args.binaries / "ckptctl").exists():
        sys.exit("no release build: run `cargo build --release`")
    if not args.archive.exists() and not args.tree.exists():
        sys.exit(f"no {args.archive}: run `apt-get install linux-source-6.1`")

    # Beside the tree, since the temporary directory may be in memory, where a sync is free.
    args.tree.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.tree.parent) as scratch:
        bench = Bench(args.tree.resolve(), Path(scratch).resolve(), args.binaries)
        bench.prepare(args.archive.resolve())
        try:
            measure(bench, args.rounds)
        finally:
            bench.run(bench.ckptctl, "daemon", "stop")


if __name__ == "__main__":
    main()
