"""What a long history does to `log`, to a prune, and to the hooks beside a purge."""

import subprocess
import time
from collections.abc import Callable
from functools import partial

from .measures import compare, median_and_p95, row
from .tools import Ckpt
from .trees import Tree

FEW, MANY, PURGED = 1000, 30_000, 39_000
VERSIONS = 10
DROPPED = 20
CALLS_PER_SESSION = 200


def add_checkpoints(tree: Tree, ckpt: Ckpt, count: int) -> None:
    """Each is an agent's tool call that changed one file. `rare` gets ten versions."""
    (tree.root / "secret").write_text("hunter2")
    for n in range(count):
        name = "rare" if n % (count // VERSIONS) == 0 else f"step{n % 20}"
        edit = partial((tree.root / name).write_text, f"{count} {n}")
        ckpt.tool_call(tree.root, f"session-{count}-{n // CALLS_PER_SESSION}", edit)
    (tree.root / "secret").unlink()


def log_and_prune(tree: Tree, ckpt: Ckpt, count: int, rounds: int) -> dict[str, float]:
    def prune() -> float:
        for _ in range(DROPPED):
            tree.edit()
            ckpt.post("events", tree.root, kind="pre-deploy")
        return ckpt.cpu_ms_of(lambda: ckpt.timed("ckptctl prune --yes"))

    ckpt.configure("retention.max_checkpoints = 1")
    ckpt.save()
    add_checkpoints(tree, ckpt, count)
    candidates = {
        "log": lambda: ckpt.cpu_ms_of(lambda: ckpt.timed("ckptctl log rare")),
        "prune": prune,
    }
    return compare(f"The daemon's CPU, {count:,} checkpoints", candidates, rounds)


def hooks_during_a_purge(tree: Tree, other: Tree, ckpt: Ckpt) -> None:
    def timed_call(where: Tree, edit: Callable[[], object]) -> list[float]:
        return ckpt.tool_call(where.root, f"beside-{where.root.name}", edit)

    add_checkpoints(tree, ckpt, PURGED - MANY)
    ckpt.output("ckptctl", "watch", str(other.root))
    command = ["ckptctl", "purge", "--yes", "secret"]
    began = time.monotonic()
    purge = subprocess.Popen(command, cwd=tree.root, env=ckpt.env, stdout=subprocess.DEVNULL)
    times: dict[str, list[float]] = {"in the same repo": [], "in another": []}
    while purge.poll() is None:
        times["in the same repo"] += timed_call(tree, tree.edit)
        times["in another"] += timed_call(other, other.edit)
        time.sleep(0.05)
    if purge.returncode:
        raise SystemExit("the purge failed")
    row(f"Purge of {PURGED:,} checkpoints", f"{time.monotonic() - began:.1f} s")
    for where, taken in times.items():
        row(f"Hook during it, {where}", f"{median_and_p95(taken)}, longest {max(taken):.0f}")
    ckpt.output("ckptctl", "unwatch", str(other.root))
    other.revert_edits()
