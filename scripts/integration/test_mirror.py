"""The mirror on a real S3 server, on a full disk, and read with the `age` program.

`scripts/test-integrations` runs these in a namespace that has only loopback.
"""

import json
import re
import socket
import subprocess
from pathlib import Path

import pexpect
import pytest
from conftest import TOOLS, Sandbox

PASSPHRASE = "correct horse battery"
KEYS = {"AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}
ENDPOINT = "http://127.0.0.1:8333"
FACTS = "git fsck --no-dangling; git for-each-ref; git ls-files -s; git status -s; cksum a large"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "use scripts/isolated"
    top = tmp_path_factory.mktemp("s3")
    access, secret = KEYS.values()
    user = {"name": "t", "actions": ["Admin", "Read", "Write", "List"]}
    user["credentials"] = [{"accessKey": access, "secretKey": secret}]
    (top / "s3.json").write_text(json.dumps({"identities": [user]}))
    weed = TOOLS / "seaweedfs/bin/weed"
    options = "-ip 127.0.0.1 -ip.bind 127.0.0.1 -dir . -master.telemetry=false -volume.max 20"
    options += " -master.volumeSizeLimitMB 64 -s3 -s3.config s3.json"
    with (top / "log").open("w") as log:
        process = subprocess.Popen([weed, "server", *options.split()], cwd=top, stderr=log)

    def is_listening():
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", 8333)) == 0

    try:
        Sandbox.wait_for(is_listening)
        create = b"s3.bucket.create -name backups\n"
        shell = [weed, "shell", "-master", "127.0.0.1:9333"]
        subprocess.run(shell, input=create, cwd=top, timeout=60, check=True)
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def desktop(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("desktop"))
    sandbox.sh("rm -rf .git a")
    yield sandbox
    sandbox.sh("ckptctl daemon stop")


def init(box, url, check=True, **variables):
    """Only `init` gets the keys, as when a timer pushes later."""
    variables = (
        KEYS | {"AWS_ENDPOINT_URL": ENDPOINT, "CKPT_MIRROR_PASSPHRASE": PASSPHRASE} | variables
    )
    assignments = " ".join(f"{name}='{value}'" for name, value in variables.items())
    return box.sh(f"{assignments} ckptctl mirror init '{url}' 2>&1", check=check)


def test_work_goes_there_and_back_through_a_bucket(server, box, desktop):
    url = "s3://backups/my files/ckpt+1"
    assert "Created" in init(box, url)
    box.sh("""head -c 30M /dev/urandom >large; echo 2 >a; git commit -qam unpushed; echo x >key
        echo staged >a; git add a; ckptctl save first; ckptctl mirror push""")
    assert "Joined" in init(desktop, url)
    desktop.sh("ckptctl mirror clone repo .")
    assert desktop.sh(FACTS) == box.sh(FACTS)

    desktop.sh("echo theirs >a; ckptctl save theirs; ckptctl mirror push")
    assert "has newer work" in box.sh("ckptctl resume 2>&1", check=False)
    assert box.sh("ckptctl mirror pull >&2; ckptctl restore theirs --yes >&2; cat a") == "theirs\n"

    box.sh("rm key; ckptctl purge key --yes")
    assert box.ask("mirror", "push")["files_deleted"] > 0
    assert box.ask("mirror", "push")["bytes_written"] == 0
    assert desktop.ask("mirror", "check")["ok"]


def test_wrong_keys_and_a_wrong_bucket_are_named(server, box):
    refusal = init(box, "s3://backups/other", check=False, AWS_SECRET_ACCESS_KEY="wrong")
    assert "403" in refusal and "Check the keys" in refusal
    assert "NoSuchBucket" in init(box, "s3://nothing/other", check=False)
    assert "has no mirror" in box.sh("ckptctl mirror status 2>&1", check=False)


def test_a_full_target_fails_the_push_and_the_next_one_finishes(box):
    script = f"""exec 2>&1; trap 'ckptctl daemon stop >/dev/null' EXIT
        mkdir ../small; mount -t tmpfs -o size=20m none ../small
        CKPT_MIRROR_PASSPHRASE='{PASSPHRASE}' ckptctl mirror init file://$PWD/../small/mirror
        ckptctl save; ckptctl mirror push; head -c 6M /dev/zero >../small/filler
        head -c 15M /dev/urandom >large; if ckptctl mirror push; then exit 1; fi
        ckptctl mirror check; ckptctl mirror clone repo ../before; test ! -e ../before/large
        ckptctl unwatch --forget --yes ../before
        rm ../small/filler; ckptctl mirror push; ckptctl mirror clone repo ../after; cmp large ../after/large"""
    said = box.run("unshare", "--map-root-user", "--mount", "sh", "-ec", script)
    assert "No space left" in said


def test_the_recipe_in_the_docs_reads_a_file_with_the_age_program(box):
    init(box, f"file://{box.top}/mirror")
    box.sh("seq 1000 >numbers; ckptctl save; ckptctl mirror push; ckptctl daemon stop")
    page = (Path(__file__).parents[2] / "docs/mirror.md").read_text()
    recipe = re.search(r"### Reading it without ckpt.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    shell = pexpect.spawn("sh", ["-ec", recipe], cwd=box.top / "mirror", env=box.env, timeout=60)
    shell.expect("passphrase")
    shell.waitnoecho()
    shell.sendline(PASSPHRASE)
    printed = shell.read().decode()
    shell.close()
    assert shell.exitstatus == 0, printed
    assert '"checkpoint/' in printed
    contents = [file.read_bytes() for file in (box.home / "objects").iterdir()]
    assert (box.repo / "numbers").read_bytes() in contents
