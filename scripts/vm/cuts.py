#!/usr/bin/env python3
"""Cuts a guest's power while it edits, saves and restores, and checks that ckpt lost nothing.

Run build.sh first. guest.py does the work and the checks inside the guest.
"""

import argparse
import json
import os
import random
import re
import shlex
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

sys.dont_write_bytecode = True

from guest import Expected, Restore, Save
from vm import Guest, GuestError, Terminal, fresh_guest

# The first shares the store's file system, and the second does not.
REPOS = ["/home/dev/repo", "/data/repo"]
# When to cut: the kind of guest.py's output line to wait for, and the longest delay after it, in
# seconds.
CUT_POINTS = [("MID", 0), ("ACK", 0), ("MID", 0), ("ACK", 0), ("ACK", 8), ("BEGIN", 1), ("END", 0)]


@dataclass(frozen=True)
class Cut:
    """Where and when to cut the power."""

    number: int
    repo: str
    # Seeds the edits that guest.py makes.
    seed: int
    # The cut comes after this many saves, then the next line of this kind, then this many seconds.
    saves: int
    line: str
    delay: float
    retry_restore: bool


@dataclass
class Totals:
    """The counts from all of one guest's cuts."""

    saves: int = 0
    restores: int = 0
    lost_controls: int = 0
    failures: int = 0


def plan_cuts(count: int, seed: int) -> list[Cut]:
    """Takes the repos and the cut points in turn, so that 14 cuts try every pair of them."""
    rng = random.Random(seed)
    cuts = []
    for index in range(count):
        line, max_delay = CUT_POINTS[index % len(CUT_POINTS)]
        cut = Cut(
            number=index + 1,
            repo=REPOS[index % len(REPOS)],
            seed=seed + index,
            saves=rng.randint(3, 6),
            line=line,
            delay=rng.uniform(0, max_delay),
            retry_restore=index % 3 == 0,
        )
        cuts.append(cut)
    return cuts


def split(cuts: list[Cut], guests: int) -> list[list[Cut]]:
    """Gives each guest a run of consecutive cuts, so that each guest alternates the repos."""
    shares = []
    for index in range(guests):
        start = len(cuts) * index // guests
        end = len(cuts) * (index + 1) // guests
        if start < end:
            shares.append(cuts[start:end])
    return shares


def set_up(shell: Terminal) -> None:
    """Has systemd start the daemon at each boot, and has the daemon watch both repos."""
    shell.run_checked("ckptctl service install; sudo loginctl enable-linger dev")
    for repo in REPOS:
        shell.run_checked(f"""
            git init -q {repo}
            cd {repo}
            git commit -q --allow-empty -m first
            ckptctl watch
            sync
        """)


def work_until_cut(guest: Guest, shell: Terminal, cut: Cut) -> str:
    """Starts the work, cuts the power at the planned moment, and returns all that was printed."""
    shell.send(f"guest.py work {cut.repo} {cut.seed}")
    printed = ""
    for awaited in ["ACK"] * cut.saves + [cut.line]:
        before, match = shell.expect(rf"({awaited}|FAIL|Traceback).*\n")
        printed += before + match[0]
        if match[1] != awaited:
            break
    shell.read_for(cut.delay)
    guest.cut_power()
    printed += shell.read_to_end()
    if "FAIL" in printed or "Traceback" in printed:
        raise GuestError(f"the work failed before cut {cut.number}:\n{printed}")
    return printed


def expected_after(cut: Cut, printed: str) -> Expected:
    """What must hold after a cut, given what the guest printed before it."""
    acks = list(re.finditer(r"ACK (?P<id>\w+) (?P<digest>\w+) (?P<control>\S+)\n", printed))
    saves = [Save(id=ack["id"], digest=ack["digest"]) for ack in acks]
    since_last_save = printed[acks[-1].end() :]
    began = re.search(r"BEGIN (?P<target>\w+) (?P<before>\w+)\n", since_last_save)
    ended = "END" in since_last_save
    # Edits resume soon after a restore ends, so only a cut aimed at END finds its result intact.
    edited_since = ended and cut.line != "END"

    restore = None
    if began and not edited_since:
        restore = Restore(
            target=began["target"], before=began["before"], ended=ended, retry=cut.retry_restore
        )
    return Expected(saves=saves, control=acks[-1]["control"], restore=restore)


