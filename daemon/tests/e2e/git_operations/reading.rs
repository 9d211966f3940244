//! Ignore rules from git's configuration, and a git that hangs.

use std::process::{Child, Stdio};

use rustix::fs::{Mode, OFlags};

use crate::sandbox::{Sandbox, assert_says, wait_for};

/// Starts `ckptd` itself, with more variables.
fn start_daemon(t: &Sandbox, variables: &str) -> Child {
    let mut command = t.script(&format!("{variables} exec ckptd"));
    let daemon = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_for("the daemon", || t.top.join("ckpt/ckptd.sock").exists());
    daemon
}

#[test]
fn the_variables_that_choose_configuration_files_are_honoured() {
    let cases = [
        ("GIT_CONFIG_GLOBAL=~/chosen", "a b"),
        ("GIT_CONFIG_SYSTEM=~/chosen GIT_CONFIG_NOSYSTEM=0", "a b"),
        ("GIT_CONFIG_SYSTEM=~/chosen", "a b id.key"),
    ];
    for (variables, saved) in cases {
        let t = Sandbox::new();
        t.sh("echo '*.key' >~/ignore; git config -f ~/chosen core.excludesFile '~/ignore'; touch id.key");
        let mut daemon = start_daemon(&t, variables);
        t.sh("save A");
        assert_eq!(t.paths_of("A"), saved, "{variables}");
        t.sh("ckptctl daemon stop");
        assert!(daemon.wait().unwrap().success());
    }
}

#[test]
fn an_include_that_depends_on_a_remote_is_honoured() {
    let t = Sandbox::new();
    t.sh("echo '*.key' >~/ignore; git config -f ~/work core.excludesFile ~/ignore; touch id.key
          git config --global 'includeIf.hasconfig:remote.*.url:/work/**.path' ~/work
          git remote add origin /work/app; save A");
    let is_ignored = t.attempt("git check-ignore id.key").0 == 0;
    assert_eq!(t.paths_of("A"), if is_ignored { "a b" } else { "a b id.key" });
}

#[test]
fn rules_that_cannot_be_read_stay_in_force_and_are_reported() {
    for damage in ["chmod 0 ~/ignore", "chmod 0 ~/.gitconfig", "echo '[' >>~/.gitconfig"] {
        let t = Sandbox::as_ordinary_user();
        t.sh("echo '*.key' >~/ignore; rm -f ~/copy; cp ~/.gitconfig ~/copy; mv ~/copy ~/.gitconfig
              git config --global core.excludesFile ~/ignore; touch id.key; save");
        t.sh(&format!("{damage}; save A --rescan"));
        t.fails("ckptctl cat A id.key");
        assert_ne!(t.repo_status()["problems"], serde_json::json!([]), "{damage}");
    }
}

#[test]
fn dev_null_is_an_empty_excludes_file() {
    let t = Sandbox::new();
    t.sh("git config core.excludesFile /dev/null; save");
    assert_eq!(t.repo_status()["problems"], serde_json::json!([]));
}

#[test]
fn a_tracked_file_under_an_ignore_pattern_is_saved_in_another_letter_case() {
    let t = Sandbox::new();
    t.sh(
        "git config core.ignoreCase true; echo out >.gitignore; mkdir Out; touch Out/Kept Out/other
          git add -f Out/Kept; mv Out/Kept Out/kept; mv Out tmp; mv tmp out; save A",
    );
    t.sh("ckptctl cat A out/kept");
    t.fails("ckptctl cat A out/other");
}

#[test]
fn a_hung_git_is_killed_and_the_files_are_saved_without_it() {
    let t = Sandbox::empty().with_repo("--object-format=sha256");
    t.wrap_git("if [ -e ~/hang ]; then sleep 600 3<>~/held & wait; fi");
    t.sh(r#"printf '*.gen\n*.key\n' >~/ignore; git config core.excludesFile ~/ignore; touch x.gen id.key; git add -f x.gen; save
            echo precious >new; git add new; mkfifo ~/held; touch ~/hang"#);
    assert!(t.json("save hung")["git"].is_null());
    assert_eq!(t.paths_of("hung"), "a b new x.gen");
    assert_says(&t.sh("ckptctl status"), &["git did not answer within 10 s"]);
    // A FIFO opens like this only while some process has it open for reading.
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = || rustix::fs::open(t.top.join("home/held"), flags, Mode::empty());
    wait_for("git's children to be killed", || opened().is_err());

    t.sh("rm ~/hang");
    wait_for("git's state", || !t.json("save")["git"].is_null());
    assert_eq!(t.repo_status()["problems"], serde_json::json!([]));
}

#[test]
fn a_libgit2_that_blocks_keeps_no_file_from_being_saved() {
    let t = Sandbox::new();
    t.sh("echo '*.gen' >.gitignore; touch x.gen; git add -f x.gen
          rm .git/refs/heads/main; mkfifo .git/refs/heads/main");
    assert!(t.json("save A")["git"].is_null());
    assert_eq!(t.paths_of("A"), ".gitignore a b x.gen");
    assert_says(&t.sh("ckptctl status"), &["git did not answer"]);
}
