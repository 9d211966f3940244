//! What a change of refs adds to the commits that are to be copied.

use std::collections::BTreeSet;

use crate::commits::refs::RefsState;
use crate::model::RefTarget;

/// So many earlier branches are named to git as held. That spares it a walk through their history.
const MAX_EARLIER_BRANCHES: usize = 50;

/// The tips that have appeared since some earlier state.
#[derive(Clone, Default)]
pub(super) struct NewTips {
    pub own: BTreeSet<String>,
    pub remote: BTreeSet<String>,
    /// Tips of that state, whose history has been dealt with.
    pub earlier: BTreeSet<String>,
    /// Where the remotes' default branches were, if they have moved.
    pub earlier_pushed: BTreeSet<String>,
}

impl NewTips {
    pub fn between(earlier: &RefsState, now: &RefsState) -> Self {
        let object = |target: Option<&RefTarget>| target?.object().map(String::from);
        let mut tips = Self::default();
        for change in now.local.changes_since(&earlier.local) {
            tips.own.extend(object(change.after));
            tips.earlier.extend(object(change.before));
        }
        let changes = now.remote.changes_since(&earlier.remote);
        tips.remote.extend(changes.iter().filter_map(|change| object(change.after)));
        let known: BTreeSet<&str> = earlier.unlisted_commits().collect();
        tips.own.extend(now.unlisted_commits().filter(|id| !known.contains(id)).map(String::from));
        let pushed = now.remote_default_tips();
        let moved = earlier.remote_default_tips().into_iter().filter(|id| !pushed.contains(id));
        tips.earlier_pushed.extend(moved.map(String::from));
        if !tips.is_empty() {
            let branches = earlier.branch_tips().take(MAX_EARLIER_BRANCHES);
            tips.earlier.extend(branches.chain(earlier.head.head.as_deref()).map(String::from));
        }
        tips
    }

    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.remote.is_empty() && self.earlier_pushed.is_empty()
    }

    /// Adds the tips of a later change.
    pub fn merge(&mut self, later: Self) {
        // A tip that is still to be copied must not count as dealt with.
        let is_pending = |id: &String| self.own.contains(id) || self.remote.contains(id);
        let earlier: Vec<String> = later.earlier.into_iter().filter(|id| !is_pending(id)).collect();
        self.earlier.extend(earlier);
        self.earlier_pushed.extend(later.earlier_pushed);
        self.own.extend(later.own);
        self.remote.extend(later.remote);
    }
}
