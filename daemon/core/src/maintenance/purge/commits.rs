//! Drops the saved commits that hold a path.

use std::collections::{BTreeSet, HashSet};

use bstr::ByteSlice;
use itertools::Itertools;

use crate::cancellation::Cancellation;
use crate::commits::ancestry::Children;
use crate::commits::copy::Packer;
use crate::commits::pack_contents::{PackContents, git_repos_in};
use crate::commits::scratch::{PackInput, lines};
use crate::error::Result;
use crate::model::{GitRepoKey, PackBase, RelPath};
use crate::store::{GcGuard, HistoryLock, Pack, PackId};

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
    /// From every saved commit to each of its parents.
    links: Vec<PackBase>,
    contents: PackContents,
    /// The packs that are to be made again.
    affected: BTreeSet<PackId>,
}

impl CommitPurge {
    /// A commit counts only if the store has its version of the path, and not just a remote.
    /// No commit may be copied until the plan has been applied.
    pub fn plan(guard: &GcGuard<'_>, history: &HistoryLock<'_>, paths: &[RelPath]) -> Result<Self> {
        let mut purge = Self::default();
        for (dir, key) in
            git_repos_in(guard, &guard.checkpoints_by_refs(history.repo(), i64::MIN)?)?.into_keys()
        {
            let inside: Vec<RelPath> =
                paths.iter().filter_map(|path| path_in_repo(path, &dir)).collect();
            if inside.is_empty() {
                continue;
            }

            if let Some(contents) = PackContents::of_repo(guard, key)? {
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
        let links = contents.git.parents_of(&all)?;
        let affected = affected_packs(&contents, &dropped, &links);
        self.repos.push(RepoPurge { key, dropped, links, contents, affected });
        Ok(())
    }

    /// Replaces each pack with one of its other commits. The bytes leave the store with the next
    /// sweep and vacuum. `guard` must be the plan's.
    pub fn apply(self, guard: &GcGuard<'_>, cancellation: &Cancellation) -> Result<()> {
        for repo in &self.repos {
            let RepoPurge { key, dropped, links, contents, affected } = repo;
            for (pack, commits) in
                contents.packs.iter().filter(|(pack, _)| affected.contains(&pack.id))
            {
                repo.repack(guard, pack, commits, cancellation)?;
            }
            let leaves_dropped =
                |link: &&PackBase| dropped.contains(&link.child) && !dropped.contains(&link.id);
            let parents = links.iter().filter(leaves_dropped).cloned().collect_vec();
            // Git may still have them, and they must not be copied again.
            guard.add_pack(
                *key,
                None,
                &dropped.iter().map(String::as_str).collect_vec(),
                &parents,
            )?;
            crate::test_hooks::point("purge-repacked");
            guard.retire_packs(affected, true)?;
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

/// The packs with a dropped commit, and those in which only some commits descend from one. A pack
/// leaves out the files that any of its parents has, and its other commits may need those.
fn affected_packs(
    contents: &PackContents,
    dropped: &HashSet<String>,
    links: &[PackBase],
) -> BTreeSet<PackId> {
    let children = Children::new(links.iter().map(|link| (link.id.as_str(), link.child.as_str())));
    let descendants = children.descendants(dropped.iter().map(String::as_str));
    let is_affected = |commits: &[String]| {
        commits.iter().any(|id| dropped.contains(id))
            || !commits.iter().map(|id| descendants.contains(id.as_str())).all_equal()
    };
    contents
        .packs
        .iter()
        .filter(|(_, commits)| is_affected(commits))
        .map(|(pack, _)| pack.id)
        .collect()
}

impl RepoPurge {
    /// Stores a pack's remaining commits with all their files, so that they rely on no dropped one.
    fn repack(
        &self,
        guard: &GcGuard<'_>,
        pack: &Pack,
        commits: &[String],
        cancellation: &Cancellation,
    ) -> Result<()> {
        let kept: HashSet<&str> =
            commits.iter().filter(|id| !self.dropped.contains(*id)).map(String::as_str).collect();
        if kept.is_empty() {
            return Ok(());
        }
        let to_dropped = self.links.iter().filter(|link| self.dropped.contains(&link.id));
        let bases = pack
            .bases
            .iter()
            .chain(to_dropped)
            .filter(|base| kept.contains(base.child.as_str()))
            .cloned()
            .collect_vec();
        let kept = Vec::from_iter(kept);
        let files = self.contents.objects_of(kept.iter().copied())?;
        let objects = lines(kept.iter().copied().chain(files.keys().map(String::as_str)));
        let git = &self.contents.git;
        let mut packer =
            Packer { store: guard, key: self.key, git, shallow: &[], room: u64::MAX, cancellation };
        packer.store_pack(PackInput::Objects(objects), &kept, &bases).map(drop)
    }
}
