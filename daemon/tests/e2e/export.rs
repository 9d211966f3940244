//! `export`.

use crate::sandbox::{Sandbox, assert_says};

#[test]
fn an_export_is_the_commit_that_git_would_make_and_touches_nothing_else() {
    let t = Sandbox::new();
    t.sh(r"git init -q ../lib; git -C ../lib commit -qm l --allow-empty; git submodule -q add ../lib lib; git commit -qm lib
        git -C lib commit -qm next --allow-empty; touch lib/dirty; git config filter.up.clean 'tr a-z A-Z'
        printf '*.txt text\n*.up filter=up\n' >.gitattributes; printf '.env\n*.log\n' >.gitignore; echo K=1 >.env; echo l >x.log
        echo f >forced.log; git add -f forced.log; printf 'x\r\n' >crlf.txt; echo quiet >q.up; rm b; chmod +x a; ln -s a link
        ckptctl note write --task 'Move house' --next 'Edit a:1'; save 'my work'
        cp .git/index ../index; GIT_INDEX_FILE=$PWD/../index git add -A; GIT_INDEX_FILE=$PWD/../index git write-tree >../tree
        git rev-parse HEAD >../head; echo later >a; git commit -qam later");
    let before = (t.files(), t.sh("cksum .git/index .git/HEAD"));
    let exported = t.json("export 'my work' --git-tag");
    assert_eq!(exported["ref"], "refs/tags/checkpoint/my-work");
    assert_eq!(
        t.sh("git rev-parse checkpoint/my-work^{tree} checkpoint/my-work^"),
        t.sh("cat ../tree ../head")
    );
    assert_eq!(t.sh("git show checkpoint/my-work:q.up checkpoint/my-work:crlf.txt"), "QUIET\nx\n");
    assert_eq!(t.json("export 'my work' --git-tag")["commit"], exported["commit"]);
    t.sh("git branch other");
    assert_says(&t.fails("ckptctl export 'my work' --git-branch other"), &["exists already"]);
    assert_says(&t.fails("ckptctl export 'my work' --git-branch main"), &["checked out"]);
    assert_says(&t.fails("ckptctl export 'my work' --git-branch main --force"), &["checked out"]);
    t.fails("ckptctl export 'my work' --git-branch 'a b'");
    t.sh("ckptctl export 'my work' --git-branch wip");
    assert_eq!((t.files(), t.sh("cksum .git/index .git/HEAD")), before);

    let there = "git clone -qb wip . ../there; cd ../there; git log -1 --format=%b | ckptctl note write -; ckptctl resume";
    assert_says(&t.sh(there), &["Next action: Edit a:1", "Task: Move house"]);
}

#[test]
fn what_a_checkpoint_could_not_hold_is_not_exported_as_deleted() {
    let t = Sandbox::new();
    t.configure("capture.exclude = ['b']\ncapture.max_file_size = '1KiB'");
    t.sh("mkdir d e; echo 1 >d/x; echo 1 >e/x; seq 999 >big; git add .; git commit -qm two; git sparse-checkout set d; echo 2 >d/x; save A");
    assert_says(&t.sh("ckptctl export A --git-branch wip"), &["could not hold 3 files"]);
    assert_eq!(t.sh("git diff --name-status main wip"), "M\td/x\n");
}

#[test]
fn an_export_needs_a_git_repo_but_no_commit() {
    let t = Sandbox::empty();
    assert_says(&t.fails("touch a; save A; ckptctl export A --git-tag"), &["not a git repo"]);
    assert_eq!(t.sh("git init -q; ckptctl export A --git-tag >/dev/null; git ls-tree --name-only checkpoint/A"), "a\n");
}
