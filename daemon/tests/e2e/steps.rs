//! One command's writes are one step, even if a checkpoint is made in the middle of them.

use crate::hooks::bash_call;
use crate::sandbox::{Sandbox, assert_says, wait_for};

fn wait_until_saved(t: &Sandbox, path: &str) {
    wait_for("a checkpoint", || t.list()[0]["changes"].to_string().contains(path));
}

#[test]
fn a_tool_call_that_pauses_is_one_step() {
    let t = Sandbox::watched_with("triggers.settle = '100ms'");
    t.claude_prompt("s", "format");
    t.claude("s", "PreToolUse", bash_call("black ."));
    t.sh("echo 1 >first");
    wait_until_saved(&t, "first");
    t.sh("echo 2 >second");
    t.claude("s", "PostToolUse", bash_call("black ."));

    assert_says(&t.sh("ckptctl list"), &["$ black .: +second +first"]);
    assert_eq!(t.paths_of("latest^"), "a b");
    t.sh("ckptctl revert latest --yes");
    assert_eq!(t.sh("echo $(ls)"), "a b\n");
}

#[test]
fn writes_that_outlast_settle_max_are_one_step() {
    let t = Sandbox::watched_with(
        "triggers.settle = '3s'\ntriggers.settle_max = '3s'\ntriggers.refactor_files = 0",
    );
    let checkpoints = t.list().len();
    let mut written = 0;
    wait_for("a checkpoint in the middle of the writes", || {
        written += 1;
        std::fs::write(t.repo.join(format!("file{written}")), "new").unwrap();
        t.list().len() > checkpoints
    });
    t.sh("echo new >last");
    assert_eq!(t.paths_of("latest^"), "a b");
}

#[test]
fn edits_with_a_pause_between_them_are_two_steps() {
    let t = Sandbox::watched_with("triggers.settle = '100ms'");
    for name in ["first", "second"] {
        std::fs::write(t.repo.join(name), "new").unwrap();
        wait_until_saved(&t, name);
    }
    assert_eq!(t.paths_of("latest^"), "a b first");
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_computes_between_its_writes_gets_one_checkpoint() {
    let t = Sandbox::watched_with("triggers.settle = '100ms'");
    let checkpoints = t.list().len();
    t.sh("set +x; echo 1 >first; n=0; while [ $n -lt 400000 ]; do n=$((n + 1)); done; echo 2 >second");
    wait_until_saved(&t, "second");
    assert_eq!(t.list().len(), checkpoints + 1);
}
