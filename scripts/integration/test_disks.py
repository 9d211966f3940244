"""Full disks and mounts, on file systems made for the test, and the order of sync and reply."""

import re
import subprocess

import pytest


def in_mount_namespace(box, script):
    """Runs a script in a mount namespace, where it can mount without being root."""
    prelude = "exec 2>&1; trap 'ckptctl daemon stop >/dev/null' EXIT; "
    return box.run("unshare", "--map-root-user", "--mount", "sh", "-ec", prelude + script)


def test_a_full_disk_under_the_store_fails_the_save_and_loses_nothing(box):
    output = in_mount_namespace(
        box,
        """mkdir ../small; mount -t tmpfs -o size=8m,mode=700 none ../small; export CKPT_HOME=$PWD/../small
        head -c 2M /dev/urandom >old; ckptctl save A; cp old ../old; rm old; ckptctl save B
        cat /dev/zero >../small/filler || true
        head -c 9M /dev/urandom >new; if ckptctl save C; then exit 1; fi; if ckptctl show C; then exit 1; fi
        ckptctl status; ckptctl cat A old | cmp - ../old
        # Nothing is overwritten without a safety checkpoint.
        if ckptctl restore A --yes; then exit 1; fi; test -s new
        ckptctl daemon restart; ckptctl restore A --to ../out; cmp ../out/old ../old
        rm ../small/filler new; echo 2 >a; ckptctl save D; ckptctl restore A --yes; cmp old ../old
        ckptctl check --deep""",
    )
    for phrase in ("disk is full", "Free some disk space", "nearly full", "The store is sound"):
        assert phrase in output


@pytest.mark.parametrize("limit", ["size=2m", "nr_inodes=30"])
def test_a_full_disk_under_the_work_tree_rolls_the_restore_back(box, limit):
    output = in_mount_namespace(
        box,
        f"""mkdir ../small; mount -t tmpfs -o {limit} none ../small; mkdir ../small/tree; cd ../small/tree
        echo old >a; mkdir d; for n in $(seq 15); do head -c 100K /dev/urandom >d/$n; done; ckptctl save A
        rm -r d; echo new >a; echo extra >extra; for n in $(seq 15); do head -c 100K /dev/zero >../$n; done
        before=$(ls -A; cat a extra); if ckptctl restore A --yes; then exit 1; fi
        test "$(ls -A; cat a extra)" = "$before"
        rm ../[0-9]*; ckptctl restore A --yes; test $(cat a) = old; ckptctl undo --yes; test $(cat extra) = extra""",
    )
    assert "No space left" in output and "was rolled back" in output


@pytest.mark.parametrize("command", ["save B", "restore A --yes"])
def test_everything_written_is_synced_before_the_reply(box, command):
    box.sh("ckptctl save A; ckptctl daemon stop")
    trace = box.top / "trace"
    calls = "pwrite64,write,writev,fsync,fdatasync,syncfs,renameat,renameat2,recvfrom"
    daemon = subprocess.Popen(
        ["strace", "-fy", "-s", "20", "-e", f"trace={calls}", "-o", trace, "ckptd"],
        env=box.env,
        stderr=subprocess.DEVNULL,
    )
    box.wait_for(lambda: box.ask("daemon", "status")["running"])
    box.sh(f"ckptctl prune --yes; echo 2 >a; ckptctl {command}; ckptctl daemon stop")
    daemon.wait()

    text = trace.read_text()
    request = re.search(r"POST /v1/(checkpoints|restore)", text).start()
    lines = text[request : text.index("HTTP/1.1 200", request)].splitlines()

    def last(pattern):
        return max(n for n, line in enumerate(lines) if re.search(pattern, line))

    assert last(r"pwrite64\(.*ckpt\.db-wal") < last(r"f(data)?sync\(.*ckpt\.db-wal")
    if command.startswith("restore"):
        renamed = last(r"renameat")
        assert last(r"write\(.*ckpt-tmp") < last(r"fsync\(.*ckpt-tmp") < renamed
        assert renamed < last(r"fsync\(\d+<[^>]*/repo>")
        assert any(re.search(r"sync\(.*ckpt\.db-wal", line) for line in lines[:renamed])


