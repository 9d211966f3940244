//! A person's commands, as a shell's script reports them. Real shells are in `scripts/integration`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, wait_for};

impl Sandbox {
    fn start_command(&self, shell_pid: u32, number: u64, command: &str) {
        let request = json!({"shell_pid": shell_pid, "number": number, "command": command});
        self.post("commands/start", request).unwrap();
    }

    fn end_command(&self, shell_pid: u32, number: u64, exit_code: i32) {
        let request = json!({"shell_pid": shell_pid, "number": number, "exit_code": exit_code});
        assert_eq!(self.http("POST /v1/commands/end", &request.to_string()).0, 200);
    }

    fn newest_command(&self) -> Value {
        self.list()[0]["command"].take()
    }
}

#[test]
fn a_command_is_named_beside_its_own_changes_only() {
    let t = Sandbox::watched_with("triggers.settle = '50ms'");
    let shell = std::process::id();
    t.sh("echo edited >a");
    t.start_command(shell, 1, "./generate --password hunter2");
    assert_eq!(t.newest_command(), Value::Null);
    t.sh("echo generated >b");
    wait_for("the timer's checkpoint", || t.list().len() == 3);
    t.end_command(shell, 1, 0);
    let named = t.newest_command().to_string();
    assert!(named.contains("./generate") && !named.contains("hunter2"), "{named}");

    t.start_command(shell, 2, "pytest");
    t.sh("echo 'edited during the run' >a");
    t.end_command(shell, 2, 0);
    assert_eq!(t.newest_command(), Value::Null);
    assert_eq!(t.sh("ckptctl cat tests-passing a"), "edited\n");
}

#[test]
fn an_open_command_takes_nothing_from_an_agent_and_yields_to_another_terminal() {
    let t = Sandbox::watched();
    let (shell, other) = (std::process::id(), t.pid().as_raw_nonzero().get() as u32);
    t.start_command(shell, 1, "claude");
    t.claude_runs("s", "./edit", "echo agent >a");
    t.end_command(shell, 1, 0);
    assert_eq!(t.newest_command(), "./edit");

    t.start_command(other, 1, "cargo fmt");
    t.start_command(shell, 2, "ls");
    t.sh("echo formatted >a");
    t.end_command(shell, 2, 0);
    assert_eq!(t.newest_command(), Value::Null);
    t.end_command(other, 1, 0);
    assert_eq!(t.newest_command(), "cargo fmt");
}

#[test]
fn a_status_that_proves_nothing_earns_no_label() {
    let t = Sandbox::watched();
    let shell = std::process::id();
    // It stays to watch the files, so its status is of the last run.
    t.start_command(shell, 1, "npx vitest");
    t.sh("echo mended >a");
    t.end_command(shell, 1, 0);
    // The end of an earlier command.
    t.start_command(shell, 3, "pytest");
    t.end_command(shell, 2, 0);
    t.end_command(shell, 3, 127);
    assert!(!t.kinds().contains(&"tests-passing".into()));
    assert_eq!(t.repo_status()["last_test"]["command"], "npx vitest");
}

#[test]
fn a_purge_reaches_the_text_of_a_command_that_is_still_running() {
    let t = Sandbox::watched();
    let shell = std::process::id();
    t.start_command(shell, 1, "./deploy-with swordfish");
    t.sh("ckptctl purge --text swordfish --yes; echo 2 >a");
    t.end_command(shell, 1, 0);
    assert!(!t.sh("ckptctl list --all --json").contains("swordfish"));
}

#[test]
fn shells_are_told_which_directories_are_watched() {
    let t = Sandbox::watched();
    let roots = || t.read("../ckpt/watched-roots");
    assert_eq!(roots(), t.repo.to_str().unwrap());
    t.sh("ckptctl unwatch");
    assert_eq!(roots(), "");
    t.start_command(std::process::id(), 1, "git clean -fd");
    assert_eq!(t.repo_status()["state"], "unwatched");
}

#[test]
fn a_test_run_that_an_editor_and_its_shell_both_report_counts_once() {
    for editor_is_first in [true, false] {
        let t = Sandbox::watched();
        let shell = std::process::id();
        let from_editor = |command: &str| {
            let request =
                json!({"shell_pid": shell, "number": 99, "command": command, "from_editor": true});
            t.post("commands/start", request).unwrap();
        };
        from_editor("git clean -fd");
        if editor_is_first {
            from_editor("pytest");
        }
        t.start_command(shell, 1, "pytest");
        from_editor("pytest");
        t.end_command(shell, 99, 0);
        t.end_command(shell, 1, 0);
        assert_eq!(t.sql("SELECT run FROM test_runs").len(), 1);
        assert_eq!(t.kinds(), ["tests-passing", "auto"]);
    }
}
