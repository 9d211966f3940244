"""Restores and named paths on a file system that ignores letter case and Unicode form."""

import json
import os
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not os.access("/dev/fuse", os.R_OK | os.W_OK), reason="this user cannot open /dev/fuse"
)

PRELUDE = f"""exec 2>&1; top=$(dirname $PWD); mkdir $top/backing $top/folding
    {sys.executable} {Path(__file__).with_name("folding_fs.py")} $top/backing $top/folding
    trap 'cd /; ckptctl daemon stop >/dev/null; umount -l $top/folding' EXIT
    mkdir $top/folding/tree; cd $top/folding/tree
    save() {{ ckptctl save "$@"; }}
    restore() {{ ckptctl restore --yes "$@"; }}
    undo() {{ ckptctl undo --yes; }}
    respell() {{ mv $1 moving; mv moving $2; }}
    files() {{ grep -rH '' * | LC_ALL=C sort | xargs; }}
    holds() {{ test "$(files)" = "$1" || {{ echo "want $1, got $(files)"; false; }}; }}
"""


def on_folding_disk(box, script):
    """Runs a script in an empty directory. `holds` checks every file's spelling and content."""
    return box.run("unshare", "--map-root-user", "--mount", "sh", "-ec", PRELUDE + script)


@pytest.mark.parametrize("paths", ["", "-- Src", "-- src"])
def test_a_respelled_directory_is_renamed_with_its_ignored_files(box, paths):
    on_folding_disk(
        box,
        f"""echo '*.o' >.gitignore; mkdir -p Src/sub Src/Deep; echo 1 >Src/a; echo 1 >Src/sub/b; save A
        respell Src src; respell src/Deep src/deep; echo 2 >src/a; echo 2 >src/new
        for dir in src src/sub src/deep; do echo o >$dir/x.o; done; before=$(files); save
        restore A {paths}; holds 'Src/Deep/x.o:o Src/a:1 Src/sub/b:1 Src/sub/x.o:o Src/x.o:o'
        undo; holds "$before" """,
    )


def test_a_rollback_renames_the_directory_back(box):
    output = on_folding_disk(
        box,
        """git init -q --separate-git-dir $top/git; echo '*.o' >.gitignore
        mkdir -p Src/sub; echo 1 >Src/sub/a; save A
        respell Src src; echo 2 >src/sub/a; echo o >src/sub/x.o; git add src
        mount --bind -o ro $top/git $top/git; if restore A; then false; fi
        holds 'src/sub/a:2 src/sub/x.o:o'""",
    )
    assert "was rolled back" in output


@pytest.mark.parametrize("paths", ["", "-- README", "-- readme", "-- ReadMe"])
def test_a_respelled_file_gets_its_old_name_back(box, paths):
    on_folding_disk(
        box,
        f"""echo 1 >README; save A; respell README readme; echo 2 >readme
        restore A {paths}; holds README:1; undo; holds readme:2""",
    )


def test_a_file_in_another_unicode_form_gets_its_old_name_back(box):
    composed, decomposed = "caf\u00e9", "cafe\u0301"
    on_folding_disk(
        box,
        f"""echo 1 >{composed}; save A; respell {composed} {decomposed}; echo 2 >{decomposed}
        restore A -- {composed}; holds {composed}:1""",
    )


@pytest.mark.parametrize("path", ["Src/a", "src/a"])
def test_one_file_is_restored_without_renaming_its_directory(box, path):
    on_folding_disk(
        box,
        f"""mkdir Src; echo 1 >Src/a; echo 1 >Src/b; save A; respell Src src; echo 2 >src/a; echo 2 >src/b
        restore A -- {path}; holds 'src/a:1 src/b:2'; undo; holds 'src/a:2 src/b:2'""",
    )


def test_an_ignored_file_of_another_spelling_is_saved_before_it_is_replaced(box):
    on_folding_disk(
        box,
        """echo 1 >Gen; save A; rm Gen; echo gen >.gitignore; echo precious >gen
        restore A; holds Gen:1; undo; holds gen:precious""",
    )


def test_a_rescued_file_of_another_spelling_is_left_alone(box):
    output = on_folding_disk(
        box,
        """echo '.env*' >.gitignore; echo 1 >.env.local; save A; rm .env.local; echo 2 >.env.LOCAL
        restore A; test $(cat .env.local) = 2""",
    )
    assert ".env.local: an ignored file" in output


TWO_SPELLINGS = """mkdir $top/exact; cd $top/exact; mkdir Doc doc
    echo 1 >Doc/x; echo 2 >doc/x; echo 1 >NOTES; echo 2 >notes; echo 1 >other; save A
"""


def test_of_two_spellings_in_a_checkpoint_the_one_on_disk_stays(box):
    output = on_folding_disk(
        box,
        TWO_SPELLINGS
        + """ckptctl daemon stop; cd $top; mount --bind folding/tree exact; cd exact
        trap 'cd /; ckptctl daemon stop; umount -l $top/exact $top/folding' EXIT
        mkdir doc; echo 3 >doc/x; echo 3 >notes; ckptctl watch
        restore A; holds 'doc/x:2 notes:2 other:1'; undo; holds 'doc/x:3 notes:3'""",
    )
    assert "NOTES was not restored: this file system takes it for notes" in output
    assert "Doc was not restored: this file system takes it for doc" in output


def test_two_spellings_do_not_overwrite_each_other_in_a_new_directory(box):
    output = on_folding_disk(
        box,
        TWO_SPELLINGS
        + """restore A --to $top/folding/tree; cd $top/folding/tree
        holds 'Doc/x:1 NOTES:1 other:1'; test $(ls -A | wc -l) = 3""",
    )
    assert "notes was not restored" in output and "doc was not restored" in output


def test_cat_finds_the_spelling_that_the_checkpoint_has(box):
    on_folding_disk(
        box,
        "echo 1 >README; save A; respell README readme; test $(ckptctl cat A readme) = 1",
    )


def test_purge_names_the_other_spellings_of_a_file(box):
    output = on_folding_disk(
        box,
        "echo 1 >KEY; save A; rm KEY; save; echo 2 >key; ckptctl purge key --dry-run",
    )
    assert "it has also been spelled KEY" in output


@pytest.mark.parametrize("effect", ["echo 2 >README.MD", "rm README.MD"])
def test_an_agents_edit_in_another_case_is_that_of_the_real_file(box, effect):
    tree = box.top / "folding/tree"
    for event in ("PreToolUse", "PostToolUse"):
        call = {"tool_name": "Write", "tool_input": {"file_path": str(tree / "README.MD")}}
        payload = {"session_id": "s", "cwd": str(tree), "hook_event_name": event, **call}
        (box.top / event).write_text(json.dumps(payload))
    on_folding_disk(
        box,
        f"""echo 1 >README.md; save A
        ckptctl hook claude <$top/PreToolUse; {effect}; ckptctl hook claude <$top/PostToolUse
        ckptctl revert --session s --yes; holds README.md:1""",
    )
