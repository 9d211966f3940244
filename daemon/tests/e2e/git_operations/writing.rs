//! What a restore writes in `.git`, and what it must not overwrite there.

use std::os::unix::fs::MetadataExt;

use crate::git_state::in_every_format;
use crate::sandbox::{Sandbox, assert_says};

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
    t.sh(r#"real=$(command -v git)
            printf '#!/bin/sh\nif [ -n "$GIT_INDEX_FILE" ] && rm ~/armed 2>/dev/null; then GIT_INDEX_FILE=$GIT_DIR/index %s update-index --cacheinfo 100644,%s,a </dev/null; fi\nexec %s "$@"\n' \
                $real $(echo precious | git hash-object -w --stdin) $real >../git
            chmod +x ../git; mv ../git ../bin/git; save A; echo 2 >a; echo 2 >b; git add a b; touch ~/armed"#);
    assert_says(&t.fails("restore A"), &["a was staged while", "was rolled back"]);
    assert_eq!(t.sh("git show :a :b; cat a"), "precious\n2\n2\n");
}

#[test]
fn the_index_keeps_its_mode_and_extended_attributes() {
    let t = Sandbox::new();
    let index = t.repo.join(".git/index");
    t.sh("save A; echo 2 >a; git add a; chmod 640 .git/index");
    let is_supported =
        rustix::fs::setxattr(&index, "user.mark", b"1", rustix::fs::XattrFlags::empty()).is_ok();
    t.sh("restore A; git diff-index --cached --quiet HEAD");
    assert_eq!(index.metadata().unwrap().mode() & 0o777, 0o640);
    assert_eq!(rustix::fs::getxattr(&index, "user.mark", &mut [0; 1][..]).is_ok(), is_supported);
}

#[test]
fn nothing_in_git_is_left_to_whoever_restored() {
    let owner = if rustix::process::geteuid().is_root() { "65534" } else { "$(id -u)" };
    in_every_format(|t| {
        t.sh(&format!(
            "git config --global safe.directory '*'
             git switch -qc topic; echo t >a; git commit -qam t; git switch -q main; echo m >a; git commit -qam m
             git rebase topic || :; echo staged >b; git add b; save A
             git rebase --abort; git commit -q --allow-empty -m later; git gc -q --prune=now
             chown -R {owner} .; restore A --head; test -d .git/rebase-merge"
        ));
        assert_eq!(t.sh(&format!("find .git ! -user {owner}")), "");
    });
}