def verify(shell: Terminal, repo: str, expected: Expected, heading: str, totals: Totals) -> None:
    """Runs the checks in the guest, prints them under the heading, and counts their outcome."""
    argument = shlex.quote(json.dumps(expected))
    result = shell.run(f"guest.py verify {repo} {argument}", max_silence=900)
    # In one write, so that the guests' reports do not mix.
    print(f"{heading}\n{textwrap.indent(result.output, '  ')}\n", end="", flush=True)
    if result.status != 0 or "FAIL" in result.output:
        totals.failures += 1
    if "control file: lost" in result.output:
        totals.lost_controls += 1


def run_cuts(name: str, cuts: list[Cut]) -> Totals:
    """Makes the cuts in one guest. At the end, checks that no cut harmed an earlier checkpoint."""
    totals = Totals()
    saves_by_repo: dict[str, list[Save]] = {repo: [] for repo in REPOS}
    with fresh_guest(name) as guest:
        shell = guest.boot()
        set_up(shell)
        for cut in cuts:
            printed = work_until_cut(guest, shell, cut)
            expected = expected_after(cut, printed)
            saves_by_repo[cut.repo] += expected["saves"]
            totals.saves += len(expected["saves"])
            if expected["restore"]:
                totals.restores += 1

            shell = guest.boot()
            heading = f"{name}, cut {cut.number}: {cut.repo}, {cut.delay:.2f} s after {cut.line}"
            verify(shell, cut.repo, expected, heading, totals)

        for repo, saves in saves_by_repo.items():
            expected = Expected(saves=saves, control=None, restore=None)
            verify(shell, repo, expected, f"{name}, every checkpoint of {repo} again", totals)
    return totals


def parse_options() -> argparse.Namespace:
    """Reads the command line."""
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuts", type=int, default=20, help="how many cuts to make (default: 20)")
    parser.add_argument(
        "--guests",
        type=int,
        # No more by default, so that each store lives through many cuts.
        default=min(cores, 2),
        help="how many guests share the cuts, side by side (default: 2, or 1 on a single core)",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=random.randrange(10**6),
        help="chooses the edits and the delays (default: random)",
    )
    options = parser.parse_args()
    if options.cuts < 1 or options.guests < 1:
        parser.error("--cuts and --guests must be at least 1")
    return options


def main() -> None:
    """Runs the trial, and exits with 1 if a check failed or if the cuts proved nothing."""
    options = parse_options()
    started = time.monotonic()
    shares = split(plan_cuts(options.cuts, options.seed), options.guests)
    names = [f"guest{index + 1}" for index in range(len(shares))]
    print(f"random power cuts: {options.cuts}; guests: {len(shares)}; seed: {options.seed}")
    sys.stdout.flush()
    with ThreadPoolExecutor(max_workers=len(shares)) as pool:
        results = list(pool.map(run_cuts, names, shares))

    saves = sum(totals.saves for totals in results)
    restores = sum(totals.restores for totals in results)
    lost_controls = sum(totals.lost_controls for totals in results)
    failures = sum(totals.failures for totals in results)
    print(
        f"figure: {options.cuts} random power cuts, {restores} of them during or just after a "
        f"restore; {saves} acknowledged saves; {failures} rounds of checks failed; an unsynced "
        f"control file was lost in {lost_controls}; {time.monotonic() - started:.0f} s"
    )
    if failures:
        sys.exit("The random power cuts failed: see the lines with FAIL above.")
    if not lost_controls:
        sys.exit("No cut lost its unsynced control file, so they prove nothing. Make more cuts.")


if __name__ == "__main__":
    try:
        main()
    except GuestError as error:
        sys.exit(f"The random power cuts stopped: {error}")
