#!/usr/bin/env python3
"""Runs `ckptctl gaps` over the release-to-release diffs in releases.txt, and prints each gap.

Needs cargo, npm, and the URL of a Python package index. docs/follow-ups.md has the results.
"""

import argparse
import collections
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent


class Change(NamedTuple):
    group: str
    ecosystem: str
    name: str
    old: str
    new: str


def download(change: Change, version: str, index: str, scratch: Path) -> Path:
    """Fetches a release's source archive, without running any of its code."""
    wanted = f"{change.name}@{version}"
    if change.ecosystem == "npm":
        pack = ["npm", "pack", "--ignore-scripts", wanted]
        subprocess.run(pack, cwd=scratch, check=True, capture_output=True)
        return next(scratch.glob("*.tgz"))
    if change.ecosystem == "cargo":
        subprocess.run(["cargo", "info", wanted], cwd=scratch, check=True, capture_output=True)
        home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        return next(home.glob(f"registry/cache/*/{change.name}-{version}.crate"))
    page = f"{index.rstrip('/')}/{change.name}/"
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    with urllib.request.urlopen(urllib.request.Request(page, headers=accept)) as reply:
        files = json.load(reply)["files"]
    url = next(file["url"] for file in files if file["filename"].endswith(f"-{version}.tar.gz"))
    urllib.request.urlretrieve(urllib.parse.urljoin(page, url), scratch / "source.tar.gz")
    return scratch / "source.tar.gz"


def archives(change: Change, index: str, cache: Path) -> list[Path]:
    found = []
    for version in (change.old, change.new):
        kept = cache / f"{change.ecosystem}-{change.name.replace('/', '-')}-{version}.tar.gz"
        if not kept.exists():
            with tempfile.TemporaryDirectory() as scratch:
                shutil.copy(download(change, version, index, Path(scratch)), kept)
        found.append(kept)
    return found


def unpack(archive: Path, tree: Path) -> None:
    for entry in tree.iterdir():
        shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
    with tarfile.open(archive) as tar:
        for member in tar:
            member.name = member.name.partition("/")[2]
            if member.isfile() and member.name:
                tar.extract(member, tree, filter="data")
    # Cargo rewrites the manifest as it publishes. The original is the one that people edited.
    if (tree / "Cargo.toml.orig").exists():
        (tree / "Cargo.toml.orig").replace(tree / "Cargo.toml")


def gaps_of(old: Path, new: Path, ckptctl: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) / "tree"
        tree.mkdir()
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "CKPT_HOME": f"{scratch}/ckpt"}

        def run(*arguments: str) -> bytes:
            return subprocess.check_output([ckptctl, *arguments], cwd=tree, env=env)

        try:
            unpack(old, tree)
            run("watch")
            unpack(new, tree)
            reply: dict[str, Any] = json.loads(run("gaps", "--json"))
            return reply
        finally:
            run("daemon", "stop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=["tuning", "held-out"])
    parser.add_argument("--python-index", required=True, metavar="URL")
    parser.add_argument("--binaries", type=Path, default=HERE.parents[1] / "target/release")
    parser.add_argument("--cache", type=Path, default=HERE.parents[1] / "target/gap-noise")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    rows = (HERE / "releases.txt").read_text().splitlines()
    changes = [Change(*row.split()) for row in rows if row.startswith(options.group)]

    def examine(change: Change) -> dict[str, Any]:
        old, new = archives(change, options.python_index, options.cache)
        return gaps_of(old, new, options.binaries.resolve() / "ckptctl")

    categories: collections.Counter[str] = collections.Counter()
    flagged = files = 0
    with ThreadPoolExecutor(2) as pool:
        for change, reply in zip(changes, pool.map(examine, changes), strict=True):
            flagged += bool(reply["gaps"])
            files += reply["files_changed"]
            for gap in reply["gaps"]:
                categories[gap["category"]] += 1
                print(change.name, change.new, gap["category"], gap["signal"], sep="\t")
    print(f"{len(changes)} changes to {files} files; {flagged} have gaps: {dict(categories)}")


if __name__ == "__main__":
    main()
