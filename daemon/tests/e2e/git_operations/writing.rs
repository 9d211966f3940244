//! What a restore writes in `.git`, and what it must not overwrite there.

use std::os::unix::fs::MetadataExt;

use crate::git_state::in_every_format;
use crate::sandbox::{Sandbox, assert_says, require_root};

#[test]
fn restoring_again_mends_a_damaged_staged_blob() {
    for damage in [": >$blob", "head -c 12 ~/whole >$blob", "echo junk >$blob", ":"] {
        let t = Sandbox::new();
        t.sh(&format!(
            "echo staged >a; git add a; save A; blob=.git/objects/$(git rev-parse :a | sed 's,..,&/,')
             mv $blob ~/whole; {damage}; ckptctl daemon restart; restore A; save B"
        ));
        assert_eq!(t.sh("git show :a; ckptctl cat B a --staged"), "staged\nstaged\n", "{damage}");
    }
}

#[test]
fn what_is_staged_during_a_restore_is_not_overwritten() {
    let t = Sandbox::new();
    // This git stages a file when it is first run on a copy of the index.
    let blob = t.sh("echo precious | git hash-object -w --stdin").trim().to_owned();
    t.wrap_git(&format!(
        r#"if [ -n "$GIT_INDEX_FILE" ] && rm ~/armed 2>/dev/null; then
               GIT_INDEX_FILE=$GIT_DIR/index $GIT update-index --cacheinfo 100644,{blob},a </dev/null
           fi"#
    ));
    t.sh("save A; echo 2 >a; echo 2 >b; git add a b; touch ~/armed");
    assert_says(&t.fails("restore A"), &["a was staged while", "was rolled back"]);
    assert_eq!(t.sh("git show :a :b; cat a"), "precious\n2\n2\n");
}

#[test]
fn the_index_keeps_its_mode_and_extended_attributes() {
    let t = Sandbox::new();
    let index = t.repo.join(".git/index");
    t.sh("save A; echo 2 >a; git add a; chmod 640 .git/index");
    rustix::fs::setxattr(&index, "user.mark", b"1", rustix::fs::XattrFlags::empty()).unwrap();
    t.sh("restore A; git diff-index --cached --quiet HEAD");
    assert_eq!(index.metadata().unwrap().mode() & 0o777, 0o640);
    assert_eq!(rustix::fs::getxattr(&index, "user.mark", &mut [0; 1][..]), Ok(1));
}

#[test]
#[ignore = "needs root"]
fn a_restore_by_root_leaves_no_file_of_roots_in_git() {
    require_root();
    in_every_format(|t| {
        t.sh(
            "git config --global safe.directory '*'
             git switch -qc topic; echo t >a; git commit -qam t; git switch -q main; echo m >a; git commit -qam m
             git rebase topic || :; echo staged >b; git add b; save A
             git rebase --abort; git commit -q --allow-empty -m later; git gc -q --prune=now
             chown -R 65534 .; restore A --head; test -d .git/rebase-merge");
        assert_eq!(t.sh("find .git ! -user 65534"), "");
    });
}
