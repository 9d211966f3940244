#!/usr/bin/env python3
"""Compares ckpt with git, jj and restic. docs/performance.md has the method and the results."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

sys.dont_write_bytecode = True

from benchmark import (
    chart,
    commits,
    finding,
    growth,
    long_history,
    many_repos,
    measures,
    mirror,
    shells,
    trees,
    vscode,
    year,
)
from benchmark.tools import Ckpt, CkptWithoutCommits, Jujutsu, Restic, ShadowGit, Stash, Tool
from benchmark.trees import Tree

CHECKOUT = Path(__file__).resolve().parent.parent
PARTS = [
    "small",
    "linux",
    "growth",
    "history",
    "repos",
    "mirror",
    "commits",
    "finding",
    "shells",
    "busy",
    "large",
    "listings",
    "vscode",
]
# It needs a build with test hooks, so it runs only when it is named.
YEAR = "year"
AnyTool = TypeVar("AnyTool", bound=Tool)


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.dir: Path = options.dir.resolve()
        self.path = os.pathsep.join([str(options.binaries.resolve()), os.environ["PATH"]])
        self.rounds: int = options.rounds
        self.code_server: Path = options.code_server.resolve()
        self.peers = [] if options.alone else [Stash, ShadowGit, Jujutsu, Restic]
        self.charted: dict[str, measures.Medians] = {}
        self.linux_tree = Tree(self.dir / "linux", partial(trees.linux, options.archive.resolve()))
        self.small_tree = Tree(self.dir / "fs", partial(trees.copy_of, self.linux_tree.root / "fs"))

    def other_tree(self) -> Tree:
        return Tree(self.dir / "other", partial(trees.copy_of, self.linux_tree.root / "net"))

    @contextlib.contextmanager
    def running(self, kind: type[AnyTool], tree: Tree) -> Iterator[AnyTool]:
        # Next to the trees, because the system's temporary directory may be in memory, where a sync
        # costs nothing.
        with tempfile.TemporaryDirectory(dir=self.dir) as scratch:
            tool = kind(tree.root, Path(scratch), self.path)
            try:
                yield tool
            finally:
                tool.stop()
                tree.revert_edits()

    def start_tools(self, tree: Tree, stack: contextlib.ExitStack) -> tuple[Ckpt, list[Tool]]:
        ckpt = stack.enter_context(self.running(Ckpt, tree))
        return ckpt, [ckpt, *(stack.enter_context(self.running(kind, tree)) for kind in self.peers)]

    def saves(self, title: str, tree: Tree, tools: list[Tool], git_command: str = "") -> None:
        rounds = self.rounds // 2 if git_command else self.rounds
        self.charted[title] = measures.saves(title, tree, tools, rounds, git_command)

    def small(self, stack: contextlib.ExitStack) -> None:
        ckpt, tools = self.start_tools(self.small_tree, stack)
        measures.first_saves(tools)
        self.saves("Save, 2,000 files", self.small_tree, tools)
        measures.large_file(self.small_tree, ckpt)

    def linux(self, stack: contextlib.ExitStack) -> None:
        tree = self.linux_tree
        ckpt, tools = self.start_tools(tree, stack)
        shadows = [tool for tool in tools if isinstance(tool, ShadowGit)]
        # Warm the page cache, so that no tool pays for the first read.
        ckpt.output("sh", "-c", "git ls-files -z | xargs -0 cat >/dev/null 2>&1", check=False)
        measures.first_saves(tools)
        measures.idle_cost("78,000 files", ckpt)
        measures.sizes(tree, [ckpt, *shadows])
        self.saves("Save, 78,000 files", tree, tools)
        # After a commit a stash has nothing to save, and restic is far behind.
        quick = [tool for tool in tools if type(tool) not in (Stash, Restic)]
        self.saves("Save after git add", tree, quick, "add")
        self.saves("Save after git commit", tree, quick, "commit -qm edit")
        tree.git("reset", "-q", "first")
        for shadow in shadows:
            self.charted["Diff"] = measures.diffs(tree, ckpt, shadow, self.rounds // 2)
            self.charted["Restore"] = measures.restores(tree, ckpt, shadow, self.rounds // 2)
        measures.hooks(tree, ckpt, self.rounds)
        measures.parts_of_a_save(tree, ckpt, self.rounds)
        measures.memory("after all these", ckpt)
        measures.restart("78,000 files", tree, ckpt)
        measures.second_worktree(tree, ckpt)
        self.charted["Save that walks"] = measures.saves_that_walk(tree, ckpt, self.rounds // 2)

    def growth(self, stack: contextlib.ExitStack) -> None:
        ckpt = stack.enter_context(self.running(Ckpt, self.small_tree))
        growth.lock_file(self.small_tree, ckpt)
        growth.large_directory(self.small_tree, ckpt)
        growth.growing_log(self.small_tree, ckpt, self.rounds)

    def history(self, stack: contextlib.ExitStack) -> None:
        tree = self.small_tree
        stack.callback(tree.git, "clean", "-qfd")
        with self.running(Ckpt, tree) as ckpt:
            long_history.log_and_prune(tree, ckpt, long_history.FEW, self.rounds // 2)
        tree.git("clean", "-qfd")
        ckpt = stack.enter_context(self.running(Ckpt, tree))
        long_history.log_and_prune(tree, ckpt, long_history.MANY, self.rounds // 2)
        long_history.hooks_during_a_purge(tree, self.other_tree(), ckpt)

    def repos(self, stack: contextlib.ExitStack) -> None:
        many_repos.resources(stack.enter_context(self.running(Ckpt, self.small_tree)))

    def year(self, stack: contextlib.ExitStack) -> None:
        year.simulate(stack.enter_context(self.running(Ckpt, self.small_tree)))

    def mirror(self, stack: contextlib.ExitStack) -> None:
        tree = self.linux_tree
        ckpt, new_machine = (stack.enter_context(self.running(Ckpt, tree)) for _ in range(2))
        restic = stack.enter_context(self.running(Restic, tree))
        mirror.first_push(ckpt, restic)
        mirror.clone(tree, ckpt, new_machine, restic)
        self.charted["Push to a mirror"] = mirror.later_pushes(tree, ckpt, restic, self.rounds // 2)

    def commits(self, stack: contextlib.ExitStack) -> None:
        tree = self.linux_tree
        ckpt = stack.enter_context(self.running(Ckpt, tree))
        without = stack.enter_context(self.running(CkptWithoutCommits, tree))
        stack.callback(tree.git, "reset", "-q", "--hard", "first")
        commits.first_copy(tree, ckpt, without)
        commits.cost_of_a_commit("1 tag", tree, ckpt, without, self.rounds)
        with commits.many_tags(tree):
            commits.cost_of_a_commit("50,000 tags", tree, ckpt, without, self.rounds)
        commits.recovery(tree, ckpt)

    def finding(self, stack: contextlib.ExitStack) -> None:
        ckpt = stack.enter_context(self.running(Ckpt, self.linux_tree))
        finding.search_and_blame(self.linux_tree, ckpt, self.rounds)
        finding.transcripts(ckpt, self.rounds * 5)

    def shells(self, stack: contextlib.ExitStack) -> None:
        ckpt = stack.enter_context(self.running(Ckpt, self.linux_tree))
        shells.ordinary_commands(ckpt, self.rounds * 5)

    def busy(self, stack: contextlib.ExitStack) -> None:
        tree = self.other_tree()
        ckpt = stack.enter_context(self.running(Ckpt, tree))
        ckpt.save()
        ckpt.wait_for_history()
        measures.saves_during_bulk_work(tree, ckpt, self.linux_tree.root)

    def large(self, stack: contextlib.ExitStack) -> None:
        tree = Tree(self.dir / "generated", trees.generate)
        ckpt, small = (stack.enter_context(self.running(Ckpt, t)) for t in (tree, self.small_tree))
        measures.first_saves([ckpt])
        small.save()
        measures.idle_cost("780,000 files", ckpt, 5)
        candidates = {
            "780,000 files": measures.after_edit(tree, ckpt),
            "2,000 files": measures.after_edit(self.small_tree, small),
        }
        measures.compare("Save, ckpt alone", candidates, self.rounds)
        measures.restart("780,000 files", tree, ckpt)

    def listings(self, stack: contextlib.ExitStack) -> None:
        few, many = (stack.enter_context(self.running(Ckpt, self.small_tree)) for _ in range(2))
        measures.listings(few, many, self.rounds)

    def vscode(self, stack: contextlib.ExitStack) -> None:
        ckpt = stack.enter_context(self.running(Ckpt, self.small_tree))
        vscode.view(ckpt, self.code_server, self.rounds // 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all), or {YEAR}"
    )
    parser.add_argument("--archive", type=Path, default="/usr/src/linux-source-6.1.tar.xz")
    parser.add_argument("--binaries", type=Path, default=CHECKOUT / "target/release")
    parser.add_argument(
        "--dir", type=Path, default=CHECKOUT / "target/bench", help="where the trees are kept"
    )
    parser.add_argument("--code-server", type=Path, default=CHECKOUT / "target/tools/code-server")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--alone", action="store_true", help="measure only ckpt")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the comparisons in")
    options = parser.parse_args()
    if options.rounds < 8:
        parser.error("it takes 8 rounds for every tool to be timed twice")
    if options.chart and options.alone:
        parser.error("a chart needs the peers")
    chart_file = options.chart and options.chart.resolve()
    needed = [] if options.alone else ["jj", "watchman", "restic"]
    needed += ["restic", "time"] if "mirror" in (options.parts or PARTS) else []
    needed += ["rg"] if "finding" in (options.parts or PARTS) else []
    needed += shells.SHELLS if "shells" in (options.parts or PARTS) else []
    needed += ["chromium"] if "vscode" in (options.parts or PARTS) else []
    missing = [name for name in needed if not shutil.which(name)]
    missing += [
        file for file in (options.archive, options.binaries / "ckptctl") if not file.exists()
    ]
    if missing or not set(options.parts) <= {*PARTS, YEAR}:
        parser.error(f"missing or unknown: {missing or options.parts}. See docs/performance.md")
    bench = Bench(options)
    for part in options.parts or PARTS:
        with contextlib.ExitStack() as stack:
            getattr(bench, part)(stack)
    if chart_file:
        chart.draw(bench.charted, chart_file)


if __name__ == "__main__":
    main()
