//! Stopping the daemon or the client in the middle of a job, and repos that are stuck.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, wait_for};

/// libgit2 cannot read such a repo, so the daemon runs `git`, and a wrapper around it can block.
const READ_BY_GIT: &str = "--object-format=sha256";

/// Makes the daemon's git wait while a shell condition holds. `$TOP/waiting` appears once it does.
fn hold_git_while(t: &Sandbox, condition: &str) {
    t.wrap_git(&format!(
        r#"while [ -n "$GIT_DIR" ] && [ -e $TOP/armed ] && {condition}; do touch $TOP/waiting; sleep 0.1; done"#
    ));
}

/// Watches `../stuck`, where git hangs from the next save on, and then the sandbox's own repo.
fn with_a_stuck_repo() -> Sandbox {
    let t = Sandbox::new();
    hold_git_while(&t, r#"[ "$GIT_DIR" = $TOP/stuck/.git ]"#);
    t.sh(&format!(
        "git init -q {READ_BY_GIT} ../stuck
        ckptctl watch ../stuck; ckptctl watch
        touch ../armed; cd ../stuck; echo 1 >f; git add f"
    ));
    t
}

fn spawn(t: &Sandbox, script: &str) -> Child {
    t.script(script).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Runs a command whose git is held until the daemon has stopped waiting for ordinary requests.
fn stop_during(t: &Sandbox, command: &str) -> String {
    let daemon = t.pid();
    t.sh("touch ../armed");
    let client = spawn(t, command);
    wait_for("git to be held", || t.has("../waiting"));
    t.end_daemon(daemon, Signal::TERM);
    let output = client.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn abandoned_hooks_in_a_stuck_repo_stop_neither_other_saves_nor_a_stop() {
    let t = with_a_stuck_repo();
    let daemon = t.pid();
    for n in 0..600 {
        let event = json!({"type": "prompt", "text": n.to_string()});
        let hook =
            json!({"path": t.top.join("stuck"), "agent": "a", "session": "s", "event": event});
        drop(t.send("POST /v1/hooks", &hook.to_string()));
    }
    wait_for("git to hang", || t.has("../waiting"));
    assert_eq!(t.sh("echo 2 >a; save A >/dev/null; ckptctl cat A a"), "2\n");

    t.sh("echo unsettled >a");
    t.end_daemon(daemon, Signal::TERM);
    assert_eq!(t.sh("rm -rf ../armed ../repo; cd ..; ckptctl -C repo cat latest a"), "unsettled\n");
}

#[test]
fn a_restore_that_outlasts_a_stop_is_reported_as_done() {
    let t = Sandbox::new();
    hold_git_while(&t, r#"[ -e $TOP/ckpt/ckptd.sock ] && echo "$*" | grep -q update-index"#);
    t.sh("echo staged >a; git add a; save A; git reset -q --hard");
    stop_during(&t, "restore A");
    assert_eq!(t.sh("git status --porcelain"), "M  a\n");
}

#[test]
fn an_export_that_outlasts_a_stop_is_whole() {
    let t = Sandbox::empty().with_repo(READ_BY_GIT);
    hold_git_while(&t, r#"[ -e $TOP/ckpt/ckptd.sock ] && [ "$GIT_DIR" = $TOP/repo/.git ]"#);
    t.sh("echo 2 >a; save A");
    assert_says(&stop_during(&t, "ckptctl export A --git-branch wip"), &["Exported"]);
    assert_eq!(t.sh("git show wip:a wip:b"), "2\nb\n");
}

#[test]
fn a_crash_leaves_no_half_filled_directory_under_the_name_asked_for() {
    let t = Sandbox::new();
    t.sh("mkdir d; echo 1 >d/f; CKPT_TEST_ABORT=restore-dir:1 ckptctl save A");
    t.fails("restore A --to ../new/out");
    assert!(t.sh("ls ../new").starts_with("ckpt-partial-") && !t.has("../new/out"));
    assert_eq!(t.sh("restore A --to ../new/out >/dev/null; cat ../new/out/d/f"), "1\n");
}

#[test]
fn a_signal_to_export_removes_its_temporary_directory() {
    let t = Sandbox::as_ordinary_user();
    let filter = "touch $HOME/waiting; while [ -e $HOME/waiting ]; do sleep 0.1; done; cat";
    t.sh(&format!(
        "mkdir ../tmp d; echo 1 >d/f; chmod 555 d; echo 'a filter=slow' >.gitattributes; echo 2 >a
        save A; git config filter.slow.clean '{filter}'"
    ));
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let mut export = spawn(&t, "TMPDIR=$HOME/../tmp exec ckptctl export A --git-branch wip");
        wait_for("the filter", || t.has("../home/waiting"));
        assert_says(&t.sh("ls ../tmp"), &["ckpt-export-"]);
        kill_process(Pid::from_child(&export), signal).unwrap();
        assert!(!export.wait().unwrap().success());
        assert_eq!(t.sh("rm ../home/waiting; ls ../tmp; git branch --list wip"), "");
    }
}

#[test]
fn a_task_that_dies_ends_the_daemon_with_a_failure() {
    let t = Sandbox::new();
    for task in ["server", "poll"] {
        assert_says(&t.fails(&format!("CKPT_TEST_PANIC_TASK={task} ckptd")), &["has died"]);
    }
}

fn spool_session_end(t: &Sandbox, name: &str, dir: &str) {
    let event = json!({"type": "session-end"});
    let hook = json!({"path": t.top.join(dir), "agent": "a", "session": "s", "event": event});
    t.sh(&format!("mkdir -p ../ckpt/spool; echo '{hook}' >../ckpt/spool/{name}"));
}

#[test]
fn a_spooled_hook_stays_until_it_is_handled_and_holds_up_no_other() {
    let t = with_a_stuck_repo();
    spool_session_end(&t, "first", "stuck");
    wait_for("git to hang", || t.has("../waiting"));
    assert!(t.has("../ckpt/spool/first"));
    spool_session_end(&t, "second", "repo");
    wait_for("the other repo's hook", || !t.has("../ckpt/spool/second"));
    assert!(t.json("sessions s")["ended_at"].is_string());

    t.sh("rm ../armed");
    wait_for("the held hook", || !t.has("../ckpt/spool/first"));
    assert!(t.json("-C ../stuck sessions s")["ended_at"].is_string());
}

#[test]
fn a_spooled_hook_that_can_never_run_is_logged_and_dropped() {
    let t = Sandbox::watched();
    spool_session_end(&t, "lost", "home");
    wait_for("the hook to go", || !t.has("../ckpt/spool/lost"));
    assert_says(
        &t.read("../ckpt/ckptd.log"),
        &["dropped the spooled hook", "not in a watched repo"],
    );
}
