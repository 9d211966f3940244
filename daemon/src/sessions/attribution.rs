//! Connects each new checkpoint with the sessions that are open.

use ckpt_api::Kind;
use ckpt_core::history::{Committed, Label};
use ckpt_core::model::Origin;

use super::state::{Sessions, only_open_call, open_sessions};
use crate::repos::LockedRepo;

/// What changes during one session's tool call is that call's work, whoever saves it.
pub fn attribute(repo: &LockedRepo<'_>, label: Label) -> Label {
    match only_open_call(repo) {
        Some(call) if label.is_unattributed => Label { origin: label.origin, ..call.label.clone() },
        _ => label,
    }
}

/// Adds the to-dos of the label's session, or else those of the session that was active last.
/// An `auto` checkpoint without a session gets none.
pub fn add_todos(repo: &LockedRepo<'_>, mut label: Label) -> Label {
    if label.kind == Kind::Auto && label.session.is_none() {
        return label;
    }
    let newest = open_sessions(repo)
        .filter(|session| label.session.as_ref().is_none_or(|id| session.row.id == *id))
        .filter(|session| !session.row.state.todos.is_empty())
        .max_by_key(|session| session.last_event_at);
    if let Some(session) = newest {
        label.todos = session.row.state.todos.clone();
    }
    label
}

pub fn after_commit(repo: &mut LockedRepo<'_>, committed: &Committed) {
    let record = &committed.record;
    let observed = repo.observed_paths();
    let sessions = repo.state::<Sessions>();
    if let Some(transition) = &committed.transition {
        sessions.last_edit = Some(transition.edits.last);
        // An editor reports no edits, so it is credited with whatever no agent's tool changed.
        if record.session.is_none() && record.details.origin != Origin::Restore {
            for editor in sessions.open.values_mut().filter(|session| session.is_editor) {
                editor.add_changed_files(&transition.changes, &observed);
            }
        }
    }
    if record.kind == Kind::SessionEnd && !committed.duplicate {
        sessions.last_edit = None;
    }
}
