"""The source trees that the benchmark runs on. Each is made once, and kept for the next run."""

import random
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

FILES_EDITED = 3
GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]


def has_commits(root: Path) -> bool:
    return (root / ".git/index").exists()


class Tree:
    def __init__(self, root: Path, make: Callable[[Path], None]) -> None:
        self.root = root
        done = root.with_name(root.name + ".made")
        if not done.exists():
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir(parents=True)
            make(root)
            done.touch()
        self.random = random.Random(1)
        self.originals: dict[Path, bytes] = {}
        self.sources: list[Path] = []
        if has_commits(root):
            self.git("reset", "-q", "--hard", "first")
            self.git("clean", "-qfdx")
            (root / ".git/info").mkdir(exist_ok=True)
            (root / ".git/info/exclude").write_text(".jj\n")
            self.sources = [root / name for name in self.git("ls-files", "*.c").splitlines()]

    def git(self, *arguments: str) -> str:
        return subprocess.check_output([*GIT, *arguments], cwd=self.root, text=True)

    def pick(self) -> Path:
        if self.sources:
            return self.random.choice(self.sources)
        return self.root / generated_name(self.random.randrange(GENERATED))

    def edit(self) -> list[Path]:
        """Adds a line to each of three files."""
        edited: set[Path] = set()
        while len(edited) < FILES_EDITED:
            edited.add(self.pick())
        for file in edited:
            self.originals.setdefault(file, file.read_bytes())
            with file.open("a") as source:
                source.write(f"/* {time.time_ns()} */\n")
        return sorted(edited)

    def revert_edits(self) -> None:
        while self.originals:
            file, content = self.originals.popitem()
            file.write_bytes(content)


def commit(root: Path) -> None:
    for command in ("init -q", "add -A", "commit -qm first", "tag first", "gc -q"):
        subprocess.run([*GIT, *command.split()], cwd=root, check=True)


def linux(archive: Path, root: Path) -> None:
    subprocess.run(["tar", "--strip-components=1", "-xf", archive], cwd=root, check=True)
    # Debian's addition to this file ignores the whole tree.
    rules = root / ".gitignore"
    rules.write_text(rules.read_text().split("# Debian packaging")[0])
    commit(root)


def copy_of(folder: Path, root: Path) -> None:
    shutil.copytree(folder, root, symlinks=True, dirs_exist_ok=True)
    commit(root)


def small_repos(parent: Path, count: int, files: int) -> list[Path]:
    """Git repos whose files have 100 lines each."""
    repos, source = [parent / f"repo{n}" for n in range(count)], random.Random(1)
    for repo in repos:
        for n in range(files):
            file = repo / f"src{n % 5}/file{n}"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("".join(f"{source.randbytes(20).hex()}\n" for _ in range(100)))
        commit(repo)
    return repos


GENERATED = 780_000


def generated_name(n: int) -> str:
    return f"part{n // 10_000}/module{n // 100 % 100}/file{n % 100}.c"


def generate(root: Path) -> None:
    # Otherwise ckpt would take the tree for a part of the checkout that holds it.
    subprocess.run([*GIT, "init", "-q"], cwd=root, check=True)
    for n in range(GENERATED):
        file = root / generated_name(n)
        if n % 100 == 0:
            file.parent.mkdir(parents=True)
        file.write_text(f"int value_{n}(void) {{ return {n * 7919}; }}\n" * 4)
