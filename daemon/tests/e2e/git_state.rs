//! Git's state is recorded without touching it, and put back only as asked.

use std::io::Write;

use crate::sandbox::{Sandbox, assert_says, describe, strings};

/// A plain repo, and each kind that libgit2 cannot read, as flags for `git init` and a later script.
const FORMATS: [(&str, &str); 5] = [
    ("", ":"),
    ("--ref-format=reftable", ":"),
    ("--object-format=sha256", ":"),
    ("", "git update-index --split-index"),
    (
        "",
        "mkdir far; echo f >far/f; git add far; git commit -qm far; git sparse-checkout set --cone --sparse-index near",
    ),
];

/// Whether `git init` knows these flags. If not, it says so even when the test passes.
pub fn git_supports(init_flags: &str) -> bool {
    let is_supported = Sandbox::empty().attempt(&format!("git init -q {init_flags}")).0 == 0;
    if !is_supported {
        #[expect(clippy::explicit_write, reason = "the test harness would hide an `eprintln!`")]
        writeln!(std::io::stderr(), "skipped a case: this git lacks {init_flags}").unwrap();
    }
    is_supported
}

pub fn in_every_format(test: impl Fn(&Sandbox)) {
    for (flags, then) in FORMATS.into_iter().filter(|(flags, _)| git_supports(flags)) {
        eprintln!("format: {flags} {then}");
        let t = Sandbox::empty().with_repo(flags);
        t.sh(then);
        test(&t);
    }
}

#[test]
#[ignore = "needs git 2.45"]
fn no_repo_format_is_skipped() {
    assert!(FORMATS.iter().all(|(flags, _)| git_supports(flags)));
}

const STATE: &str = "git ls-files -st; git status --porcelain=v2 --branch; git for-each-ref; cat .git/MERGE_HEAD 2>/dev/null || :";

#[test]
fn the_staging_area_returns_and_undo_brings_the_later_one_back() {
    in_every_format(|t| {
        t.sh("echo s >a; git add a; echo w >a; echo i >intent; git add -N intent; : >empty; git add empty; git rm -q --cached b");
        let (saved, git_dir) = (t.sh(STATE), describe(&t.repo.join(".git")));
        let checkpoint = t.json("save A");
        assert_eq!(describe(&t.repo.join(".git")), git_dir, "saving wrote nothing");
        assert_eq!(
            checkpoint["git"],
            serde_json::json!({"branch": "main", "head": t.sh("git rev-parse HEAD").trim()})
        );
        assert_eq!(strings(&t.json("show A")["staged"], "path"), ["a", "b", "empty", "intent"]);

        t.sh("echo t >b; git add -A; git gc -q --prune=now");
        let later = t.sh(STATE);
        assert_says(&t.sh("restore A"), &["Git's index returns"]);
        assert_eq!((t.sh(STATE), t.sh("git show :a; cat a")), (saved, "s\nw\n".into()));
        t.sh("undo");
        assert_eq!(t.sh(STATE), later);

        let index = t.sh("git ls-files -s");
        t.sh("restore A --keep-index");
        assert_eq!((t.sh("git ls-files -s"), t.read("b")), (index, "b".into()));
    });
}

#[test]
fn a_conflicted_merge_is_neither_concluded_nor_lost() {
    in_every_format(|t| {
        t.sh("git checkout -qb side; echo s >a; git commit -qam s; git checkout -q main; echo m >a; git commit -qam m; git merge side || :");
        let conflicted = (t.sh(STATE), t.read("a"));
        t.sh("save A; echo bad >a; restore A");
        assert_eq!((t.sh(STATE), t.read("a")), conflicted);
        assert_says(
            &t.sh("git reset -q --hard; restore A"),
            &["merge that was in progress is resumed"],
        );
        assert_eq!((t.sh(STATE), t.read("a")), conflicted);
        assert_eq!(t.sh("undo >/dev/null; git status --porcelain; test ! -e .git/MERGE_HEAD"), "");
    });
}

