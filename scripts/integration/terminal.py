"""A real interactive shell on a pseudo-terminal, for the tests and the benchmark."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pexpect

PROMPT = "ready> "
STARTUP_FILES = {
    "bash": (".bashrc", f"PS1='{PROMPT}'\n"),
    "zsh": (".zshrc", f"PS1='{PROMPT}'\nunsetopt zle prompt_sp\n"),
    "fish": (
        ".config/fish/config.fish",
        f"function fish_prompt; echo -n '{PROMPT}'; end\nset fish_greeting\n",
    ),
}


def add_to_startup_file(home: Path, shell: str, lines: str = "") -> None:
    """Appends lines to a shell's startup file. A new file first gets a plain prompt."""
    name, prompt = STARTUP_FILES[shell]
    file = home / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text((file.read_text() if file.exists() else prompt) + lines + "\n")


class Terminal:
    def __init__(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self.shell = pexpect.spawn(
            command[0],
            list(command[1:]),
            cwd=str(cwd),
            env={**env, "TERM": "dumb", "PAGER": "cat"},  # type: ignore[arg-type]
            encoding="utf-8",
            dimensions=(24, 1000),
            timeout=60,
        )
        self.shell.delaybeforesend = None
        self.shell.expect_exact(PROMPT)

    def start(self, line: str) -> None:
        """Types a line, and returns once the shell has taken it."""
        self.shell.sendline(line)
        self.shell.expect_exact("\n")

    def wait(self) -> str:
        """Waits for the next prompt, and returns what was printed before it."""
        self.shell.expect_exact(PROMPT)
        plain = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\x1b\][^\x07]*\x07", "", self.shell.before or "")
        # fish ends each output with a mark and a line of spaces, which it then erases.
        return re.sub(r"[⏎¶] *", "", plain).replace("\r", "").strip()

    def run(self, line: str) -> str:
        self.start(line)
        return self.wait()

    def close(self) -> None:
        self.shell.close(force=True)
