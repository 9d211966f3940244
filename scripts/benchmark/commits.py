"""What it costs to save git's commits, and to get them back."""

import contextlib
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator

from .measures import after_edit, compare, median_and_p95, row
from .tools import Ckpt
from .trees import GIT, Tree

TAGS = 50_000
COMMIT = "commit -qm edit"


def first_copy(tree: Tree, ckpt: Ckpt, without: Ckpt) -> None:
    def hooks_while(tool: Ckpt, is_running: Callable[[], bool]) -> list[float]:
        times: list[float] = []
        while is_running() or len(times) < 2:
            tree.edit()
            times += [tool.hook("PreToolUse"), tool.hook("PostToolUse")]
            time.sleep(0.05)
        tool.hook("SessionEnd")
        return times

    # Warm the page cache, so that neither pays for the first read.
    ckpt.output("sh", "-c", "git ls-files -z | xargs -0 cat >/dev/null 2>&1", check=False)
    row("First capture, without commits", f"{without.save() / 1000:.1f} s")
    row("First capture, with commits", f"{ckpt.save() / 1000:.1f} s")
    began = time.monotonic()
    during = hooks_while(ckpt, lambda: "still being copied" in ckpt.history_state())
    row("The first copy of the history", f"{time.monotonic() - began:.1f} s more")
    row("Hook during it", f"{median_and_p95(during)}, longest {max(during):.0f}")
    end = time.monotonic() + 4
    row("Hook after it", median_and_p95(hooks_while(ckpt, lambda: time.monotonic() < end)))
    row("Memory at its peak", f"{ckpt.memory_mb()[1]:.0f} MB")
    sizes = [tool.stored_bytes() / 1e6 for tool in (ckpt, without)]
    row("Store", f"{sizes[0]:.0f} MB, and {sizes[1]:.0f} MB without commits")


def cost_of_a_commit(title: str, tree: Tree, ckpt: Ckpt, without: Ckpt, rounds: int) -> None:
    for tool in (ckpt, without):
        tool.save()
    ckpt.wait_for_history()
    candidates = {
        "no commit": after_edit(tree, ckpt),
        "after a commit": after_edit(tree, ckpt, COMMIT),
        "after a commit, not copied": after_edit(tree, without, COMMIT),
    }
    medians = compare(f"Save, {title}", candidates, rounds)
    added = medians["after a commit"] - medians["after a commit, not copied"]
    row(f"Copying a commit adds, {title}", f"{added:.1f} ms")

    tree.revert_edits()
    tree.git("reset", "-q", "first")
    edits = [tree.edit() for _ in range(rounds)]
    ckpt.save()
    before = ckpt.stored_bytes()
    for files in edits:
        tree.git(*COMMIT.split(), "--allow-empty", "--", *map(str, files))
        ckpt.save()
    growth = (ckpt.stored_bytes() - before) / rounds / 1000
    row(f"Store, for a commit of three saved files, {title}", f"{growth:.0f} kB")


@contextlib.contextmanager
def many_tags(tree: Tree) -> Iterator[None]:
    """Adds tags, and packs them as `git gc` and `git clone` do."""
    packed = tree.root / ".git/packed-refs"
    tree.git("pack-refs", "--all")
    original = packed.read_bytes()
    commands = "".join(f"create refs/tags/many/{n} first\n" for n in range(TAGS))
    update = [*GIT, "update-ref", "--stdin"]
    subprocess.run(update, cwd=tree.root, input=commands, text=True, check=True)
    tree.git("pack-refs", "--all")
    try:
        yield
    finally:
        head = tree.git("rev-parse", "HEAD").strip()
        packed.write_bytes(original)
        tree.git("reset", "-q", head)


def recovery(tree: Tree, ckpt: Ckpt) -> None:
    ckpt.save()
    head = tree.git("rev-parse", "HEAD")
    git_dir, kept = tree.root / ".git", tree.root.with_name("kept.git")
    git_dir.rename(kept)
    try:
        took = ckpt.timed("ckptctl recover --yes")
        if tree.git("rev-parse", "HEAD") != head:
            raise SystemExit("the recovery gave another commit")
    finally:
        shutil.rmtree(git_dir, ignore_errors=True)
        kept.rename(git_dir)
    row("Recovery of the whole .git", f"{took / 1000:.1f} s")
