//! Which repo a path belongs to, and what becomes of a repo that moves.

use crate::sandbox::{Sandbox, assert_says, strings, wait_for};

#[test]
fn a_linked_worktree_has_a_history_of_its_own() {
    for place in ["../w", "inside/w"] {
        let t = Sandbox::new();
        t.sh(&format!("save A; git worktree add -q {place}; echo m >a; save M; cd {place}; echo w >a; save W; echo z >a; restore W"));
        assert_eq!([t.read("a"), t.read(&format!("{place}/a"))], ["m", "w"]);
        assert_says(&t.fails("ckptctl show W"), &["no checkpoint has the name"]);
        assert!(!t.paths_of("M").contains("w/"));
        t.sh("restore A");
        assert_eq!(t.read(&format!("{place}/a")), "w");
    }
}

#[test]
fn a_moved_or_recloned_repo_keeps_its_history() {
    let t = Sandbox::new();
    let id = t.json("save A")["repo"]["id"].clone();
    t.sh("git clone -q --bare . ../origin; cd ..; mv repo moved; cd moved; echo 2 >a; restore A");
    t.sh("rm -rf moved; git clone -q origin repo; cd repo; save B; cd ..; rm -rf repo; git clone -q origin repo; cd repo; echo 3 >a; save C");
    assert_eq!(t.json("show A")["repo"], serde_json::json!({"id": id, "path": t.repo}));
    assert_eq!(t.sh("echo 4 >a; save D >/dev/null; ckptctl cat C a; ckptctl cat D a"), "3\n4\n");

    t.sh("rm -rf .git; git init -q; git add .; git commit -qm afresh");
    assert_eq!(t.json("save")["repo"]["id"], id);
    assert_eq!(t.json("status")["repos"].as_array().unwrap().len(), 1);
}

#[test]
fn an_unrelated_project_at_an_old_path_starts_its_own_history() {
    let t = Sandbox::new();
    let old = t.json("save A");
    let (id, repo) = (old["id"].as_str().unwrap(), old["repo"]["id"].as_str().unwrap());
    t.sh("cd ..; git init -q new; echo x >new/x; git -C new add x; git -C new commit -qm other; rm -rf repo; mv new repo");
    assert_ne!(t.json("save B")["repo"]["id"], repo);
    assert!(!strings(&t.list().into(), "name").contains(&"A".into()));
    assert_eq!(strings(&t.json(&format!("--repo {repo} list"))["checkpoints"], "name"), ["A"]);
    assert_says(&t.fails(&format!("restore {id}")), &["another repo", "--to DIR"]);
    assert_says(&t.fails(&format!("restore A --repo {repo}")), &["another project"]);
    assert_eq!(t.paths_of(id), "a b");
}

#[test]
fn a_plain_directory_works_without_git() {
    let t = Sandbox::empty();
    t.sh("mkdir d; echo 1 >d/x; echo '*.o' >.gitignore; touch y.o");
    assert_says(&t.fails("ckptctl event pre-deploy"), &["not in a watched repo", "ckptctl watch"]);
    assert!(t.json("save A")["git"].is_null());
    assert_eq!(t.paths_of("A"), ".gitignore d d/x");
    t.sh("cd ..; mv repo moved; rm moved/d/x; cd moved/d; restore A; test -f x");
}

#[test]
fn the_home_directory_is_refused_unless_forced() {
    let t = Sandbox::empty();
    t.sh("git init -q ~; mkdir ~/x");
    for command in ["save", "watch", "event session-end"] {
        assert_says(
            &t.fails(&format!("cd ~/x; ckptctl {command}")),
            &["home directory", "--force"],
        );
    }
    assert_eq!(t.json("status")["repos"], serde_json::json!([]));
    t.sh("cd ~/x; ckptctl watch --force; save");
}

#[test]
fn an_event_starts_a_watch_unless_that_is_disabled_or_the_repo_was_unwatched() {
    let t = Sandbox::new();
    t.configure("triggers.auto_watch = false");
    t.fails("ckptctl event pre-deploy");
    t.configure("");
    t.sh("ckptctl event pre-deploy; ckptctl unwatch; ckptctl daemon restart; echo 2 >a");
    assert_says(&t.fails("ckptctl event pre-deploy"), &["was unwatched"]);
    t.sh("restore pre-deploy");
    assert_eq!((t.read("a"), &t.repo_status()["state"]), ("a".into(), &"unwatched".into()));

    t.sh("ckptctl unwatch --forget --yes");
    assert!(t.list().is_empty());
    t.sh("ckptctl watch; ckptctl event pre-deploy");
    assert_eq!(t.kinds(), ["pre-deploy", "auto"]);
}

#[test]
fn a_sibling_clone_does_not_take_a_lost_repos_history() {
    let t = Sandbox::new();
    t.sh("git clone -q . ../older");
    let born = std::time::Instant::now();
    wait_for("a clock tick", || born.elapsed().as_millis() > 30);
    t.sh("save A; git clone -q . ../newer; cd ..; mv repo away; ckptctl -C older status");
    t.fails("ckptctl -C older show A");
    t.sh("ckptctl -C newer show A; mv away repo; ckptctl -C repo show A");
    assert_eq!(t.repo_status()["state"], "watched");
}

#[test]
fn a_deleted_repo_that_is_restored_keeps_its_history() {
    let t = Sandbox::new();
    t.sh("chmod 700 .; save A; cd ..; rm -rf repo; restore A -C repo; ls -ld repo | grep -q '^drwx------'
          rm -rf repo; mkdir repo; cd repo; restore A; rm -rf .git; git init -q; git add .; git commit -qm again; ckptctl show A");
}

#[test]
fn a_repo_moved_into_a_watched_directory_keeps_its_history() {
    Sandbox::new().sh(
        "save A; cd ..; mkdir all; ckptctl watch all; mv repo all; cd all/repo; ckptctl show A",
    );
}

#[test]
fn saving_from_inside_an_ignored_directory_warns() {
    let t = Sandbox::new();
    assert_says(
        &t.sh("echo vendor >.gitignore; save; git init -q vendor/lib; cd vendor/lib; save 2>&1"),
        &["vendor/lib is not saved", "`vendor` in .gitignore"],
    );
}

#[test]
fn an_empty_git_directory_above_is_no_repo() {
    let t = Sandbox::empty();
    t.sh("mkdir ../.git; touch f");
    assert_eq!(t.json("save")["repo"]["path"], t.repo.to_str().unwrap());
}

#[test]
fn a_repo_whose_git_hangs_keeps_no_other_from_being_registered() {
    let t = Sandbox::new();
    t.wrap_git("case $GIT_DIR in */stuck/*) until [ -e ~/go ]; do echo $$ >>~/began; sleep 0.1; done;; esac");
    t.sh("git init -q --object-format=sha256 ../stuck; ckptctl daemon start");
    let mut stuck = t.script("ckptctl -C ../stuck save >/dev/null 2>&1").spawn().unwrap();
    wait_for("git to hang", || t.has("../home/began"));
    t.sh("save; touch ~/go");
    assert!(stuck.wait().unwrap().success());
    // Only one git ran. If the save had waited for it, it would have timed out and been run again.
    assert_eq!(t.sh("sort -u ~/began | wc -l").trim(), "1");
}
