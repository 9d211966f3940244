//! A person's shell, whose commands stay open across everything else.

use serde_json::json;

use super::Model;

const COMMANDS: [&str; 4] = ["git clean -fd", "pytest", "make", " rm -r private"];

#[derive(Default)]
pub struct Terminal {
    number: u64,
    is_running: bool,
}

impl Model {
    /// Starts a command or ends it. Edits in between count as its work.
    pub fn use_a_shell(&mut self) {
        let shell_pid = std::process::id();
        self.terminal.is_running ^= true;
        if !self.terminal.is_running {
            let exit_code = self.random.i32(0..2);
            let end = json!({"shell_pid": shell_pid, "number": self.terminal.number, "exit_code": exit_code});
            let (status, reply) = self.t.http("POST /v1/commands/end", &end.to_string());
            return assert_eq!(status, 200, "{reply}");
        }
        self.terminal.number += 1;
        let command = COMMANDS[self.random.usize(..COMMANDS.len())];
        let start =
            json!({"shell_pid": shell_pid, "number": self.terminal.number, "command": command});
        let before = self.t.post("commands/start", start).unwrap()["checkpoint"].take();
        assert!(!before.to_string().contains("private"), "{before}");
        if before["kind"] == "pre-refactor" {
            let held = self.held_by(before["id"].as_str().unwrap());
            assert_eq!(held, Some(self.cold_scan()), "the files before {command}");
        }
    }
}
