"""What the daemon takes from the system with many repos."""

import os
import shutil

from .measures import idle_cost, row
from .tools import Ckpt
from .trees import small_repos

REPOS = 200
DELETED = 180


def resources(ckpt: Ckpt) -> None:
    def report(title: str) -> None:
        idle_cost(title, ckpt)
        process = ckpt.process()
        targets = [os.readlink(file) for file in (process / "fd").iterdir() if file.exists()]
        instances = sum("inotify" in target for target in targets)
        threads = len(list((process / "task").iterdir()))
        row(f"Resources, {title}", f"{instances} inotify instances, {threads} threads")

    repos = small_repos(ckpt.home, REPOS, files=10)
    for repo in repos:
        ckpt.output("ckptctl", "watch", str(repo))
    report(f"{REPOS} repos")
    for repo in repos[:DELETED]:
        shutil.rmtree(repo)
    report(f"{REPOS} repos of which {DELETED} are deleted")