#[test]
fn only_the_head_flag_moves_a_branch_and_undo_moves_it_back() {
    in_every_format(|t| {
        t.sh("echo staged >b; git add b; save A");
        let saved = t.sh(STATE);
        t.sh("echo 2 >a; echo c >c; git add .; git commit -qm two");
        let (later, refs) = (t.sh(STATE), t.sh("git for-each-ref"));
        assert_says(&t.sh("restore A"), &["HEAD has moved since"]);
        assert_eq!((t.read("a"), t.sh("git for-each-ref")), ("a".into(), refs));

        t.sh("undo; restore A --head");
        assert_eq!(t.sh(STATE), saved);
        assert_says(&t.sh("git reflog -1 main"), &["ckpt: restore"]);
        t.sh("undo");
        assert_eq!(t.sh(STATE), later);
    });
}

#[test]
fn another_branch_is_refused_unless_forced() {
    let t = Sandbox::new();
    t.sh("git checkout -qb feature; echo f >a; git commit -qam f; save A");
    let saved = t.sh(STATE);
    t.sh("git checkout -q main");
    assert_says(&t.fails("restore A"), &["from feature", "on main", "Switch", "--force"]);
    t.sh("git branch -qD feature");
    let on_main = t.sh(STATE);
    let refusal = t.fails("restore A");
    assert_says(
        &refusal,
        &["feature, which has been deleted", "--force", "ckptctl recover feature"],
    );
    assert!(!refusal.contains("Switch"));
    assert_eq!(t.sh("restore A --force >/dev/null; cat a; git branch --show-current"), "f\nmain\n");
    t.sh("undo; restore A --force --head");
    assert_eq!(t.sh(STATE), saved);
    t.sh("undo");
    assert_eq!(t.sh(STATE), on_main);
}

#[test]
fn without_the_branch_the_commit_or_git_the_files_still_return() {
    let t = Sandbox::new();
    t.configure("capture.max_git_size = 0");
    t.sh("echo s >a; git add a; echo w >a; save A");
    let cases = [
        ("git checkout -q --detach", "detached"),
        (
            "git checkout -q main; git commit -q --amend -m new; git reflog expire --expire=now --all; git gc -q --prune=now",
            "not in the repo",
        ),
        ("echo junk >.git/index", "gone or unreadable"),
        ("rm -rf .git", ".git is gone"),
    ];
    for (damage, warning) in cases {
        assert_says(
            &t.sh(&format!("{damage}; echo x >a; save; restore A")),
            &[warning, "only files"],
        );
        assert_eq!(t.read("a"), "w");
    }
    t.sh("rm -rf ../repo");
    assert_eq!(t.sh("ckptctl -C repo cat A a --staged; ckptctl -C repo restore A -y >/dev/null; cat repo/a repo/b"), "s\nw\nb\n");
}

#[test]
fn files_outside_an_earlier_sparse_checkout_are_not_deleted() {
    let t = Sandbox::new();
    t.sh("mkdir in out; touch in/x out/x; git add .; git commit -qm dirs; git sparse-checkout set --cone in; save A; git sparse-checkout disable");
    assert_eq!(t.json("show A")["staged"], serde_json::json!([]));
    assert_says(&t.sh("restore A"), &["out: outside the checkpoint's sparse checkout"]);
    assert!(t.has("out/x"));
}

#[test]
fn saving_never_takes_or_removes_a_git_lock() {
    let t = Sandbox::new();
    t.configure("triggers.settle = '10ms'\ntriggers.settle_max = '10ms'");
    t.sh("ckptctl watch; for i in $(seq 200); do echo $i >a; git commit -qam $i; done; touch .git/index.lock; save A");
    assert!(t.has(".git/index.lock"));
    assert_eq!(t.json("show A")["git"]["head"], t.sh("git rev-parse HEAD").trim());
    assert_says(
        &t.fails("rm .git/index.lock; echo 2 >b; git add b; touch .git/index.lock; restore A"),
        &["index.lock exists", "--keep-index"],
    );
}

