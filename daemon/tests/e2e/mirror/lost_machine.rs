//! A new machine has nothing but the URL and the passphrase.

use std::fs;

use super::GIT_FACTS;
use crate::rewind::SESSION;
use crate::sandbox::{Sandbox, assert_says, describe, strings};

#[test]
fn a_clone_has_the_files_the_staging_area_the_commits_the_history_and_the_note() {
    let laptop = Sandbox::laptop();
    laptop.sh(r"mkdir -p empty d; ln -s a link; echo x >'d/sp ace'; chmod 750 d; head -c 3M /dev/urandom >large
        save first -m Hello; git checkout -qb side; echo side >b; git commit -qam unpushed; git tag -am note v1
        echo stashed >a; git stash -q; echo staged >a; git add a; echo edited >a
        printf '# Task\nPort the parser\n# Next\nEdit a:1\n' | ckptctl note write -
        echo unsaved >b; ckptctl mirror push");
    let (files, git, first) = (laptop.files(), laptop.sh(GIT_FACTS), laptop.files_of("first"));

    let t = laptop.another_machine("desktop");
    drop(laptop.sh("ckptctl daemon stop"));
    assert_says(&t.sh("ckptctl mirror status"), &["laptop", "repo (id "]);
    assert_says(&t.sh("ckptctl mirror clone repo ."), &["as it was on laptop", "on side"]);

    let without_note = |mut files: std::collections::BTreeMap<std::path::PathBuf, String>| {
        files.retain(|path, _| !path.starts_with(".ai-session"));
        files
    };
    assert_eq!((without_note(t.files()), t.sh(GIT_FACTS)), (without_note(files), git));
    assert_eq!(t.files_of("first"), first);
    assert_eq!(t.json("show first")["machine"], "laptop");
    assert_says(&t.sh("ckptctl resume"), &["Port the parser"]);
    assert_says(&t.sh("ckptctl log b -p"), &["+side", "+unsaved"]);
    assert!(t.list().iter().all(|checkpoint| checkpoint["files"] != 0));
    t.sh("ckptctl prune --yes; ckptctl check --deep; ckptctl mirror check");
}

#[test]
fn nested_repos_and_submodules_come_back_as_repos() {
    let laptop = Sandbox::laptop();
    laptop.sh("git init -q ../lib; cd ../lib; echo 1 >x; git add x; git commit -qm x; cd ../repo
        git submodule add -q ../lib lib; git commit -qm lib; git -C lib commit -q --allow-empty -m unpushed
        git init -q inner; echo n >inner/n; git -C inner add n; git -C inner commit -qm n; ckptctl mirror push");
    let t = laptop.cloned_to("desktop");
    let heads = "for dir in . lib inner; do git -C $dir rev-parse HEAD; git -C $dir fsck --no-dangling; done";
    assert_eq!(t.sh(heads), laptop.sh(heads));
}

#[test]
fn rescued_files_and_conversations_go_only_with_mirror_secrets() {
    let laptop = Sandbox::laptop();
    laptop.sh("echo .env >.gitignore; echo TOPSECRET >.env");
    laptop.turn(SESSION, "first", "echo one >a");
    laptop.turn(SESSION, "second", "echo two >a");
    laptop.sh("ckptctl mirror push");
    assert!(!laptop.mirror_has("TOPSECRET") && !laptop.mirror_has("transcript/"));
    let without = laptop.cloned_to("without");
    assert!(!without.has(".env"));
    assert!(without.json("rewind --yes")["resume"].is_null());
    assert_eq!(without.read("a"), "one");

    laptop.configure("mirror.machine = 'laptop'\nmirror.secrets = true");
    laptop.sh("ckptctl mirror push");
    assert!(laptop.mirror_has("TOPSECRET"));
    let t = laptop.cloned_to("with");
    assert_eq!(t.read(".env"), "TOPSECRET");
    let reply = t.json("rewind --yes");
    let id = reply["resume"]["session"].as_str().unwrap();
    let fork = t.sh(&format!("cat ~/.claude/projects/*/{id}.jsonl"));
    assert_says(&fork, &["did first", t.repo.to_str().unwrap()]);
    assert!(!fork.contains("second") && t.read("a") == "one", "{fork}");

    laptop.configure("mirror.machine = 'laptop'");
    laptop.sh("ckptctl mirror push");
    assert!(!laptop.mirror_has("TOPSECRET") && !laptop.mirror_has("transcript/"));
}

#[test]
fn an_ignored_file_that_a_restore_has_saved_stays_behind_too() {
    let t = Sandbox::laptop();
    t.sh("echo old >site.cfg; save X; echo site.cfg >.gitignore; save; echo TOPSECRET >site.cfg
        restore X; undo; ckptctl mirror push");
    assert!(t.store_has("TOPSECRET") && !t.mirror_has("TOPSECRET"));
    assert_eq!(t.cloned_to("desktop").paths_of("X"), "a b site.cfg");
}

#[test]
fn a_clone_refuses_an_unknown_or_unclear_name_and_a_directory_with_files() {
    let laptop = Sandbox::laptop();
    laptop.sh("mkdir -p ../other/repo; echo x >../other/repo/x; ckptctl watch ../other/repo; ckptctl mirror push");
    let t = laptop.another_machine("desktop");
    assert_says(&t.fails("ckptctl mirror clone nothing new"), &["nothing", "repo"]);
    assert_says(&t.fails("ckptctl mirror clone repo new"), &["other/repo", "id"]);
    assert!(!t.has("new"));

    let id = laptop.repo_status()["id"].as_str().unwrap().to_owned();
    fs::write(t.repo.join("mine"), "mine").unwrap();
    assert_says(&t.fails(&format!("ckptctl mirror clone {id} .")), &["new or empty"]);
    t.sh(&format!("ckptctl mirror clone {id} new; ckptctl mirror clone {id} again"));
    assert_eq!([t.read("mine"), t.read("new/a"), t.read("again/a")], ["mine", "a", "a"]);
    t.sh("ckptctl check --deep");
}

#[test]
fn nothing_is_readable_without_the_key_and_a_push_with_nothing_new_writes_nothing() {
    let t = Sandbox::laptop();
    t.sh("echo PLAINTEXT >telling-name; save telling-label; ckptctl mirror push");
    assert!(t.mirror_has("PLAINTEXT") && t.mirror_has("telling-label"));
    t.sh("fails grep -r -e PLAINTEXT -e telling -e laptop ../mirror");
    assert!(t.mirror_files("laptop").is_empty() && t.mirror_files("repo").is_empty());

    let (before, ids) = (describe(&t.mirror_dir()), strings(&t.list().into(), "id"));
    t.sh("ckptctl daemon restart");
    assert_eq!(t.json("mirror push")["bytes_written"], 0);
    assert_eq!((describe(&t.mirror_dir()), strings(&t.list().into(), "id")), (before, ids));
}

#[test]
fn a_push_after_a_small_change_writes_little() {
    let t = Sandbox::laptop();
    t.sh("mkdir d; for n in $(seq 300); do head -c 2000 /dev/urandom >d/$n; done; ckptctl mirror push");
    let before = t.mirror_size();
    t.sh("echo 2 >a; ckptctl mirror push");
    assert!(before > 600_000 && t.mirror_size() - before < 20_000);
}
