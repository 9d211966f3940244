"""The measurements. Each function prints its results as rows of a Markdown table."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .tools import Ckpt, Restic, ShadowGit, Stash, Tool
from .trees import FILES_EDITED, Tree, has_commits

WARM_UP = 2
Candidates = dict[str, Callable[[], float]]
Medians = dict[str, float]


def row(measure: str, result: str) -> None:
    print(f"| {measure} | {result} |", flush=True)


def median_and_p95(times: Sequence[float]) -> str:
    slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
    return f"{statistics.median(times):.1f} ms (p95 {slow:.1f})"


def compare(title: str, candidates: Candidates, rounds: int) -> Medians:
    """Times each candidate once per round, and returns their medians."""
    times: dict[str, list[float]] = {name: [] for name in candidates}
    for n in range(WARM_UP + rounds):
        # Shuffled each round, because a candidate that follows a heavy one runs with cold caches.
        for name in random.Random(n).sample(list(candidates), len(candidates)):
            # restic takes seconds and is never the fastest, so it runs in fewer rounds.
            if name != Restic.name or n % 5 == 0 or n <= WARM_UP:
                times[name].append(candidates[name]())
    for name, taken in times.items():
        row(f"{title}: {name}", median_and_p95(taken[WARM_UP:]))
    return {name: statistics.median(taken[WARM_UP:]) for name, taken in times.items()}


def after_edit(tree: Tree, tool: Tool, git_command: str = "") -> Callable[[], float]:
    def run_once() -> float:
        # Not timed. It makes the save find exactly three changed files, and keeps a stash from
        # growing.
        tree.revert_edits()
        if git_command:
            tree.git("reset", "-q", "first")
        tool.absorb_changes()
        edited = [str(file) for file in tree.edit()]
        if git_command:
            tree.git(*git_command.split(), "--", *edited)
        took = tool.save()
        if isinstance(tool, Ckpt) and tool.ask("show")["files_changed"] != FILES_EDITED:
            raise SystemExit("a save did not hold the three edits")
        return took

    return run_once


def compare_with_peers(title: str, candidates: Candidates, rounds: int) -> Medians:
    """The first candidate is ckpt."""
    medians = compare(title, candidates, rounds)
    ours, *peers = medians.values()
    if peers:
        row(f"{title}: lead over the fastest peer", f"{min(peers) / ours:.1f} times")
    return medians


def saves(title: str, tree: Tree, tools: list[Tool], rounds: int, git_command: str = "") -> Medians:
    candidates = {tool.name: after_edit(tree, tool, git_command) for tool in tools}
    return compare_with_peers(title, candidates, rounds)


def saves_that_walk(tree: Tree, ckpt: Ckpt, rounds: int) -> Medians:
    def status() -> float:
        tree.edit()
        return ckpt.timed("git -c core.fsmonitor=false status")

    ckpt.configure("capture.watcher = 'walk'")
    candidates: Candidates = {Ckpt.name: after_edit(tree, ckpt), "git status": status}
    return compare_with_peers("Save that walks", candidates, rounds)


def diffs(tree: Tree, ckpt: Ckpt, shadow: ShadowGit, rounds: int) -> Medians:
    def ours() -> float:
        target = ckpt.ask("save")["id"]
        tree.edit()
        return ckpt.timed("ckptctl diff", target)

    def theirs() -> float:
        shadow.commit()
        tree.edit()
        # Without the first command, git's diff would lack the new files, which ckpt's has.
        return shadow.timed("git add -A") + shadow.timed("git diff --cached")

    return compare_with_peers("Diff", {"ckptctl diff": ours, shadow.name: theirs}, rounds)


def first_saves(tools: list[Tool]) -> None:
    # A stash holds only what differs from a commit.
    for tool in (tool for tool in tools if not isinstance(tool, Stash)):
        os.sync()
        row(f"First capture: {tool.name}", f"{tool.save() / 1000:.1f} s")
        if isinstance(tool, Ckpt) and has_commits(tool.tree):
            tool.wait_for_history()
    os.sync()


def hooks(tree: Tree, ckpt: Ckpt, rounds: int) -> None:
    def around(previous_event: str, event: str) -> float:
        ckpt.hook(previous_event)
        tree.edit()
        return ckpt.hook(event)

    candidates: Candidates = {
        "before a tool call": lambda: around("PostToolUse", "PreToolUse"),
        "after it": lambda: around("PreToolUse", "PostToolUse"),
    }
    compare("Hook", candidates, rounds)
    ckpt.hook("SessionEnd")


def parts_of_a_save(tree: Tree, ckpt: Ckpt, rounds: int) -> None:
    """Breaks a save's time down: each candidate does the work of the one before it, and more."""

    def unchanged() -> float:
        ckpt.save()
        return ckpt.save()

    candidates: Candidates = {
        "true": lambda: ckpt.timed("true"),
        "ckptctl --version": lambda: ckpt.timed("ckptctl --version"),
        "ckptctl daemon status": lambda: ckpt.timed("ckptctl daemon status"),
        "a save of no change": unchanged,
        "a save of three edits": after_edit(tree, ckpt),
    }
    compare("Profile", candidates, rounds)


