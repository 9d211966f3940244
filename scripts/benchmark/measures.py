"""What is measured. Each function prints its rows."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .tools import Ckpt, Restic, ShadowGit, Stash, Tool
from .trees import FILES_EDITED, Tree

WARM_UP = 2
Turns = dict[str, Callable[[], float]]


def row(measure: str, result: str) -> None:
    print(f"| {measure} | {result} |", flush=True)


def spread(times: Sequence[float]) -> str:
    slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
    return f"{statistics.median(times):.1f} ms (p95 {slow:.1f})"


def race(title: str, turns: Turns, rounds: int) -> dict[str, float]:
    """Lets each take a turn per round, and returns their medians."""
    times: dict[str, list[float]] = {name: [] for name in turns}
    for n in range(WARM_UP + rounds):
        # In a new order each round, since whichever follows a heavy one meets cold caches.
        for name in random.Random(n).sample(list(turns), len(turns)):
            # It takes seconds, and is nobody's rival for the lead.
            if name != Restic.name or n % 5 == 0 or n <= WARM_UP:
                times[name].append(turns[name]())
    for name, taken in times.items():
        row(f"{title}: {name}", spread(taken[WARM_UP:]))
    return {name: statistics.median(taken[WARM_UP:]) for name, taken in times.items()}


def after_edit(tree: Tree, tool: Tool, then: str = "") -> Callable[[], float]:
    def turn() -> float:
        # Unmeasured, so that it meets exactly three changed files and a stash does not grow.
        tree.take_edits_back()
        if then:
            tree.git("reset", "-q", "first")
        tool.catch_up()
        edited = [str(file) for file in tree.edit()]
        if then:
            tree.git(*then.split(), "--", *edited)
        took = tool.save()
        if isinstance(tool, Ckpt) and tool.ask("show")["files_changed"] != FILES_EDITED:
            raise SystemExit("a save did not hold the three edits")
        return took

    return turn


def saves(title: str, tree: Tree, tools: list[Tool], rounds: int, then: str = "") -> None:
    medians = race(title, {tool.name: after_edit(tree, tool, then) for tool in tools}, rounds)
    ours = medians.pop(Ckpt.name)
    if medians:
        row(f"{title}: lead over the fastest peer", f"{min(medians.values()) / ours:.1f} times")


def first_saves(tools: list[Tool]) -> None:
    # A stash holds only what differs from a commit.
    for tool in (tool for tool in tools if not isinstance(tool, Stash)):
        os.sync()
        row(f"First capture: {tool.name}", f"{tool.save() / 1000:.1f} s")
    os.sync()


def hooks(tree: Tree, ckpt: Ckpt, rounds: int) -> None:
    def around(lead_in: str, event: str) -> float:
        ckpt.hook(lead_in)
        tree.edit()
        return ckpt.hook(event)

    turns: Turns = {
        "before a tool call": lambda: around("PostToolUse", "PreToolUse"),
        "after it": lambda: around("PreToolUse", "PostToolUse"),
    }
    race("Hook", turns, rounds)
    ckpt.hook("SessionEnd")


def parts_of_a_save(tree: Tree, ckpt: Ckpt, rounds: int) -> None:
    """Each does what the one before does, and more."""

    def unchanged() -> float:
        ckpt.save()
        return ckpt.save()

    turns: Turns = {
        "true": lambda: ckpt.timed("true"),
        "ckptctl --version": lambda: ckpt.timed("ckptctl --version"),
        "ckptctl daemon status": lambda: ckpt.timed("ckptctl daemon status"),
        "a save of no change": unchanged,
        "a save of three edits": after_edit(tree, ckpt),
    }
    race("Profile", turns, rounds)


def restores(tree: Tree, ckpt: Ckpt, shadow: ShadowGit, rounds: int) -> None:
    def ours() -> float:
        target = ckpt.ask("save")["id"]
        tree.edit()
        return ckpt.timed("ckptctl restore --yes", target)

    def theirs() -> float:
        shadow.commit()
        tree.edit()
        return shadow.commit() + shadow.timed("git reset -q --hard HEAD~")

    race("Restore", {"ckptctl restore": ours, "shadow git's commit and reset": theirs}, rounds)


def sizes(tree: Tree, tools: list[Tool], rounds: int = 100) -> None:
    before = [tool.stored_bytes() for tool in tools]
    for _ in range(rounds):
        tree.edit()
        for tool in tools:
            tool.save()
    for tool, size in zip(tools, before, strict=True):
        growth = (tool.stored_bytes() - size) / rounds / 1000
        row(f"Store: {tool.name}", f"{size / 1e6:.0f} MB, and {growth:.0f} kB for each save")


def sharing(tree: Tree, ckpt: Ckpt) -> None:
    size, second = ckpt.stored_bytes(), ckpt.home / "worktree"
    tree.git("worktree", "add", "-qf", "--detach", str(second))
    ckpt.output("ckptctl", "watch", str(second))
    row("A second worktree", f"{(ckpt.stored_bytes() / size - 1) * 100:.1f}% more store")
    ckpt.output("ckptctl", "unwatch", "--yes", "--forget", str(second))
    tree.git("worktree", "remove", "--force", str(second))


def large_file(tree: Tree, ckpt: Ckpt) -> None:
    file = tree.root / "large"
    file.write_bytes(random.Random(1).randbytes(50 << 20))
    ckpt.save()
    size = ckpt.stored_bytes()
    with file.open("r+b") as opened:
        opened.seek(25 << 20)
        opened.write(os.urandom(4096))
    ckpt.save()
    row(
        "A 4 KiB edit in a 50 MiB file", f"{(ckpt.stored_bytes() - size) / 1024:.0f} KiB more store"
    )
    file.unlink()


def beside_bulk_work(tree: Tree, ckpt: Ckpt, other: Path) -> None:
    def saves_while(is_running: Callable[[], bool]) -> list[float]:
        times: list[float] = []
        while is_running() or len(times) < 2:
            tree.edit()
            times.append(ckpt.save())
            time.sleep(0.05)
        return times

    def during(*command: str) -> list[float]:
        job = subprocess.Popen(["ckptctl", *command], env=ckpt.env, stdout=subprocess.DEVNULL)
        return saves_while(lambda: job.poll() is None)

    end = time.monotonic() + 4
    quiet = saves_while(lambda: time.monotonic() < end)
    row("Save, with nothing else going on", spread(quiet))
    row("Save, during another repo's first capture", spread(during("watch", str(other))))
    ckpt.output("ckptctl", "unwatch", "--yes", "--forget", str(other))
    row("Save, during a sweep of that repo", spread(during("prune", "--yes", "--all-repos")))


def memory(title: str, ckpt: Ckpt) -> None:
    time.sleep(5)
    idle, peak = ckpt.memory_mb()
    row(f"Memory, {title}", f"{idle:.0f} MB idle, {peak:.0f} MB at its peak")


def at_rest(title: str, ckpt: Ckpt, seconds: int = 20) -> None:
    memory(title, ckpt)
    process = ckpt.process()

    def used() -> tuple[int, int]:
        threads = (process / "task").glob("*/schedstat")
        counters = dict(line.split(": ") for line in (process / "io").read_text().splitlines())
        return sum(int(t.read_text().split()[0]) for t in threads), int(counters["write_bytes"])

    # Until the threads that served the last requests have ended, and taken their counts along.
    time.sleep(11)
    before = used()
    time.sleep(seconds)
    nanoseconds, written = (now - then for now, then in zip(used(), before, strict=True))
    row(f"Idle, {title}", f"{nanoseconds / seconds / 1e7:.3f}% of a core, {written} bytes written")


def restart(title: str, tree: Tree, ckpt: Ckpt) -> None:
    tree.edit()
    ckpt.save()
    ckpt.stop()
    took = ckpt.save()
    read = ckpt.ask("status")["repo"]["files_read"]
    row(f"Restart and save, {title}", f"{took / 1000:.1f} s, {read} files read")


def listings(few: Ckpt, many: Ckpt, rounds: int) -> None:
    for ckpt, count in ((few, 10), (many, 10_000)):
        for _ in range(count):
            ckpt.save()
        if ckpt.ask("status")["repo"]["checkpoints"] < count:
            raise SystemExit("checkpoints are missing")
    turns: Turns = {
        "list, of 10": lambda: few.timed("ckptctl list"),
        "list, of 10,000": lambda: many.timed("ckptctl list"),
        "status, of 10": lambda: few.timed("ckptctl status"),
        "status, of 10,000": lambda: many.timed("ckptctl status"),
    }
    race("Checkpoints", turns, rounds)
