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
fn a_command_that_computes_between_its_writes_is_one_step_and_edits_beside_it_are_not() {
    let t = Sandbox::watched_with("triggers.settle = '100ms'");
    let script = "set +x; touch f1 f2; until [ -e ../go ]; do :; done; touch f3; until [ -e ../end ]; do :; done";
    let mut command = t.script(script).spawn().unwrap();
    wait_until_saved(&t, "f2");
    std::fs::write(t.top.join("go"), "").unwrap();
    wait_until_saved(&t, "f3");
    let before_command = t.paths_of("latest^");
    for name in ["first", "second"] {
        std::fs::write(t.repo.join(name), "new").unwrap();
        wait_until_saved(&t, name);
    }
    std::fs::write(t.top.join("end"), "").unwrap();
    assert!(command.wait().unwrap().success());
    assert_eq!(before_command, "a b");
    assert_eq!(t.paths_of("latest^"), "a b f1 f2 f3 first");
}
