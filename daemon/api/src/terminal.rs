//! The commands that a person runs in a shell.

use std::collections::BTreeMap;

use crate::{Checkpoint, Place};

wire! {
    #[derive(Default)]
    #[serde(default)]
    pub struct CommandStart {
        /// The shell's directory.
        #[serde(flatten)]
        pub place: Place,
        pub shell_pid: u32,
        /// Grows with each command of this shell.
        pub number: u64,
        /// As it was typed. If it starts with a space, it is not stored.
        pub command: String,
        /// The same with aliases expanded, if that differs.
        pub expanded: Option<String>,
        /// The shell does not know the line, and `command` is the one before it. bash does not
        /// tell a repeated line from one that it keeps out of its history.
        pub is_guess: bool,
        /// An editor has seen the command begin in its terminal. Only tests are recorded then, and
        /// only if the shell does not report its commands itself.
        pub from_editor: bool,
        /// The shell's variables that give options to test runners, such as `MAKEFLAGS`.
        pub env: BTreeMap<String, String>,
        /// When the line was entered, in milliseconds since 1970.
        pub entered_ms: Option<i64>,
        /// When the shell stops waiting for a `pre-*` checkpoint.
        pub deadline_ms: Option<i64>,
        /// The end of the command before, in case this request overtakes that one.
        pub previous: Option<CommandEnd>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct CommandEnd {
        pub shell_pid: u32,
        pub number: u64,
        pub exit_code: Option<i32>,
        /// For a line that was a guess: the simple commands that ran, one on each line.
        pub traced: Option<String>,
    }

    #[derive(Default)]
    pub struct CommandReply {
        /// Null if the command concerns no watched repo.
        pub checkpoint: Option<Checkpoint>,
    }
}