#[test]
fn a_repos_git_configuration_runs_nothing() {
    in_every_format(|t| {
        t.sh(r#"echo s >a; git add a; echo i >i; git add -N i; echo '* filter=x' >.git/info/attributes
                printf '#!/bin/sh\necho "$0 $*" >>~/ran\n' >~/trap; chmod +x ~/trap
                arm() { git config core.fsmonitor ~/trap; git config filter.x.clean ~/trap; git config filter.x.required true
                        for hook in post-index-change reference-transaction; do cp ~/trap .git/hooks/$hook; done; }
                cp .git/config ~/config; mkdir -p .git/hooks; arm; save A
                cp ~/config .git/config; rm .git/hooks/*; git commit -qam two; arm; restore A --head; test ! -e ~/ran"#);
    });
}

#[test]
fn a_git_directory_by_another_name_is_never_restored() {
    let t = Sandbox::empty().with_repo("--separate-git-dir=../gitdir");
    t.sh("mv ../gitdir .gitdir; echo 'gitdir: .gitdir' >.git; ckptctl watch; git init -q --bare remote; save A
          echo 2 >a; git commit -qam two; git push -q remote main");
    let git_dirs = || [".gitdir", "remote"].map(|dir| describe(&t.repo.join(dir)));
    let before = git_dirs();
    t.sh("restore A");
    assert_eq!((git_dirs(), t.read("a"), t.paths_of("A")), (before, "a".into(), "a b".into()));
}

#[test]
fn resetting_a_branch_that_is_not_checked_out_needs_force() {
    let t = Sandbox::new();
    let tip = t.sh("save A >/dev/null; git commit -q --allow-empty -m two; git rev-parse --short=7 main; git checkout -q --detach");
    assert_says(&t.fails("restore A --head"), &["would reset the branch main", "--force"]);
    assert_says(
        &t.sh("ckptctl restore A --head --force --dry-run"),
        &[&format!("The branch main is reset from {}", tip.trim())],
    );
}

#[test]
fn an_intent_to_add_entry_without_its_file_needs_no_restore() {
    let t = Sandbox::new();
    t.sh("echo n >n; git add -N n; rm n; save A; git reset -q");
    assert_eq!(t.json("restore A --yes")["applied"], false);
}

#[test]
fn what_is_staged_is_found_beside_directories_that_git_knows_to_be_unchanged() {
    for version in [2, 4] {
        let t = Sandbox::new();
        t.sh(&format!(
            "mkdir -p d/e d/f d-x g; for f in d/e/1 d/f/2 d/3 d-x/4 d.5 g/6; do echo $f >$f; done
             git add .; git commit -qm all; git update-index --index-version {version}; save clean"
        ));
        for step in [
            "echo more >>d/e/1; git add d/e/1",
            "git write-tree",
            "git rm -rq g; echo new >d/f/new; git add -N d/f/new",
            "git commit -qm some; git reset -q --soft HEAD~",
            "git mv d-x moved; git update-index --chmod=+x d/3",
        ] {
            t.sh(&format!("{step}; save now"));
            let staged = t.sh("git ls-files -s; git status --porcelain");
            t.sh("restore clean; git diff --cached --quiet; restore now");
            assert_eq!(t.sh("git ls-files -s; git status --porcelain"), staged, "{step}");
        }
    }
}

#[test]
fn a_damaged_index_is_reported_and_the_files_are_still_saved_and_restored() {
    let t = Sandbox::new();
    t.sh("echo '*.gen' >.gitignore; echo 1 >z.gen; git add -f .; save good");
    let (file, intact) = (t.repo.join(".git/index"), t.files());
    let whole = std::fs::read(&file).unwrap();
    let nested =
        [b"\0-1 1\n".to_vec(), b"d\0-1 1\n".repeat(300_000), b"d\0-1 0\n".to_vec()].concat();
    let size = (nested.len() as u32).to_be_bytes();
    let too_deep = [b"DIRC\0\0\0\x02\0\0\0\0TREE".as_slice(), &size, &nested, &[1; 20]].concat();
    for damaged in [&whole[..10], &whole[..100], &whole[..200], &too_deep] {
        std::fs::write(&file, damaged).unwrap();
        t.sh("echo 2 >z.gen; save; ckptctl gaps; ckptctl daemon status");
        // Git may accept the deeply nested index, so no warning is required for it.
        if damaged != too_deep {
            assert_says(&t.sh("ckptctl status"), &["only files are saved"]);
            assert_eq!(t.sh("ckptctl cat latest z.gen"), "2\n");
            t.sh("restore good");
            assert_eq!(t.files(), intact);
        }
    }
}
