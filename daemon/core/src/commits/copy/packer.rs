//! Makes packs of commits that the store lacks, and stores them.

use std::collections::{BTreeSet, HashSet};

use super::listing;
use crate::cancellation::Cancellation;
use crate::commits::pack_graph::PackGraph;
use crate::commits::scratch::{PackInput, ScratchRepo, range};
use crate::error::{Error, IoContext, Result};
use crate::model::{GitRepoKey, PackBase};
use crate::store::Store;

/// This many tips get a pack each, so that each is freed as soon as no checkpoint names it. The
/// rest share one.
const MAX_SEPARATE_PACKS: usize = 12;
/// With more bases that may be lost, as many tags can have, splitting would make too many packs.
const MAX_BASES_TO_SPLIT_AT: usize = 100;

pub(crate) struct Packer<'a> {
    pub store: &'a Store,
    pub key: GitRepoKey,
    pub git: &'a ScratchRepo,
    /// The commits whose parents a shallow clone lacks.
    pub shallow: &'a [String],
    /// How many more bytes it may store.
    pub room: u64,
    pub cancellation: &'a Cancellation,
}

/// An object that a ref names, and the commit that it leads to. They differ for an annotated tag.
struct Tip {
    id: String,
    commit: Option<String>,
}

impl Packer<'_> {
    /// Stores what `tips` reach and `excluded` do not, leaving out what the store has and what git
    /// lacks. Returns the first tip that does not fit. Those after it are still tried, unless
    /// `is_all_or_nothing`.
    pub fn copy(
        &mut self,
        tips: &[&str],
        excluded: &[&str],
        is_all_or_nothing: bool,
    ) -> Result<Option<String>> {
        let found =
            self.git.look_up(tips.iter().flat_map(|id| [id.to_string(), format!("{id}^{{}}")]))?;
        let mut tips = Vec::new();
        for [object, peeled] in found.as_chunks().0 {
            let commit =
                peeled.as_ref().filter(|peeled| peeled.is_commit).map(|peeled| peeled.id.clone());
            tips.extend(object.as_ref().map(|object| Tip { id: object.id.clone(), commit }));
        }
        let mut excluded: Vec<String> = excluded.iter().map(|id| id.to_string()).collect();
        let (first, rest) = tips.split_at(tips.len().min(MAX_SEPARATE_PACKS));
        let mut too_large = None;
        for group in first.chunks(1).chain([rest]).filter(|group| !group.is_empty()) {
            let mut excluded_or_held = excluded.clone();
            let listing = self.list_new_commits(group, &mut excluded_or_held)?;
            let met_held_commits = excluded_or_held.len() > excluded.len();
            if !self.copy_in_parts(group, &listing)? {
                too_large = too_large.or_else(|| group.first().map(|tip| tip.id.clone()));
                if is_all_or_nothing {
                    break;
                }
            } else if !met_held_commits {
                // Their whole history is dealt with now. That of a held commit may have gaps.
                excluded.extend(group.iter().filter_map(|tip| tip.commit.clone()));
            }
        }
        Ok(too_large)
    }

    /// Those of `ids` that are in an intact pack, or that were purged.
    pub fn held_or_purged<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Result<BTreeSet<String>> {
        let mut holders = self.store.gc_guard().find_commits(self.key, ids)?;
        holders.retain(|_, holder| !holder.data.is_some_and(|data| self.store.is_damaged(data)));
        Ok(holders.into_keys().collect())
    }

    /// A pack leaves out each file that any of its bases has. So where a base may be lost, the
    /// commits that do not descend from it get a pack of their own, and stay whole without it.
    fn copy_in_parts(&mut self, tips: &[Tip], listing: &str) -> Result<bool> {
        // The usual case is one new commit, which must not pay for reading the list of packs.
        if listing.lines().count() < 2 {
            return self.copy_group(tips, listing);
        }
        let mut bases = Vec::from_iter(listing::bases(listing));
        let graph = PackGraph::load(&self.store.gc_guard(), self.key, bases.iter().copied())?;
        bases.retain(|base| !graph.needs([*base], &BTreeSet::new()).missing.is_empty());
        if bases.is_empty() || bases.len() > MAX_BASES_TO_SPLIT_AT {
            return self.copy_group(tips, listing);
        }
        for part in listing::split_by_ancestors(listing, &bases) {
            let as_tip = |id: &str| Tip { id: id.into(), commit: Some(id.into()) };
            if !self.copy_group(&Vec::from_iter(listing::commits(&part).map(as_tip)), &part)? {
                return Ok(false);
            }
        }
        // Only the annotated tags are left.
        self.copy_group(tips, "")
    }

    fn copy_group(&mut self, tips: &[Tip], listing: &str) -> Result<bool> {
        let commits: HashSet<&str> = listing::commits(listing).collect();
        let mut bases = Vec::new();
        let mut add_base = |id: &str, child: &str, is_optional| {
            if !commits.contains(id) {
                bases.push(PackBase { id: id.into(), child: child.into(), is_optional });
            }
        };
        listing::links(listing).for_each(|(parent, commit)| add_base(parent, commit, false));
        let cut_off = self.shallow.iter().filter(|commit| commits.contains(commit.as_str()));
        for hidden in self.git.parents_of(cut_off)? {
            add_base(&hidden.id, &hidden.child, true);
        }
        let mut others: Vec<&Tip> =
            tips.iter().filter(|tip| tip.commit.as_ref() != Some(&tip.id)).collect();
        let known = self.held_or_purged(others.iter().map(|tip| tip.id.as_str()))?;
        others.retain(|tip| !known.contains(&tip.id));
        for tag in &others {
            tag.commit.iter().for_each(|commit| add_base(commit, &tag.id, false));
        }

        let others = others.iter().map(|tip| tip.id.as_str());
        let new_tips =
            tips.iter().filter_map(|tip| tip.commit.as_deref()).filter(|id| commits.contains(id));
        let required = bases.iter().filter(|base| !base.is_optional).map(|base| &base.id);
        let range = range(new_tips.chain(others.clone()), BTreeSet::from_iter(required));
        let contents: Vec<&str> = commits.iter().copied().chain(others).collect();
        if contents.is_empty() {
            Ok(true)
        } else {
            self.store_pack(PackInput::Range(range), &contents, &bases)
        }
    }

    /// Each line has a commit and its parents. It adds the held commits that it meets to `excluded`.
    fn list_new_commits(&self, tips: &[Tip], excluded: &mut Vec<String>) -> Result<String> {
        loop {
            self.cancellation.check()?;
            let input = range(tips.iter().filter_map(|tip| tip.commit.as_ref()), &*excluded);
            let output =
                self.git.run(&["rev-list", "--parents", "--ignore-missing", "--stdin"], &input)?;
            let listing = String::from_utf8(output).map_err(Error::git)?;
            let mut known = self.held_or_purged(listing::commits(&listing))?;
            if known.is_empty() {
                return Ok(listing);
            }
            // Excluding a commit excludes its parents too.
            let links = listing::links(&listing).filter(|(_, commit)| known.contains(*commit));
            let implied: Vec<&str> = links.map(|(parent, _)| parent).collect();
            for parent in implied {
                known.remove(parent);
            }
            excluded.extend(known);
        }
    }

    /// Stores one pack. Returns false if it does not fit.
    pub fn store_pack(
        &mut self,
        input: PackInput,
        commits: &[&str],
        bases: &[PackBase],
    ) -> Result<bool> {
        let base_ids = || bases.iter().map(|base| base.id.as_str());
        let held_bases = self.held_or_purged(base_ids())?;
        let Some(file) = self.git.write_pack(input, self.room, self.cancellation)? else {
            return Ok(false);
        };
        // Taken only now, since sweeps wait for it and git may be slow.
        let batch = self.store.batch();
        if !self.held_or_purged(base_ids())?.is_superset(&held_bases) {
            return Err(Error::git(
                "the parents of new commits were pruned while they were copied",
            ));
        }
        let (data, size) =
            batch.put_stream(file, 0, None)?.cannot("read a file in", self.store.scratch_dir())?;
        batch.flush()?;
        crate::test_hooks::point("pack-stored");
        batch.guard.add_pack(self.key, Some(data), commits, bases)?;
        self.room = self.room.saturating_sub(size);
        Ok(true)
    }
}
