//! The two jobs: copying the commits that are new, and copying all that is missing.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::new_tips::NewTips;
use super::packer::Packer;
use super::source::{Coverage, Source};
use crate::cancellation::Cancellation;
use crate::commits::pack_graph::{Needs, PackGraph};
use crate::commits::scratch::{ScratchRepo, range};
use crate::error::Result;
use crate::store::Store;

pub(super) struct Copier<'a> {
    pub store: &'a Store,
    pub source: &'a Source,
    pub cancellation: &'a Cancellation,
}

/// What a copy of new commits has left undone.
#[derive(Default)]
pub(super) struct Leftover {
    /// A commit that is over the size limit.
    pub too_large: Option<String>,
    /// The repo may no longer be held as its [`Coverage`] says.
    pub needs_full_copy: bool,
}

/// How much one job may still store, and the first commit that did not fit.
struct Room {
    bytes: u64,
    /// Once one commit does not fit, there is no point in trying others.
    is_all_or_nothing: bool,
    too_large: Option<String>,
}

impl Room {
    fn new(bytes: u64, is_all_or_nothing: bool) -> Self {
        Self { bytes, is_all_or_nothing, too_large: None }
    }
}

impl Copier<'_> {
    /// The unpushed commits come first and have a limit of their own, so that no large fetch can
    /// keep them from being saved.
    pub fn copy_new(&self, tips: &NewTips, coverage: Option<Coverage>) -> Result<Leftover> {
        let state = &self.source.state;
        let pushed = state.remote_default_tips();
        let earlier: Vec<&str> = tips.earlier.iter().map(String::as_str).collect();
        let mut room = Room::new(self.source.limits.max_git_size, false);
        self.copy(&self.not_held(&tips.own)?, &[&earlier[..], &pushed].concat(), &mut room)?;

        let mut is_covered = coverage.is_some() && room.too_large.is_none();
        if coverage == Some(Coverage::Whole) {
            let mut room = Room::new(self.source.room_for_whole_history().unwrap_or(0), true);
            self.copy(&self.not_held(&(&tips.own | &tips.remote))?, &earlier, &mut room)?;
            is_covered &= room.too_large.is_none() && self.not_held(&tips.earlier)?.is_empty();
        } else if self.remote_has_lost(&tips.earlier_pushed)? {
            // Those commits count as unpushed now, and git may be about to drop them.
            let own = state.own_tips().chain(earlier.iter().copied()).collect_vec();
            self.copy_history(&own, &pushed, &mut room)?;
        }
        Ok(Leftover { too_large: room.too_large, needs_full_copy: !is_covered })
    }

    /// Copies what the refs and `other_tips` reach, as far as the limits allow.
    pub fn copy_missing(&self, other_tips: &BTreeSet<String>) -> Result<Coverage> {
        let state = &self.source.state;
        let others = || other_tips.iter().map(String::as_str);
        let mut room = Room::new(self.source.room_for_whole_history().unwrap_or(0), true);
        self.copy_history(&state.all_tips().chain(others()).collect_vec(), &[], &mut room)?;
        if room.too_large.is_none() {
            return Ok(Coverage::Whole);
        }
        let pushed = state.remote_default_tips();
        if pushed.is_empty() {
            return Ok(Coverage::SinceWatching);
        }
        let mut room = Room::new(self.source.limits.max_git_size, false);
        self.copy_history(&state.own_tips().chain(others()).collect_vec(), &pushed, &mut room)?;
        Ok(if room.too_large.is_none() { Coverage::Unpushed } else { Coverage::SinceWatching })
    }

    /// Whether the refs reach commits that were purged.
    pub fn reaches_purged(&self) -> Result<bool> {
        Ok(!self.needs(&self.source.state.own_tips().collect_vec())?.purged.is_empty())
    }

    /// Copies all that `tips` need and `excluded` do not reach.
    fn copy_history(&self, tips: &[&str], excluded: &[&str], room: &mut Room) -> Result<()> {
        let mut tried = BTreeSet::new();
        // A new pack can end at an older one whose own parents are missing, so this repeats until
        // all that is still missing is excluded, or is not in git either.
        while room.too_large.is_none() {
            let missing = self.copyable(self.needs(tips)?);
            if missing == tried {
                break;
            }
            self.copy(&missing, excluded, room)?;
            tried = missing;
        }
        Ok(())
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

    /// Those of `ids` that are in no intact pack, and were not purged.
    fn not_held(&self, ids: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let key = self.source.state.key;
        let mut holders =
            self.store.gc_guard().find_commits(key, ids.iter().map(String::as_str))?;
        holders.retain(|_, holder| !holder.data.is_some_and(|data| self.store.is_damaged(data)));
        Ok(ids.iter().filter(|id| !holders.contains_key(*id)).cloned().collect())
    }

    /// Whether no remote's default branch reaches one of these commits any more.
    fn remote_has_lost(&self, commits: &BTreeSet<String>) -> Result<bool> {
        if commits.is_empty() {
            return Ok(false);
        }
        let input = range(commits, self.source.state.remote_default_tips());
        let list = ["rev-list", "--max-count=1", "--ignore-missing", "--stdin"];
        Ok(!self.scratch_repo()?.run(&list, &input)?.is_empty())
    }

    fn scratch_repo(&self) -> Result<ScratchRepo> {
        ScratchRepo::new(
            self.store,
            &self.source.state.setup,
            std::slice::from_ref(&self.source.objects),
        )
    }

    fn copy(&self, tips: &BTreeSet<String>, excluded: &[&str], room: &mut Room) -> Result<()> {
        if tips.is_empty() || room.bytes == 0 {
            room.too_large = room.too_large.take().or(tips.first().cloned());
            return Ok(());
        }
        let state = &self.source.state;
        // The first pack holds the shared history, and lives as long as any of it is needed.
        let first = state
            .long_lived_tips()
            .into_iter()
            .chain(state.unlisted_commits())
            .chain(state.branch_tips());
        let ordered = first.filter(|id| tips.contains(*id)).chain(tips.iter().map(String::as_str));
        let mut packer = Packer {
            store: self.store,
            key: state.key,
            git: &self.scratch_repo()?,
            shallow: &state.setup.shallow,
            room: room.bytes,
            cancellation: self.cancellation,
        };
        let too_large =
            packer.copy(&ordered.unique().collect_vec(), excluded, room.is_all_or_nothing)?;
        room.too_large = room.too_large.take().or(too_large);
        room.bytes = packer.room;
        Ok(())
    }
}
