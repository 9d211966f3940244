//! The two jobs: copying the commits that are new, and copying all that is missing.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::packer::Packer;
use super::source::{Coverage, Source};
use crate::cancellation::Cancellation;
use crate::commits::pack_graph::{Needs, PackGraph};
use crate::commits::refs::RefsState;
use crate::commits::scratch::ScratchRepo;
use crate::error::Result;
use crate::model::RefTarget;
use crate::store::Store;

/// So many earlier branches are named to git as held. That spares it a walk through their history.
const MAX_EARLIER_BRANCHES: usize = 50;

/// The tips that have appeared since some earlier state.
#[derive(Clone, Default)]
pub(super) struct NewTips {
    pub own: BTreeSet<String>,
    pub remote: BTreeSet<String>,
    /// Tips of that state, whose history has been dealt with.
    pub earlier: BTreeSet<String>,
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
        if !tips.is_empty() {
            let branches = earlier.branch_tips().take(MAX_EARLIER_BRANCHES);
            tips.earlier.extend(branches.chain(earlier.head.head.as_deref()).map(String::from));
        }
        tips
    }

    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.remote.is_empty()
    }

    /// Adds the tips of a later change.
    pub fn merge(&mut self, later: Self) {
        // A tip that is still to be copied must not count as dealt with.
        let is_pending = |id: &String| self.own.contains(id) || self.remote.contains(id);
        let earlier: Vec<String> = later.earlier.into_iter().filter(|id| !is_pending(id)).collect();
        self.earlier.extend(earlier);
        self.own.extend(later.own);
        self.remote.extend(later.remote);
    }
}

pub(super) struct Copier<'a> {
    pub store: &'a Store,
    pub source: &'a Source,
    pub cancellation: &'a Cancellation,
}

impl Copier<'_> {
    /// Returns whether the repo is still held as `coverage` says.
    pub fn copy_new(&self, tips: &NewTips, coverage: Option<Coverage>) -> Result<bool> {
        let room_for_all =
            self.source.room_for_whole_history().filter(|_| coverage == Some(Coverage::Whole));
        let mut wanted: BTreeSet<String> = tips.own.clone();
        let mut excluded: Vec<&str> = tips.earlier.iter().map(String::as_str).collect();
        match room_for_all {
            Some(_) => wanted.extend(tips.remote.iter().cloned()),
            None => excluded.extend(self.source.state.remote_default_tips()),
        }
        let held = self
            .store
            .gc_guard()
            .find_commits(self.source.state.key, wanted.iter().map(String::as_str))?;
        wanted.retain(|id| {
            held.get(id)
                .is_none_or(|holder| holder.data.is_some_and(|data| self.store.is_damaged(data)))
        });
        let mut room = room_for_all.unwrap_or(self.source.limits.max_git_size);
        let fits = self.copy(&wanted, &excluded, &mut room)?;
        Ok(match coverage {
            None => false,
            Some(Coverage::Whole) => {
                fits && room_for_all.is_some() && self.are_all_held(&excluded)?
            }
            Some(_) => fits,
        })
    }

    /// Copies what the refs and `other_tips` reach, as far as the limits allow. Also returns
    /// whether they reach commits that were purged.
    pub fn copy_missing(&self, other_tips: &BTreeSet<String>) -> Result<(Coverage, bool)> {
        let state = &self.source.state;
        let others = || other_tips.iter().map(String::as_str);
        let all: Vec<&str> = state.all_tips().chain(others()).collect();
        let own: Vec<&str> = state.own_tips().chain(others()).collect();
        let pushed = state.remote_default_tips();
        let room_for_all = self.source.room_for_whole_history().unwrap_or(0);
        let coverage = if self.copy_history(&all, &[], room_for_all)? {
            Coverage::Whole
        } else if !pushed.is_empty()
            && self.copy_history(&own, &pushed, self.source.limits.max_git_size)?
        {
            Coverage::Unpushed
        } else {
            Coverage::SinceWatching
        };
        Ok((coverage, !self.needs(&state.own_tips().collect_vec())?.purged.is_empty()))
    }

    /// Copies all that `tips` need and `excluded` do not reach. Returns false if it does not fit.
    fn copy_history(&self, tips: &[&str], excluded: &[&str], mut room: u64) -> Result<bool> {
        let mut tried = BTreeSet::new();
        // A new pack can end at an older one whose own parents are missing, so this repeats.
        loop {
            let missing = self.copyable(self.needs(tips)?);
            if missing.is_empty() || missing == tried {
                return Ok(true);
            }
            if !self.copy(&missing, excluded, &mut room)? {
                return Ok(false);
            }
            tried = missing;
        }
    }

    fn needs(&self, tips: &[&str]) -> Result<Needs> {
        let tips = || tips.iter().copied();
        let graph = PackGraph::load(&self.store.gc_guard(), self.source.state.key, tips())?;
        Ok(graph.needs(tips(), &BTreeSet::new()))
    }

    /// What is missing and was not purged. That includes what a shallow clone has fetched since.
    fn copyable(&self, needs: Needs) -> BTreeSet<String> {
        let shallow = &self.source.state.setup.shallow;
        let open = needs.open_bases.into_iter().filter(|base| !shallow.contains(&base.child));
        let missing = needs.missing.into_iter().chain(open.map(|base| base.id));
        missing.filter(|id| !needs.purged.contains(id)).collect()
    }

    fn are_all_held(&self, ids: &[&str]) -> Result<bool> {
        let held =
            self.store.gc_guard().find_commits(self.source.state.key, ids.iter().copied())?;
        Ok(ids.iter().all(|id| held.contains_key(*id)))
    }

    /// Takes what it stores from `room`. Returns false if the commits do not fit.
    fn copy(&self, tips: &BTreeSet<String>, excluded: &[&str], room: &mut u64) -> Result<bool> {
        if tips.is_empty() || *room == 0 {
            return Ok(tips.is_empty());
        }
        let Source { objects, state, .. } = self.source;
        // The first pack holds the shared history, and lives as long as any of it is needed.
        let first = state
            .long_lived_tips()
            .into_iter()
            .chain(state.unlisted_commits())
            .chain(state.branch_tips());
        let ordered = first.filter(|id| tips.contains(*id)).chain(tips.iter().map(String::as_str));
        let git = &ScratchRepo::new(self.store, &state.setup, std::slice::from_ref(objects))?;
        let (store, cancellation) = (self.store, self.cancellation);
        let shallow = &state.setup.shallow;
        let mut packer = Packer { store, key: state.key, git, shallow, room: *room, cancellation };
        let fits = packer.copy(&ordered.unique().collect_vec(), excluded)?;
        *room = packer.room;
        Ok(fits)
    }
}
