//! Looks inside the saved packs of one git repo.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, Read};

use bstr::ByteSlice;

use super::scratch::{ScratchRepo, lines};
use crate::error::{Error, Result};
use crate::model::{GitRepoKey, GitSetup, Record, RelPath, RepoRefs, SnapshotRefs};
use crate::store::{GcGuard, Pack};

/// The packs, in a scratch repo that has no other objects.
pub struct PackContents {
    pub(crate) git: ScratchRepo,
    /// Each pack, with its commits and annotated tags.
    pub(crate) packs: Vec<(Pack, Vec<String>)>,
}

/// Where a text is.
#[derive(Default)]
#[non_exhaustive]
pub struct TextMatches {
    /// The files that hold it, and those whose names do.
    pub paths: BTreeSet<RelPath>,
    /// The commits and tags that have it in their messages.
    pub messages: Vec<String>,
}

/// Each git repo that these checkpoints have refs of, with its directory and the first that has it.
pub fn git_repos_in<'r>(
    guard: &GcGuard<'_>,
    records: &'r [Record],
) -> Result<BTreeMap<(RelPath, GitRepoKey), &'r Record>> {
    let mut repos = BTreeMap::new();
    let mut seen = HashSet::new();
    for record in records {
        let Some(id) = record.snapshot.refs.filter(|id| seen.insert(*id)) else { continue };
        for (dir, refs) in guard.json::<SnapshotRefs>(id)?.0 {
            if seen.insert(refs) {
                repos.entry((dir, guard.json::<RepoRefs>(refs)?.key)).or_insert(record);
            }
        }
    }
    Ok(repos)
}

impl PackContents {
    /// None if nothing of that repo is saved.
    pub fn of_repo(guard: &GcGuard<'_>, key: GitRepoKey) -> Result<Option<Self>> {
        let mut packs = Vec::new();
        for pack in guard.packs_to_read(key)?.into_iter().filter(|pack| pack.data.is_some()) {
            let commits = guard.commits_in(pack.id)?;
            packs.push((pack, commits));
        }
        if packs.is_empty() {
            return Ok(None);
        }
        let sha256 = packs.iter().flat_map(|(_, commits)| commits).any(|id| id.len() == 64);
        let git = ScratchRepo::new(guard, &GitSetup { sha256, ..GitSetup::default() }, &[])?;
        git.import(guard, &Vec::from_iter(packs.iter().filter_map(|(pack, _)| pack.data)))?;
        Ok(Some(Self { git, packs }))
    }

    pub(crate) fn commits(&self) -> impl Iterator<Item = &str> {
        self.packs.iter().flat_map(|(_, commits)| commits).map(String::as_str)
    }

    /// The trees and blobs of these commits that are in the packs, each with one of its paths.
    pub(crate) fn objects_of<'a>(
        &self,
        commits: impl IntoIterator<Item = &'a str>,
    ) -> Result<HashMap<String, RelPath>> {
        // By their trees, since git would stop at a parent that is not in the packs.
        let trees = self.git.look_up(commits.into_iter().map(|id| format!("{id}^{{tree}}")))?;
        let input = lines(trees.iter().flatten().map(|tree| &tree.id));
        if input.is_empty() {
            return Ok(HashMap::new());
        }
        let listing =
            self.git.run(&["rev-list", "--objects", "--missing=allow-any", "--stdin"], &input)?;
        let entry = |line: &[u8]| {
            let (id, path) = line.split_once_str(" ").unwrap_or((line, b""));
            (id.to_str_lossy().into_owned(), RelPath::new(path))
        };
        Ok(listing.lines().map(entry).collect())
    }

    /// `holds_it` gets pieces of each object, which overlap by `longest` bytes.
    pub fn search(&self, longest: usize, holds_it: &dyn Fn(&[u8]) -> bool) -> Result<TextMatches> {
        let args = ["cat-file", "--batch-all-objects", "--unordered", "--batch"];
        let mut found = self.git.run_streaming(&args, b"", |output| {
            search_objects(output, longest, holds_it).map_err(Error::git)
        })?;
        let mut matches = TextMatches::default();
        if found.is_empty() {
            return Ok(matches);
        }
        for (id, path) in self.objects_of(self.commits())? {
            if found.remove(&id).is_some_and(|kind| kind == "blob") || holds_it(path.name()) {
                matches.paths.insert(path);
            }
        }
        matches
            .messages
            .extend(found.into_iter().filter(|(_, kind)| kind != "tree").map(|(id, _)| id));
        Ok(matches)
    }
}

/// Reads `ID TYPE SIZE`, the bytes and a line break for each object. Returns the types of those that match.
fn search_objects(
    output: &mut dyn io::BufRead,
    longest: usize,
    holds_it: &dyn Fn(&[u8]) -> bool,
) -> io::Result<BTreeMap<String, String>> {
    const PIECE: u64 = 1 << 20;
    let mut found = BTreeMap::new();
    let mut header = String::new();
    while output.read_line(&mut header)? > 0 {
        let [id, kind, size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(io::Error::other("it printed an object in an unknown form"));
        };
        let mut content = output.take(size.parse::<u64>().map_err(io::Error::other)? + 1);
        let mut window = Vec::new();
        while content.by_ref().take(PIECE).read_to_end(&mut window)? > 0 {
            if holds_it(&window) {
                found.insert(id.into(), kind.into());
            }
            window.drain(..window.len().saturating_sub(longest));
        }
        header.clear();
    }
    Ok(found)
}
