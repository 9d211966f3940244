//! Drops the saved commits that hold a path.

use std::collections::{BTreeSet, HashSet};

use bstr::ByteSlice;
use itertools::Itertools;

use crate::cancellation::Cancellation;
use crate::commits::copy::Packer;
use crate::commits::pack_contents::{PackContents, git_repos_in};
use crate::commits::scratch::{PackInput, lines};
use crate::error::Result;
use crate::model::{GitRepoKey, PackBase, RelPath};
use crate::store::{GcGuard, HistoryLock, Pack};

/// So many commits get their subjects looked up.
const MAX_SUBJECTS: usize = 100;

/// The saved commits of a repo that hold some paths.
#[derive(Default)]
pub struct CommitPurge {
    pub commits: Vec<PurgedCommit>,
    /// The paths under which other saved commits have the same content.
    pub other_paths: BTreeSet<RelPath>,
    repos: Vec<RepoPurge>,
}

#[non_exhaustive]
pub struct PurgedCommit {
    /// The directory of its git repo.
    pub dir: RelPath,
    pub id: String,
    pub subject: Option<String>,
}

struct RepoPurge {
    key: GitRepoKey,
    /// The commits, and the annotated tags of those.
    dropped: HashSet<String>,
    /// Their parents that stay.
    parents: Vec<PackBase>,
    /// The packs that have one of them.
    packs: Vec<(Pack, Vec<String>)>,
}

impl CommitPurge {
    /// A commit counts only if the store has its version of the path, and not just a remote.
    pub fn plan(guard: &GcGuard<'_>, history: &HistoryLock<'_>, paths: &[RelPath]) -> Result<Self> {
        let mut purge = Self::default();
        for (dir, key) in
            git_repos_in(guard, &guard.checkpoints_by_refs(history.repo(), 0)?)?.into_keys()
        {
            let inside: Vec<RelPath> =
                paths.iter().filter_map(|path| path_in_repo(path, &dir)).collect();
            if !inside.is_empty()
                && let Some(contents) = PackContents::of_repo(guard, key)?
            {
                purge.add_repo(&dir, key, contents, &inside)?;
            }
        }
        Ok(purge)
    }

    fn add_repo(
        &mut self,
        dir: &RelPath,
        key: GitRepoKey,
        contents: PackContents,
        paths: &[RelPath],
    ) -> Result<()> {
        let all: Vec<&str> = contents.commits().unique().collect();
        let mut dropped = HashSet::new();
        let mut versions = HashSet::new();
        for path in paths {
            let names = all.iter().map(|id| [id.as_bytes(), b":", path.as_bytes()].concat());
            for (id, found) in all.iter().zip(contents.git.look_up(names)?) {
                if let Some(version) = found {
                    dropped.insert(id.to_string());
                    versions.insert(version.id);
                }
            }
        }
        if dropped.is_empty() {
            return Ok(());
        }
        let mut kept =
            contents.objects_of(all.iter().copied().filter(|id| !dropped.contains(*id)))?;
        let copies = versions.iter().filter_map(|id| kept.remove(id));
        self.other_paths.extend(copies.map(|path| dir.join(path.as_bytes())));

        let commits =
            contents.git.commits_among(all.iter().rev().filter(|id| dropped.contains(**id)))?;
        let first: Vec<&str> = commits.iter().take(MAX_SUBJECTS).map(String::as_str).collect();
        let mut subjects = contents.git.subjects(&first)?;
        for id in commits {
            self.commits.push(PurgedCommit { dir: dir.clone(), subject: subjects.remove(&id), id });
        }
        let parents = links(&contents, &dropped, |parent| !dropped.contains(parent))?;
        let mut packs = contents.packs;
        packs.retain(|(_, commits)| commits.iter().any(|id| dropped.contains(id)));
        self.repos.push(RepoPurge { key, dropped, parents, packs });
        Ok(())
    }

    /// Replaces each pack with one of its other commits. The bytes leave the store with the next
    /// sweep and vacuum. `guard` must be the plan's.
    pub fn apply(self, guard: &GcGuard<'_>, cancellation: &Cancellation) -> Result<()> {
        for RepoPurge { key, dropped, parents, packs } in self.repos {
            let old = packs.iter().map(|(pack, _)| pack.id).collect();
            for pack in packs {
                repack_without(guard, pack, &dropped, cancellation)?;
            }
            // Git may still have them, and they must not be copied again.
            guard.add_pack(
                key,
                None,
                &dropped.iter().map(String::as_str).collect_vec(),
                &parents,
            )?;
            crate::test_hooks::point("purge-repacked");
            guard.retire_packs(&old, true)?;
        }
        Ok(())
    }
}

/// The path as the git repo at `dir` knows it. None if it has nothing to do with that repo.
fn path_in_repo(path: &RelPath, dir: &RelPath) -> Option<RelPath> {
    if dir.is_within(path) {
        return Some(RelPath::root());
    }
    // Git is asked line by line, so the directory stands in for a name with a line break.
    let inside = RelPath::new(path.strip(dir)?);
    let names = inside.names().take_while(|name| name.find_byteset(b"\r\n").is_none());
    Some(names.fold(RelPath::root(), |path, name| path.join(name)))
}

/// The links from these commits to those of their parents that `is_wanted` selects.
fn links<'a>(
    contents: &PackContents,
    commits: impl IntoIterator<Item = &'a String>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<PackBase>> {
    let mut links = contents.git.parents_of(commits)?;
    links.retain(|link| is_wanted(&link.id));
    Ok(links)
}

fn repack_without(
    guard: &GcGuard<'_>,
    pack: (Pack, Vec<String>),
    dropped: &HashSet<String>,
    cancellation: &Cancellation,
) -> Result<()> {
    let kept: Vec<String> = pack.1.iter().filter(|id| !dropped.contains(*id)).cloned().collect();
    if kept.is_empty() {
        return Ok(());
    }
    let (key, old_bases) = (pack.0.key, pack.0.bases.clone());
    let contents = PackContents::of(guard, vec![pack])?;
    let kept_set: HashSet<&str> = kept.iter().map(String::as_str).collect();
    let mut bases: Vec<PackBase> =
        old_bases.into_iter().filter(|base| kept_set.contains(base.child.as_str())).collect();
    bases.extend(links(&contents, &kept, |parent| dropped.contains(parent))?);
    let kept: Vec<&str> = kept_set.into_iter().collect();
    let files = contents.objects_of(kept.iter().copied())?;
    let objects = lines(kept.iter().copied().chain(files.keys().map(String::as_str)));
    let mut packer = Packer {
        store: guard,
        key,
        git: &contents.git,
        shallow: &[],
        room: u64::MAX,
        cancellation,
    };
    packer.store_pack(PackInput::Objects(objects), &kept, &bases).map(drop)
}