def test_a_mounted_file_is_written_in_place_and_undone(box):
    in_mount_namespace(
        box,
        """echo 1 >../host; mount --bind ../host a; ckptctl save A; echo longer >a; chmod 600 a
        ckptctl restore A --yes; test "$(cat ../host) $(stat -c %a ../host)" = '1 644'
        ckptctl undo --yes; test "$(cat ../host) $(stat -c %a ../host)" = 'longer 600'""",
    )


def test_a_mounted_file_that_runs_out_of_space_is_rolled_back(box):
    output = in_mount_namespace(
        box,
        """head -c 2M /dev/urandom >a; echo 1 >0; ckptctl save A; echo 2 >0
        mkdir ../small; mount -t tmpfs -o size=1m none ../small; echo new >../small/host
        mount --bind ../small/host a; if ckptctl restore A --yes; then exit 1; fi
        echo new | cmp - a; test $(cat 0) = 2""",
    )
    assert "No space left" in output and "was rolled back" in output


@pytest.mark.parametrize(
    ("saved", "mounted", "listed"),
    [
        (":", "mkdir d; touch d/m; mount --bind ../host d/m", "d/m"),
        (":", "mkdir m; mount -t tmpfs none m; echo 2 >m/x", "m"),
        (":", "mkdir m; mount -t tmpfs none m; echo 2 >m/x; mkfifo m/unsaved", "m"),
        ("echo 1 >m", "rm m; mkdir m; mount -t tmpfs none m; echo 2 >m/x", "m"),
        ("ln -s a m", "rm m; touch m; mount --bind ../host m", "m"),
        ("echo 1 >m", "mount --bind -o ro ../host m", "m"),
        ("mkdir m; echo 1 >m/x", "echo 2 >m/x; mount --bind -o ro m m", "m/x"),
        ("mkdir -p m/d; echo 1 >m/d/x", "rm -r m/d; mount --bind -o ro m m", "m/d"),
    ],
)
def test_mount_points_and_read_only_paths_are_left_alone_and_listed(box, saved, mounted, listed):
    output = in_mount_namespace(
        box,
        f"""echo 2 >../host; {saved}; ckptctl save A; echo 2 >a; {mounted}
        others() {{ find [b-z]* -type f -exec md5sum {{}} + -o -print; }}; before=$(others)
        ckptctl restore A --yes; test $(cat a) = a; test "$(others)" = "$before" """,
    )
    assert f" {listed}: a mount point" in output


def test_a_save_sees_a_new_mount_and_the_edits_inside_it(box):
    output = in_mount_namespace(
        box,
        """mkdir m; echo under >m/x; ckptctl save A; mount -t tmpfs none m
        for text in first second; do echo $text >m/x; ckptctl save; ckptctl cat latest m/x; done
        umount m; ckptctl save; ckptctl cat latest m/x""",
    )
    assert [line for line in output.splitlines() if " " not in line] == ["first", "second", "under"]


def test_a_large_restore_syncs_each_file_system_in_the_tree(box):
    in_mount_namespace(
        box,
        """mkdir m; mount -t tmpfs none m; (cd m; seq 40 | xargs touch); ckptctl save A; rm m/* a
        ckptctl daemon stop; strace -fy -e trace=syncfs -o ../trace ckptd &
        timeout 60 sh -c 'until ckptctl daemon status --json | grep -q "running.: *true"; do sleep 0.1; done'
        ckptctl restore A --yes; ckptctl daemon stop; wait""",
    )
    synced = re.findall(r"syncfs\(\d+<([^>]*)>", (box.top / "trace").read_text())
    assert set(synced) == {str(box.repo), str(box.repo / "m")}
