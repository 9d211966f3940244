"""The mirror beside restic. Both write to a directory on the same disk, and both take `.git`."""

import os
import shutil
import subprocess
from collections.abc import Callable

from .measures import Candidates, Medians, compare, row
from .tools import Ckpt, Restic, Tool
from .trees import Tree

BACKUP = "restic backup --quiet ."
PUSH = "ckptctl mirror push"


def join(ckpt: Ckpt, owner: Ckpt) -> None:
    ckpt.env["CKPT_MIRROR_PASSPHRASE"] = "bench"
    ckpt.output("ckptctl", "mirror", "init", f"file://{owner.home / 'mirror'}")


def mirror_bytes(ckpt: Ckpt) -> int:
    return sum(file.stat().st_size for file in (ckpt.home / "mirror").rglob("*.age"))


def once(title: str, tool: Tool, line: str, *more: str) -> None:
    os.sync()
    # A child of this process would be charged with this process's own peak.
    peak = tool.home / "peak"
    took = tool.timed(f"time --format=%M --output={peak} {line}", *more) / 1000
    memory = f"{int(peak.read_text()) * 1024 / 1e6:.0f} MB"
    if isinstance(tool, Ckpt):
        memory += f" in the client and {tool.memory_mb()[1]:.0f} MB in the daemon"
    row(f"{title}: {line.split()[0]}", f"{took:.1f} s, {memory}")


def first_push(ckpt: Ckpt, restic: Restic) -> None:
    ckpt.save()
    ckpt.wait_for_history()
    # So that the daemon's peak is not that of the first capture.
    ckpt.stop()
    ckpt.save()
    join(ckpt, ckpt)
    once("First push", ckpt, PUSH)
    once("First push", restic, BACKUP)
    sizes = f"{mirror_bytes(ckpt) / 1e6:.0f} MB; restic {restic.stored_bytes() / 1e6:.0f} MB"
    row("The mirror's size", sizes)


def clone(tree: Tree, ckpt: Ckpt, new_machine: Ckpt, restic: Restic) -> None:
    copy = new_machine.home / "copy"
    join(new_machine, ckpt)
    once("Clone", new_machine, "ckptctl mirror clone", tree.root.name, str(copy))
    subprocess.run(["diff", "-rq", "--no-dereference", "-x", ".git", tree.root, copy], check=True)
    new_machine.stop()
    shutil.rmtree(copy)
    once("Clone", restic, "restic restore --quiet latest --target", str(copy))
    shutil.rmtree(copy)


def later_pushes(tree: Tree, ckpt: Ckpt, restic: Restic, rounds: int) -> Medians:
    written: list[int] = []

    def push() -> float:
        before = mirror_bytes(ckpt)
        took = ckpt.timed(PUSH)
        written.append(mirror_bytes(ckpt) - before)
        return took

    def after_a_save(send: Callable[[], float]) -> float:
        ckpt.timed(PUSH)
        tree.edit()
        ckpt.save()
        return send()

    candidates: Candidates = {
        PUSH: lambda: after_a_save(push),
        Restic.name: lambda: after_a_save(lambda: restic.timed(BACKUP)),
    }
    medians = compare("Push after three edits", candidates, rounds)
    row("Such a push writes", f"{max(written) / 1000:.0f} kB at most")
    ckpt.timed(PUSH)
    row("A push with nothing new", f"{push():.0f} ms, {written[-1]} bytes written")
    return medians
