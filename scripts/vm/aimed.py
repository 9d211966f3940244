#!/usr/bin/env python3
"""Makes one power cut, timed to test two cases that random cuts seldom hit. Run build.sh first.

The stat cache: a file's new timestamps can reach the disk while its new contents do not. A cache
from before the cut then matches the file, although the contents that it recorded are gone.

Git's writes during a restore: git does not sync its objects or its index unless it is told to.
"""

import sys
import textwrap
import time

sys.dont_write_bytecode = True

from vm import GuestError, fresh_guest

# The first shares the store's file system, and the second does not.
STAGED_REPOS = ["~/staged", "/data/staged"]

# Each staged repo ends with a staged file that only the checkpoint `good` holds.
SET_UP = f"""
    ckptctl service install
    echo OLD >~/control
    git init -q ~/cache
    cd ~/cache
    for file in in-place rewritten renamed; do
        echo OLD >$file
    done
    ckptctl watch

    for repo in {" ".join(STAGED_REPOS)}; do
        git init -q $repo
        cd $repo
        echo one >a
        git add a
        git commit -qm first
        echo staged >a
        git add a
        ckptctl save good
        git reset -q --hard
        git prune --expire=now
    done
    sleep 3
    sync
"""

# This must fit in the 30 s for which Linux keeps written data in memory. The sleep makes the files
# old enough for the stat cache to trust their times, and the prune stores that cache.
JUST_BEFORE_THE_CUT = f"""
    echo NEW 1<>~/control
    cd ~/cache
    echo NEW 1<>in-place
    echo NEW >rewritten
    echo NEW >tmp
    mv tmp renamed
    sleep 3
    ckptctl save acked
    ckptctl prune --yes
    for repo in {" ".join(STAGED_REPOS)}; do
        ckptctl -C $repo restore --yes good
    done
"""


def checks() -> dict[str, str]:
    """The scripts to run in order after the cut. Each key is the claim that exit status 0 proves.

    Some scripts begin with commands that only print context, to help explain a failure.
    """
    scripts = {}
    scripts["the cut came soon enough to lose an unsynced write"] = "grep OLD ~/control"
    scripts["the acknowledged checkpoint is right"] = """
        cd ~/cache
        grep . *
        ckptctl cat acked in-place | grep NEW
    """
    scripts["the next checkpoint matches the disk"] = """
        set -o pipefail
        cd ~/cache
        ckptctl save next --rescan || exit
        ckptctl check --deep || exit
        for file in *; do
            ckptctl cat next $file | cmp - $file || exit
        done
    """
    scripts["a restore brings the lost write back"] = """
        cd ~/cache
        ckptctl diff acked
        ckptctl restore --yes acked || exit
        ! grep --files-without-match NEW * | grep .
    """
    scripts["a restore brings it back after a touch"] = """
        cd ~/cache
        touch *
        ckptctl restore --yes acked || exit
        ! grep --files-without-match NEW * | grep .
    """
    for repo in STAGED_REPOS:
        scripts[f"git is as restored in {repo}"] = f"""
            cd {repo}
            cat a
            find .git -name '*.lock' -o -type f -empty
            ckptctl status
            git status --short
            git fsck && git show :a | grep staged
        """
    for repo in STAGED_REPOS:
        scripts[f"after a second restore, git can commit in {repo}"] = f"""
            cd {repo}
            ckptctl restore --yes good || exit
            git show :a | grep staged && git commit -m next
        """
    return scripts


def main() -> None:
    """Runs the trial, and exits with 1 if a check failed."""
    started = time.monotonic()
    scripts = checks()
    failures = 0
    with fresh_guest("aimed") as guest:
        shell = guest.boot()
        shell.run_checked(SET_UP)
        first_write = time.monotonic()
        output = shell.run_checked(JUST_BEFORE_THE_CUT)
        guest.cut_power()
        print(output)
        print(f"cut {time.monotonic() - first_write:.0f} s after the first write", flush=True)

        shell = guest.boot()
        for claim, script in scripts.items():
            result = shell.run(script)
            if result.status == 0:
                print(f"ok   {claim}")
            else:
                print(f"FAIL {claim}")
                failures += 1
            print(textwrap.indent(result.output, "       "), flush=True)

    print(
        "figure: 1 power cut aimed at the stat cache and at git's writes; "
        f"{failures} of {len(scripts)} checks failed; {time.monotonic() - started:.0f} s"
    )
    if failures:
        sys.exit("The targeted power cut failed: see the lines with FAIL above.")


if __name__ == "__main__":
    try:
        main()
    except GuestError as error:
        sys.exit(f"The targeted power cut stopped: {error}")