def restores(tree: Tree, ckpt: Ckpt, shadow: ShadowGit, rounds: int) -> Medians:
    def ours() -> float:
        target = ckpt.ask("save")["id"]
        tree.edit()
        return ckpt.timed("ckptctl restore --yes", target)

    def theirs() -> float:
        shadow.commit()
        tree.edit()
        return shadow.commit() + shadow.timed("git reset -q --hard HEAD~")

    return compare_with_peers("Restore", {"ckptctl restore": ours, shadow.name: theirs}, rounds)


def sizes(tree: Tree, tools: list[Tool], rounds: int = 100) -> None:
    before = [tool.stored_bytes() for tool in tools]
    for _ in range(rounds):
        tree.edit()
        for tool in tools:
            tool.save()
    for tool, size in zip(tools, before, strict=True):
        growth = (tool.stored_bytes() - size) / rounds / 1000
        row(f"Store: {tool.name}", f"{size / 1e6:.0f} MB, and {growth:.0f} kB for each save")


def second_worktree(tree: Tree, ckpt: Ckpt) -> None:
    size = ckpt.stored_bytes()
    second = ckpt.home / "worktree"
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


def saves_during_bulk_work(tree: Tree, ckpt: Ckpt, other: Path) -> None:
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
    row("Save, with nothing else going on", median_and_p95(quiet))
    row("Save, during another repo's first capture", median_and_p95(during("watch", str(other))))
    ckpt.output("ckptctl", "unwatch", "--yes", "--forget", str(other))
    row(
        "Save, during a sweep of that repo", median_and_p95(during("prune", "--yes", "--all-repos"))
    )


def memory(title: str, ckpt: Ckpt) -> None:
    time.sleep(5)
    idle, peak = ckpt.memory_mb()
    row(f"Memory, {title}", f"{idle:.0f} MB idle, {peak:.0f} MB at its peak")


def idle_cost(title: str, ckpt: Ckpt, seconds: int = 20) -> None:
    memory(title, ckpt)
    counters = ckpt.process() / "io"

    def bytes_written() -> int:
        fields = dict(line.split(": ") for line in counters.read_text().splitlines())
        return int(fields["write_bytes"])

    # Wait for the threads that served the last requests to end.
    time.sleep(11)
    before = bytes_written()
    share = ckpt.cpu_ms_of(lambda: time.sleep(seconds)) / seconds / 10
    row(f"Idle, {title}", f"{share:.3f}% of a core, {bytes_written() - before} bytes written")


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
    candidates: Candidates = {
        "list, of 10": lambda: few.timed("ckptctl list"),
        "list, of 10,000": lambda: many.timed("ckptctl list"),
        "status, of 10": lambda: few.timed("ckptctl status"),
        "status, of 10,000": lambda: many.timed("ckptctl status"),
    }
    compare("Checkpoints", candidates, rounds)
