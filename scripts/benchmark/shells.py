"""What the shell integration adds to an ordinary command, from Enter to the next prompt."""

import contextlib
import itertools
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

from integration.terminal import Terminal, add_to_startup_file

from .measures import compare, row
from .tools import Ckpt

SHELLS = ["bash", "zsh", "fish"]
FROZEN_ROUNDS = 10


def open_terminal(ckpt: Ckpt, shell: str, directory: Path, connected: bool) -> Terminal:
    home = ckpt.home / f"{shell}-{connected}"
    add_to_startup_file(home, shell, "HISTCONTROL=ignoreboth" if shell == "bash" else "")
    # Without these, fish reads every man page in the background when it first starts.
    for parent in ".local/share", ".cache":
        (home / parent / "fish/generated_completions").mkdir(parents=True, exist_ok=True)
    env = {**ckpt.env, "HOME": str(home)}
    if connected:
        ckpt.output("env", f"HOME={home}", "ckptctl", "setup", shell, "--yes")
    return Terminal([shell, "-i"], directory, env)


def timer(terminal: Terminal, repeats: bool = False) -> Callable[[], float]:
    numbers = itertools.count()

    def run_once() -> float:
        line = "true" if repeats else f"true {next(numbers)}"
        # The daemon finishes its work on the last command, as it does while a person types.
        time.sleep(0.02)
        began = time.perf_counter()
        terminal.run(line)
        return (time.perf_counter() - began) * 1000

    return run_once


def ordinary_commands(ckpt: Ckpt, rounds: int) -> None:
    ckpt.save()
    ckpt.wait_for_history()
    daemon = ckpt.ask("daemon", "status")["pid"]
    for shell in SHELLS:
        places = [(ckpt.tree, False), (ckpt.tree, True), (ckpt.tree, True), (ckpt.home, True)]
        with contextlib.ExitStack() as stack:
            plain, inside, repeating, outside = (
                stack.enter_context(contextlib.closing(open_terminal(ckpt, shell, *place)))
                for place in places
            )
            candidates = {
                "without ckpt": timer(plain),
                "in a watched repo": timer(inside),
                "the same line again": timer(repeating, repeats=True),
                "outside": timer(outside),
            }
            medians = compare(f"A command in {shell}", candidates, rounds)
            alone = medians.pop("without ckpt")
            for name, median in medians.items():
                row(f"ckpt adds in {shell}: {name}", f"{median - alone:.1f} ms")

            os.kill(daemon, signal.SIGSTOP)
            stack.callback(os.kill, daemon, signal.SIGCONT)
            waiting = [candidates["in a watched repo"], candidates["the same line again"]]
            longest = max(run() for run in waiting for _ in range(FROZEN_ROUNDS))
            row(f"With a frozen daemon, in {shell}", f"{longest:.0f} ms at the longest")
