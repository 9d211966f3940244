"""A home, a store and a repo for each test. `scripts/test-integrations` runs these."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

TOOLS = Path(os.environ["CKPT_TOOLS"])
NPM = TOOLS / "npm/node_modules"
AGENTS = {
    # Without install scripts, the package's own `claude` is a stub.
    "claude": next(NPM.glob("@anthropic-ai/claude-code-linux-*/claude")),
    "codex": NPM / ".bin/codex",
    "gemini": NPM / ".bin/gemini",
    "copilot": NPM / ".bin/copilot",
    "opencode": next(NPM.glob("opencode-linux-*/bin/opencode")),
}


class Sandbox:
    def __init__(self, top):
        self.top, self.home, self.repo = top, top / "home", top / "repo"
        programs = top / "bin"
        for directory in (self.home, self.repo, programs):
            directory.mkdir()
        pinned = {
            TOOLS / "conda/bin": ["nvim", "vim", "cargo-nextest", "zsh", "fish"],
            TOOLS / "python/bin": ["pytest", "pre-commit"],
            NPM / ".bin": ["vitest", "jest", "playwright", "husky", "lefthook"],
        }
        for directory, names in pinned.items():
            for name in names:
                (programs / name).symlink_to(directory / name)
        self.env = {
            "PATH": os.pathsep.join([os.environ["CKPT_BUILT"], str(programs), os.environ["PATH"]]),
            "HOME": str(self.home),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "LANG": "C.UTF-8",
        }
        self.sh("git init -q -b main; git config user.name t; git config user.email t@example.com")
        self.sh("echo a >a; git add a; git commit -qm one")

    def run(self, *command, check=True):
        done = subprocess.run(
            command,
            cwd=self.repo,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def sh(self, script, check=True):
        return self.run("sh", "-ec", script, check=check)

    def write(self, name, text):
        (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (self.repo / name).write_text(text)

    def ask(self, *arguments):
        return json.loads(self.run("ckptctl", "--json", *arguments, check=False))

    def kinds(self):
        return [found["kind"] for found in self.ask("list", "--all").get("checkpoints", [])]

    def sessions(self):
        return self.ask("sessions").get("sessions", [])

    def drive(self, agent, prompt, *steps, repo=None):
        """Runs one scripted session of a real agent. Returns what it sent to its model."""
        driver, requests = Path(__file__).with_name("drive_agent.py"), self.top / "requests"
        where = ["--bin", AGENTS[agent], "--repo", repo or self.repo, "--home", self.home]
        self.run(
            sys.executable,
            driver,
            agent,
            *where,
            *["--prompt", prompt, "--requests", requests, "--env", f"PATH={self.env['PATH']}"],
            *steps,
        )
        return requests.read_text()

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not (value := condition()):
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.05)
        return value


@pytest.fixture
def box(tmp_path):
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.sh("ckptctl daemon stop")
