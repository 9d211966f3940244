//! Collects what the checkpoints say of one git repo.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use crate::commits::refs::RefsState;
use crate::error::Result;
use crate::model::{Bytes, ObjectId, Record, RefList, RelPath, RepoRefs, SnapshotRefs};
use crate::store::GcGuard;

/// A git repo as one checkpoint saw it.
pub(super) struct Sighting {
    pub record: Record,
    /// The id of `refs`.
    pub id: ObjectId,
    pub refs: RepoRefs,
}

/// An object, and the newest checkpoint that names it.
#[derive(Clone)]
pub(super) struct Seen {
    pub id: String,
    pub sighting: Rc<Sighting>,
}

/// What checkpoints named, and git's refs do not name now.
#[derive(Default)]
pub(super) struct Unnamed {
    /// The refs that no longer exist, with their last values.
    pub refs: BTreeMap<Bytes, Seen>,
    /// The stashes that were seen last come first.
    pub stashes: Vec<Seen>,
    /// The earlier values of HEAD and of refs. Most are still reachable.
    pub commits: Vec<Seen>,
}

/// The sightings of each git repo, in the order of `records`. Damage to one checkpoint must not keep
/// the others from being used, and `check` reports it.
pub(super) fn by_dir(
    guard: &GcGuard<'_>,
    records: &[Record],
) -> Result<BTreeMap<RelPath, Vec<Rc<Sighting>>>> {
    let mut sightings: BTreeMap<RelPath, Vec<Rc<Sighting>>> = BTreeMap::new();
    let mut seen = HashSet::new();
    for record in records {
        let Some(refs) = record.snapshot.refs else { continue };
        for (dir, id) in unless_lost(guard.json::<SnapshotRefs>(refs))?.unwrap_or_default().0 {
            if seen.insert((dir.clone(), id))
                && let Some(refs) = unless_lost(guard.json(id))?
            {
                sightings.entry(dir).or_default().push(Rc::new(Sighting {
                    record: record.clone(),
                    id,
                    refs,
                }));
            }
        }
    }
    Ok(sightings)
}

fn unless_lost<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.is_lost() => Ok(None),
        read => read.map(Some),
    }
}

impl Unnamed {
    pub fn find(
        guard: &GcGuard<'_>,
        newest_first: &[Rc<Sighting>],
        now: &RefsState,
    ) -> Result<Self> {
        let mut unnamed = Self::default();
        let mut lists = HashSet::new();
        let mut commits = HashSet::new();
        // After `git init` with another hash function, the old objects cannot be put back.
        let is_usable = |id: &str| (id.len() == 64) == now.setup.sha256;
        for sighting in newest_first {
            let seen = |id: &str| Seen { id: id.into(), sighting: sighting.clone() };
            let refs = &sighting.refs;
            let mut tips: Vec<String> = Vec::new();
            for &list in refs.local.iter().filter(|list| lists.insert(**list)) {
                for (name, target) in unless_lost(guard.json::<RefList>(list))?.unwrap_or_default()
                {
                    let Some(id) = target.object().filter(|id| is_usable(id)) else { continue };
                    if now.local.get(&name).is_none() && !unnamed.refs.contains_key(&name) {
                        unnamed.refs.insert(name, seen(id));
                    } else if now.local.object(&name) != Some(id)
                        && !name.starts_with(b"refs/notes/")
                    {
                        tips.push(id.into());
                    }
                }
            }
            tips.extend(refs.unlisted_commits().filter(|id| is_usable(id)).map(String::from));
            unnamed.commits.extend(
                tips.into_iter().filter(|id| commits.insert(id.clone())).map(|id| seen(&id)),
            );
        }
        unnamed.stashes = dropped_stashes(newest_first, now);
        unnamed.stashes.retain(|seen| is_usable(&seen.id));
        Ok(unnamed)
    }

    pub fn all(&self) -> impl Iterator<Item = &Seen> {
        self.refs.values().chain(&self.stashes).chain(&self.commits)
    }
}

fn dropped_stashes(newest_first: &[Rc<Sighting>], now: &RefsState) -> Vec<Seen> {
    let mut all = Vec::new();
    for sighting in newest_first {
        all.extend(sighting.refs.stashes.iter().map(|stash| (stash, sighting)));
    }
    // A checkpoint that saw a stash in the list knows its message and its place.
    all.sort_by_key(|(stash, _)| stash.message.is_empty());
    let mut known: HashSet<&str> = now.stashes.iter().map(|stash| stash.commit.as_str()).collect();
    all.retain(|(stash, _)| known.insert(&stash.commit));
    all.into_iter()
        .map(|(stash, sighting)| Seen { id: stash.commit.clone(), sighting: sighting.clone() })
        .collect()
}
