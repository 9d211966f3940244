//! The commands that have begun in a repo and not ended.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use ckpt_api::is_alive;
use ckpt_core::model::Order;

use super::line::Line;
use crate::repos::{CapturedState, LockedRepo};

/// By the id of their shell's process.
#[derive(Default)]
pub(super) struct OpenCommands(pub HashMap<u32, OpenCommand>);

pub(super) struct OpenCommand {
    pub number: u64,
    pub line: Line,
    pub dir: PathBuf,
    pub began_at: Instant,
    /// The checkpoints after this one are from while it ran.
    pub began_after: Order,
    /// None if the capture may have come after the command's first write.
    pub before: Option<CapturedState>,
}

pub fn is_running_tests(repo: &LockedRepo<'_>) -> bool {
    let open = repo.existing_state::<OpenCommands>();
    open.is_some_and(|open| open.0.values().any(|command| command.line.intent.test.is_some()))
}

/// The last command of a shell, such as `exit`, never ends.
pub fn forget_closed_shells(repo: &mut LockedRepo<'_>) {
    repo.state::<OpenCommands>().0.retain(|&pid, _| is_alive(pid));
}

/// Drops the states that open commands began in, because they may hold a purged path.
pub fn forget_captured_states(repo: &mut LockedRepo<'_>) {
    for command in repo.state::<OpenCommands>().0.values_mut() {
        command.before = None;
    }
}

/// Passes the text of each open command to `edit`, so that a purge reaches it before it is stored.
pub fn edit_text(repo: &mut LockedRepo<'_>, edit: impl FnMut(&mut String)) {
    let commands = repo.state::<OpenCommands>().0.values_mut();
    commands.filter_map(|command| command.line.text.as_mut()).for_each(edit);
}
