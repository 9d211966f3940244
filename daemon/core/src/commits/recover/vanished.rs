//! Notices branches that were deleted with commits that were never pushed or merged.

use std::collections::{BTreeMap, HashSet};

use bstr::ByteSlice;

use super::sightings::{self, Unnamed};
use crate::commits::refs::{RefsReader, RefsState};
use crate::commits::scratch::{ScratchRepo, range};
use crate::error::Result;
use crate::git::GitDirs;
use crate::model::{BRANCH_PREFIX, GitRepoKey, ObjectId, Record, RefList, RelPath, RepoId};
use crate::store::GcGuard;

#[derive(Clone)]
#[non_exhaustive]
pub struct VanishedBranch {
    pub name: String,
    /// The newest checkpoint that has it.
    pub last_seen: Record,
    commit: String,
    key: GitRepoKey,
}

/// Remembers what it has found, so that asking again costs little. Keep one for each repo.
#[derive(Default)]
pub struct VanishedBranches {
    reader: Option<RefsReader>,
    /// The checkpoints before this position have been looked at.
    position: i64,
    /// The branches that are gone and were not pushed, by name.
    deleted: BTreeMap<String, VanishedBranch>,
    /// Those of them whose commits no ref reaches.
    unreachable: Vec<VanishedBranch>,
}

impl VanishedBranches {
    pub fn find(
        &mut self,
        guard: &GcGuard<'_>,
        repo: &RepoId,
        git: &GitDirs,
    ) -> Result<Vec<VanishedBranch>> {
        for branch in &self.unreachable.clone() {
            if guard.checkpoint(&branch.last_seen.id)?.is_none() {
                *self = Self::default();
            }
        }
        // It is put back only on success, so that a failure makes the next call do it all again.
        let mut reader = self
            .reader
            .take()
            .filter(|reader| reader.git == *git)
            .unwrap_or_else(|| RefsReader::new(git.clone()));
        if reader.update(false, &|_| {})? {
            self.add_deleted(guard, repo, &reader.state)?;
            self.unreachable = unreachable(guard, git, &reader.state, self.deleted.values())?;
        }
        self.reader = Some(reader);
        let mut found = Vec::new();
        for branch in &self.unreachable {
            let holder =
                guard.find_commits(branch.key, [branch.commit.as_str()])?.into_values().next();
            if holder.is_none_or(|holder| holder.data.is_some())
                && guard.checkpoint(&branch.last_seen.id)?.is_some()
            {
                found.push(branch.clone());
            }
        }
        Ok(found)
    }

    fn add_deleted(&mut self, guard: &GcGuard<'_>, repo: &RepoId, now: &RefsState) -> Result<()> {
        let records = guard.checkpoints_by_refs(repo, self.position)?;
        let sightings =
            sightings::by_dir(guard, &records)?.remove(&RelPath::root()).unwrap_or_default();
        for (name, seen) in Unnamed::find(guard, &sightings, now)?.refs {
            let Some(name) = name.to_str_lossy().strip_prefix(BRANCH_PREFIX).map(String::from)
            else {
                continue;
            };
            self.deleted.remove(&name);
            let next = sightings.iter().take_while(|later| later.id != seen.sighting.id).last();
            let was_pushed = has_tip(guard, &seen.sighting.refs.remote, &seen.id)?;
            let was_renamed = has_tip(guard, next.map_or(&[], |next| &next.refs.local), &seen.id)?;
            if !was_pushed && !was_renamed {
                let (last_seen, key) = (seen.sighting.record.clone(), seen.sighting.refs.key);
                self.deleted
                    .insert(name.clone(), VanishedBranch { name, last_seen, commit: seen.id, key });
            }
        }
        self.deleted.retain(|name, _| now.branch_tip(name).is_none());
        // The newest is looked at again next time, since it names the branches that exist now.
        self.position = records.first().map_or(self.position, |newest| newest.order.position);
        Ok(())
    }
}

fn has_tip(guard: &GcGuard<'_>, lists: &[ObjectId], commit: &str) -> Result<bool> {
    for &list in lists {
        if guard.json::<RefList>(list)?.iter().any(|(_, target)| target.object() == Some(commit)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unreachable<'a>(
    guard: &GcGuard<'_>,
    git: &GitDirs,
    now: &RefsState,
    branches: impl Iterator<Item = &'a VanishedBranch>,
) -> Result<Vec<VanishedBranch>> {
    let mut branches: Vec<VanishedBranch> = branches.cloned().collect();
    if branches.is_empty() {
        return Ok(branches);
    }
    let scratch = ScratchRepo::new(guard, &now.setup, &[git.common.join("objects")])?;
    let present = scratch.present(branches.iter().map(|branch| branch.commit.as_str()))?;
    let listing = scratch
        .run(&["rev-list", "--ignore-missing", "--stdin"], &range(&present, now.all_tips()))?;
    let unreached: HashSet<&[u8]> = listing.lines().collect();
    branches.retain(|branch| {
        !present.contains(&branch.commit) || unreached.contains(branch.commit.as_bytes())
    });
    Ok(branches)
}
