"""What it costs to search the history, to blame a file, and to keep transcripts."""

import json
import time
from pathlib import Path

from .measures import Candidates, compare, row
from .tools import Ckpt
from .trees import Tree

CHECKPOINTS = 1000
BLAMED = "kernel/fork.c"
BLAMED_VERSIONS = 200
# It is in a few dozen files of the Linux tree.
WORD = "sched_fork"


def make_history(tree: Tree, ckpt: Ckpt) -> float:
    """Three files change in each step. Returns the time at which the last 20 steps began."""
    blamed = tree.root / BLAMED
    tree.originals.setdefault(blamed, blamed.read_bytes())
    recent = 0.0
    for n in range(CHECKPOINTS):
        tree.edit()
        if n % (CHECKPOINTS // BLAMED_VERSIONS) == 0:
            lines = blamed.read_text().splitlines(keepends=True)
            lines.insert(tree.random.randrange(len(lines)), f"/* {WORD} {n} */\n")
            blamed.write_text("".join(lines))
        if n == CHECKPOINTS - 20:
            recent = time.time()
        ckpt.save()
    return recent


def search_and_blame(tree: Tree, ckpt: Ckpt, rounds: int) -> None:
    ckpt.save()
    ckpt.wait_for_history()
    since = time.strftime("%FT%TZ", time.gmtime(make_history(tree, ckpt)))
    whole: Candidates = {
        "ckptctl search": lambda: ckpt.timed(f"ckptctl search {WORD}"),
        "ripgrep": lambda: ckpt.timed(f"rg -n {WORD} ."),
    }
    medians = compare("Search, 1,000 checkpoints", whole, rounds)
    row("Search against ripgrep", f"{medians['ckptctl search'] / medians['ripgrep']:.1f} times")
    parts: Candidates = {
        "search --since, 20 checkpoints": lambda: ckpt.timed(
            f"ckptctl search {WORD} --since {since}"
        ),
        "search of one file, 200 versions": lambda: ckpt.timed(
            f"ckptctl search {WORD} -- {BLAMED}"
        ),
        "blame, 200 versions": lambda: ckpt.timed(f"ckptctl blame {BLAMED}"),
    }
    compare("Of 1,000 checkpoints", parts, rounds)
    row("Memory at its peak", f"{ckpt.memory_mb()[1]:.0f} MB")


def transcripts(ckpt: Ckpt, rounds: int) -> None:
    """A transcript starts at 10 MB and grows by 8 kB a turn."""
    file = ckpt.home / "bench.jsonl"
    line = json.dumps({"type": "assistant", "text": "x" * 8000}) + "\n"
    file.write_text(line * 1250)

    def prompt(transcript: Path | None) -> float:
        with file.open("a") as lines:
            lines.write(line)
        ckpt.hook("Stop", transcript_path=str(file))
        # An agent's user takes longer than this to write the next prompt.
        time.sleep(0.02)
        path = str(transcript) if transcript else None
        return ckpt.hook("UserPromptSubmit", prompt=str(time.time()), transcript_path=path)

    candidates: Candidates = {
        "with a transcript": lambda: prompt(file),
        "without": lambda: prompt(None),
    }
    medians = compare("Hook at a prompt", candidates, rounds)
    row("Keeping a transcript adds", f"{medians['with a transcript'] - medians['without']:.2f} ms")
