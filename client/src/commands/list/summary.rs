//! Says in one line what led to a checkpoint, and what it changed.

use std::collections::HashSet;

use ckpt_api::Checkpoint;
use ckpt_api::text::escape;
use unicode_width::UnicodeWidthStr;

use crate::ui::checkpoint::{git_summary, what_changed};
use crate::ui::{changes, first_line, table};

const MIN_CHANGES_WIDTH: usize = 10;

/// A checkpoint's warnings, description and tags, followed by what changed.
pub fn of_checkpoint(checkpoint: &Checkpoint, room: usize) -> String {
    let mut remarks = Vec::new();
    match &checkpoint.test {
        Some(test) if !test.passed => remarks.push("[tests failed]".into()),
        Some(test) if test.partial => remarks.push("[partial]".into()),
        _ => {}
    }
    match checkpoint.unstable.as_slice() {
        [] => {}
        [only] => remarks.push(format!("[unstable: {only}]")),
        [first, rest @ ..] => remarks.push(format!("[unstable: {first} and {} more]", rest.len())),
    }
    // What git did says more than the agent's command that did it.
    let Checkpoint { description, prompt, command, git_action, .. } = checkpoint;
    match description.as_deref().map(first_line) {
        Some(_) if git_action.is_some() && [command, git_action].contains(&description) => {}
        Some(line) if description == command => remarks.push(format!("$ {line}")),
        // The turn's heading has the prompt.
        Some(_) if description == prompt && checkpoint.session.is_some() => {}
        message => remarks.extend(message),
    }
    remarks.extend(git_summary(checkpoint));
    remarks.extend(checkpoint.tags.iter().map(|tag| format!("#{}", escape(tag))));
    let remarks = remarks.join(" ");
    if remarks.is_empty() {
        what_changed(checkpoint, room)
    } else if checkpoint.changes.is_empty() {
        table::cut(&remarks, room)
    } else {
        // A commit's subject matters more than the names of its files, and a command line less.
        let least = match (git_action, command) {
            (Some(_), _) => 0,
            (None, Some(_)) => room * 2 / 3,
            (None, None) => room / 2,
        };
        let rest = least.max(room.saturating_sub(remarks.width() + 2));
        if git_action.is_some() && rest < MIN_CHANGES_WIDTH {
            return table::cut(&remarks, room);
        }
        let changed = what_changed(checkpoint, rest);
        format!("{}: {changed}", table::cut(&remarks, room.saturating_sub(changed.width() + 2)))
    }
}

pub fn of_run(run: &[Checkpoint], room: usize) -> String {
    let mut seen = HashSet::new();
    let mut changed: Vec<_> = run.iter().flat_map(|step| step.changes.clone()).collect();
    changed.retain(|change| !change.directory && seen.insert(change.path.path.clone()));
    changes::summary(&changed, changed.len() as u64, room)
}
