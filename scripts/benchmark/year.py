"""A year of use, with the default retention. It needs a daemon that has the test clock."""

import random
import statistics
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from .measures import row
from .tools import Ckpt
from .trees import small_repos

REPOS = 20
DAYS = 365
SESSIONS_PER_DAY, TURNS_PER_SESSION, CALLS_PER_TURN = 5, 10, 10
REPORTED_DAYS = (1, 7, 14, 30, 60, 120, 240, 365)


def replace_a_line(repo: Path, source: random.Random) -> None:
    file = source.choice(sorted(repo.glob("src*/*")))
    lines = file.read_text().splitlines(keepends=True)
    lines[source.randrange(len(lines))] = f"{source.randbytes(20).hex()}\n"
    file.write_text("".join(lines))


def work_for_a_session(ckpt: Ckpt, repo: Path, session: str, source: random.Random) -> list[float]:
    """Every tool call edits a file, and each turn ends with passing tests."""
    times: list[float] = []
    for turn in range(TURNS_PER_SESSION):
        ckpt.send_event(repo, session, type="prompt", text=f"Prompt {turn} of {session}")
        for _ in range(CALLS_PER_TURN):
            times += ckpt.tool_call(repo, session, partial(replace_a_line, repo, source))
        ckpt.post("events", repo, kind="tests-passing")
        ckpt.send_event(repo, session, type="turn-end")
    ckpt.send_event(repo, session, type="session-end")
    return times


def simulate(ckpt: Ckpt) -> None:
    source, clock = random.Random(1), ckpt.home / "clock"
    ckpt.env["CKPT_TEST_CLOCK"] = str(clock)
    repos = small_repos(ckpt.home, REPOS, files=50)
    for repo in repos:
        ckpt.output("ckptctl", "watch", str(repo))
    for day in range(1, DAYS + 1):
        draft = clock.with_suffix(".draft")
        draft.write_text(str(day * 86_400))
        draft.rename(clock)
        cpu_before, times = ckpt.cpu_ms(), []
        for n in range(SESSIONS_PER_DAY):
            times += work_for_a_session(ckpt, source.choice(repos), f"{day}-{n}", source)
        cpu = (ckpt.cpu_ms() - cpu_before) / len(times)
        ckpt.output("ckptctl", "prune", "--yes", "--all-repos")
        if day in REPORTED_DAYS:
            require_a_moved_clock(ckpt, repos[0], day)
            size = sum(file.stat().st_size for file in ckpt.store.glob("ckpt.db*")) / 1e6
            hook = f"a hook takes {statistics.median(times):.1f} ms and {cpu:.1f} ms of CPU"
            row(f"Day {day}", f"store {size:.1f} MB, memory {ckpt.memory_mb()[0]:.0f} MB, {hook}")


def require_a_moved_clock(ckpt: Ckpt, repo: Path, day: int) -> None:
    saved_at = ckpt.post("events", repo, kind="pre-deploy")["created_at"]
    if datetime.fromisoformat(saved_at) < datetime.now(UTC) + timedelta(days=day - 0.5):
        raise SystemExit("the year needs a build with `--features test-hooks`")
