//! Joins checkpoints into steps, for whoever shows a history.

use crate::{Checkpoint, Kind};

/// Joins the checkpoints that hold one command's writes. `checkpoints` are newest first.
pub fn join_steps(checkpoints: impl IntoIterator<Item = Checkpoint>) -> Vec<Checkpoint> {
    let mut steps: Vec<Checkpoint> = Vec::new();
    for checkpoint in checkpoints {
        match steps.last_mut() {
            Some(newer) if continues(newer, &checkpoint) => absorb(newer, checkpoint),
            _ => steps.push(checkpoint),
        }
    }
    steps
}

/// Whether `newer` holds the rest of a command's writes, of which `older` has the start.
pub fn continues(newer: &Checkpoint, older: &Checkpoint) -> bool {
    let is_plain = older.kind == Kind::Auto && !older.pinned && older.test.is_none();
    newer.continues_step && newer.parent.as_ref() == Some(&older.id) && is_plain
}

/// Makes `newer` describe the changes of both.
pub fn absorb(newer: &mut Checkpoint, older: Checkpoint) {
    newer.files_changed += older.files_changed;
    for change in older.changes {
        if newer.changes.iter().all(|known| known.path != change.path) {
            newer.changes.push(change);
        } else if !change.directory {
            newer.files_changed = newer.files_changed.saturating_sub(1);
        }
    }
    newer.parent = older.parent;
    newer.continues_step = older.continues_step;
}
