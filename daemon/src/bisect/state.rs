//! The bisects that are under way in a repo.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ckpt_api::Kind;
use ckpt_core::history::Label;
use ckpt_core::model::{Order, Origin, Record};
use ckpt_core::restore::scratch::Scratch;
use parking_lot::Mutex;

use crate::repos::reservations::{Reservation, reserve, work_tree_holder};
use crate::repos::{LockedRepo, Repo};
use crate::sessions;

#[derive(Clone)]
pub struct Bisect {
    pub reservation: Arc<Reservation>,
    pub location: Location,
    /// Whether an agent's tool call was open at any of its checkpoints.
    pub saw_tool_call: bool,
    /// How the work tree differed from the states that were asked for.
    pub warnings: BTreeSet<String>,
}

/// Where a bisect checks its states out.
#[derive(Clone)]
pub enum Location {
    Scratch(Scratch),
    /// `start` is the checkpoint that the work tree goes back to.
    WorkTree {
        start: Box<Record>,
    },
}

/// A repo's bisects, by the id of the client's process.
pub fn bisects(repo: &Repo) -> Arc<Mutex<HashMap<u32, Bisect>>> {
    repo.shared_state()
}

pub fn find(repo: &Repo, pid: u32) -> Option<Bisect> {
    bisects(repo).lock().get(&pid).cloned()
}

/// Records a bisect, and reserves the history from `from` on for it.
pub fn register(repo: &Repo, pid: u32, from: Order, location: Location) {
    let has_work_tree = matches!(location, Location::WorkTree { .. });
    let reservation = reserve(repo, Reservation { pid, from, has_work_tree });
    let bisect = Bisect { reservation, location, saw_tool_call: false, warnings: BTreeSet::new() };
    bisects(repo).lock().insert(pid, bisect);
}

/// Marks the checkpoints that are made while a bisect has an older state in the work tree.
pub fn relabel(repo: &LockedRepo<'_>, label: Label) -> Label {
    if work_tree_holder(repo.repo).is_none() {
        return label;
    }
    if sessions::has_open_tool_call(repo) {
        for bisect in bisects(repo.repo).lock().values_mut() {
            bisect.saw_tool_call = true;
        }
    }
    let session = if is_step_kind(label.kind) { None } else { label.session };
    Label { origin: Origin::Bisect, session, ..label }
}

/// The kinds that a bisect's own checkouts make. Somebody asked for the others, so those stay.
pub fn is_step_kind(kind: Kind) -> bool {
    matches!(kind, Kind::Auto | Kind::PreRestoreSafety)
}
