#!/usr/bin/env python3
"""The part of cuts.py that runs in the guest.

`guest.py work REPO SEED` edits, saves and restores until the power is cut, and prints its progress:

    ACK ID DIGEST CONTROL   ckpt acknowledged checkpoint ID, of files that have this digest
    BEGIN TARGET BEFORE     a restore from checkpoint BEFORE to checkpoint TARGET is starting
    MID                     the restore has replaced its first file
    END                     the restore reported success

CONTROL is a file that was written just before the save and never synced. Its loss shows that a cut
does lose data.

`guest.py verify REPO JSON` checks the repo and the store against an `Expected`, after a new boot.
In both commands, a line that starts with FAIL is a failure.
"""

import hashlib
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import TypedDict

PATHS = [Path(f"d{number % 10}/f{number}") for number in range(150)]
# In memory, so that reading a checkpoint writes nothing to the disks under test.
EXPORT_DIR = Path("/dev/shm/out")

# Each file's mode and hash, by its path.
Files = dict[str, tuple[int, str]]


class Save(TypedDict):
    """A checkpoint that ckpt acknowledged, and the digest of the files on the disk at that time."""

    id: str
    digest: str


class Restore(TypedDict):
    """A restore that was the last thing to change the work tree before the cut."""

    target: str
    before: str
    # Whether it had reported success.
    ended: bool
    # Whether to run it again, if it was interrupted, before undoing it.
    retry: bool


class Expected(TypedDict):
    """What `work` reported to the host before the cut."""

    # Oldest first.
    saves: list[Save]
    control: str | None
    restore: Restore | None


def say(line: str) -> None:
    """Prints a line in one write, with no buffer that a cut could lose."""
    os.write(sys.stdout.fileno(), f"{line}\n".encode())


def check(passed: bool, claim: str) -> None:
    """Prints the outcome of a check."""
    say(f"ok   {claim}" if passed else f"FAIL {claim}")


def check_none(wrong: list[str], claim: str) -> None:
    """Passes if nothing is wrong, and otherwise lists what is."""
    if wrong:
        claim += f"; wrong: {' '.join(wrong)}"
    check(not wrong, claim)


def ckptctl(*arguments: str) -> str:
    """Runs a command that must succeed, and returns its output."""
    done = subprocess.run(["ckptctl", *arguments], check=False, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"FAIL ckptctl {' '.join(arguments)}: {done.stdout} {done.stderr}")
    return done.stdout


def save() -> str:
    """Saves a checkpoint, and returns its id."""
    reply = json.loads(ckptctl("--json", "save"))
    return str(reply["id"])


def read_files(top: str = ".") -> Files:
    """The files under a directory, apart from git's own."""
    files = {}
    for folder, subfolders, names in os.walk(top):
        if ".git" in subfolders:
            subfolders.remove(".git")
        for name in names:
            path = f"{folder}/{name}"
            with open(path, "rb") as file:
                mode = os.fstat(file.fileno()).st_mode
                content_hash = hashlib.md5(file.read()).hexdigest()
            files[path.removeprefix(f"{top}/")] = (mode, content_hash)
    return files


def read_checkpoint(checkpoint: str) -> Files:
    """The files that a checkpoint holds."""
    if EXPORT_DIR.exists():
        shutil.rmtree(EXPORT_DIR)
    ckptctl("restore", checkpoint, "--to", str(EXPORT_DIR))
    return read_files(str(EXPORT_DIR))


def digest(files: Files) -> str:
    """A short hash of the files' paths, modes and contents."""
    listing = repr(sorted(files.items()))
    return hashlib.md5(listing.encode()).hexdigest()[:16]


def differing(left: Files, right: Files) -> list[str]:
    """The paths that differ, or that are on one side only."""
    paths = sorted(left.keys() | right.keys())
    return [path for path in paths if left.get(path) != right.get(path)]


def edit(path: Path, rng: random.Random) -> None:
    """Changes a file in one of the ways that editors and tools do, and never syncs it."""
    path.parent.mkdir(exist_ok=True)
    how = "rewrite"
    if path.exists():
        how = rng.choice(["rewrite", "rewrite", "append", "overwrite", "rename", "delete"])
    size = rng.choices([100, 5000, 300_000], weights=[20, 20, 1])[0]
    content = rng.randbytes(size)

    if how == "rewrite":
        path.write_bytes(content)
    elif how == "append":
        with path.open("ab") as file:
            file.write(content)
    elif how == "overwrite":
        with path.open("r+b") as file:
            file.write(content)
    elif how == "rename":
        # Not `name~`: a cut may leave this file behind, and ckpt does not save editors' backups.
        temporary = path.with_suffix(".new")
        temporary.write_bytes(content)
        temporary.rename(path)
    else:
        path.unlink()


