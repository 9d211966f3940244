"""What a small change costs in a large file, in a large directory, and beside a growing log."""

import random
import subprocess
import time

from .measures import compare, row
from .tools import Ckpt
from .trees import Tree

LOCK_FILE_LINES = 10_000
DIRECTORY_ENTRIES = 18_000
LOG_BYTES = 50_000_000
SAVES = 100


def lock_file(tree: Tree, ckpt: Ckpt) -> None:
    file, source = tree.root / "packages.lock", random.Random(1)

    def line() -> str:
        return f'"package-{source.randrange(10**6):06}" = "sha256-{source.randbytes(33).hex()}"\n'

    lines = [line() for _ in range(LOCK_FILE_LINES)]
    file.write_text("".join(lines))
    ckpt.save()
    before = ckpt.stored_bytes()
    for _ in range(SAVES):
        lines[source.randrange(len(lines))] = line()
        file.write_text("".join(lines))
        ckpt.save()
    title = f"Growth, one line of a {file.stat().st_size // 1000} kB lock file"
    row(title, f"{(ckpt.stored_bytes() - before) / SAVES / 1000:.1f} kB for each save")
    file.unlink()


def large_directory(tree: Tree, ckpt: Ckpt) -> None:
    directory = tree.root / "many"
    directory.mkdir()
    for n in range(DIRECTORY_ENTRIES):
        (directory / f"file{n}").write_text(str(n))
    ckpt.save()
    before = ckpt.stored_bytes()
    for _ in range(SAVES):
        file = directory / f"file{tree.random.randrange(DIRECTORY_ENTRIES)}"
        file.write_text(str(time.time_ns()))
        ckpt.save()
    title = f"Growth, one file in a directory of {DIRECTORY_ENTRIES:,}"
    row(title, f"{(ckpt.stored_bytes() - before) / SAVES / 1000:.1f} kB for each save")
    tree.git("clean", "-qfd")


def growing_log(tree: Tree, ckpt: Ckpt, rounds: int) -> None:
    log, source = tree.root / "server.log", random.Random(1)

    def grow(size: int) -> None:
        with log.open("a") as opened:
            opened.writelines(f"GET /{source.randbytes(22).hex()}\n" for _ in range(size // 50))

    def hook(log_bytes: int = 0) -> float:
        ckpt.hook("PreToolUse")
        tree.edit()
        if log_bytes:
            grow(log_bytes)
        return ckpt.cpu_ms_of(lambda: ckpt.hook("PostToolUse"))

    grow(LOG_BYTES)
    ckpt.save()
    title = "The daemon's CPU for a hook"
    compare(title, {"quiet": hook, "whose call added to a 50 MB log": lambda: hook(2000)}, rounds)
    script = f"while :; do date; sleep 0.02; done >>{log.name}"
    with subprocess.Popen(["sh", "-c", script], cwd=tree.root) as server:
        try:
            # A file counts as busy once it has not settled for 2 s.
            time.sleep(3)
            compare(title, {"beside a 50 MB log that keeps growing": hook}, rounds)
        finally:
            server.kill()
    log.unlink()