def restore(repo: str, target: str, before: str, history: dict[str, Files]) -> None:
    """Restores a checkpoint, and says when it begins, is under way and ends."""
    # Sync the edits, so that any damage after a cut must come from the restore.
    os.sync()
    in_both = history[before].keys() & history[target].keys()
    replaced = [path for path in differing(history[before], history[target]) if path in in_both]
    old_inode = os.stat(replaced[0]).st_ino if replaced else None

    say(f"BEGIN {target} {before}")
    client = subprocess.Popen(["ckptctl", "restore", "--yes", target], stdout=subprocess.DEVNULL)
    while replaced and client.poll() is None and os.stat(replaced[0]).st_ino == old_inode:
        time.sleep(0.003)
    # Any program's fsync commits the file system's journal, and with it the renames so far.
    with open(f"{repo}.other", "w") as other:
        os.fsync(other.fileno())
    say("MID")
    say("END" if client.wait() == 0 else "FAIL restore")
    # A cut that is aimed at END must come before the next edit.
    time.sleep(0.3)


def work(repo: str, seed: str) -> None:
    """Edits and saves forever, and restores an earlier checkpoint after every third save."""
    rng = random.Random(seed)
    history: dict[str, Files] = {}
    for turn in itertools.count():
        restores = turn % 3 == 2
        if turn == 0:
            edits = len(PATHS)
        elif restores:
            # Many, so that the restore lasts long enough to be cut short.
            edits = rng.choice([20, 80])
        else:
            edits = rng.choice([1, 3, 10, 80])
        for path in rng.sample(PATHS, edits):
            edit(path, rng)
        files = read_files()

        control = Path(f"{repo}.control-{seed}-{turn}")
        control.write_text("plain, unsynced")
        checkpoint = save()
        say(f"ACK {checkpoint} {digest(files)} {control}")

        earlier = list(history)
        history[checkpoint] = files
        if restores:
            restore(repo, rng.choice(earlier), checkpoint, history)


def report_losses(control: Path, disk: Files, last_saved: Files) -> None:
    """Reports which unsynced writes the cut lost."""
    if control.exists() and control.stat().st_size > 0:
        say("control file: kept")
    else:
        say("control file: lost")
    say(f"{len(differing(disk, last_saved))} files differ from the last acknowledged save")


def verify_restore(last: Restore, disk_with_temporaries: Files, status: str) -> None:
    """Checks that a restore tore no file, is reported if unfinished, and can be undone."""
    target = read_checkpoint(last["target"])
    before = read_checkpoint(last["before"])
    temporaries = [path for path in disk_with_temporaries if ".ckpt-tmp-" in path]
    disk = {path: file for path, file in disk_with_temporaries.items() if path not in temporaries}
    warned = "interrupted" in status
    changed = differing(disk, before)
    say(
        f"{len(changed)} files restored, {len(differing(disk, target))} not yet, "
        f"{len(temporaries)} temporary files; status warns: {warned}"
    )

    torn = [path for path in changed if disk.get(path) != target.get(path)]
    check_none(torn, "no file is torn")
    half_done = disk not in (before, target) or bool(temporaries)
    check(warned or not half_done, "status warns, or nothing is half done")
    if last["ended"]:
        check(disk == target and not warned, "the acknowledged restore is whole")
    if warned and last["retry"]:
        ckptctl("restore", "--yes", last["target"])
        check_none(differing(read_files(), target), "the same restore finishes the job")
    if warned or changed:
        ckptctl("undo", "--yes")
        check_none(differing(read_files(), before), "undo returns to the state before")
    check("interrupted" not in ckptctl("status"), "status is clear")


def verify(expected: Expected) -> None:
    """Checks the acknowledged checkpoints, the store, the last restore and the next save."""
    disk = read_files()
    status = ckptctl("status")
    saves = expected["saves"]
    if expected["control"]:
        report_losses(Path(expected["control"]), disk, read_checkpoint(saves[-1]["id"]))

    wrong = []
    for saved in saves:
        if digest(read_checkpoint(saved["id"])) != saved["digest"]:
            wrong.append(saved["id"])
    check_none(wrong, f"{len(saves)} acknowledged checkpoints have the right bytes")
    summary = ckptctl("check", "--deep").strip()
    say(f"ok   check --deep: {summary}")

    if expected["restore"]:
        verify_restore(expected["restore"], disk, status)
    stale = differing(read_checkpoint(save()), read_files())
    check_none(stale, "the next checkpoint matches the disk")


def main() -> None:
    """Runs the command that the arguments name."""
    match sys.argv[1:]:
        case ["work", repo, seed]:
            os.chdir(repo)
            work(repo, seed)
        case ["verify", repo, expected]:
            os.chdir(repo)
            verify(json.loads(expected))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
