//! A temporary git repo that borrows the objects of others.
//!
//! It has none of their refs or settings. Git therefore cannot write to them or fetch for them,
//! and is as quick with 50,000 refs as with one.

mod packs;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::{fs, io};

use bstr::ByteSlice;
pub(crate) use packs::PackInput;
use tempfile::TempDir;

use crate::error::{Error, IoContext, Result};
use crate::git::{GitDirs, Plumbing, Reader, TimeBudget};
use crate::model::{GitSetup, PackBase};
use crate::store::Store;

/// Keeps git's memory small, and overrides the user's settings that would change its output.
const CONFIG: &str = "
[core]
    warnAmbiguousRefs = false
    packedGitWindowSize = 8m
    packedGitLimit = 64m
    deltaBaseCacheLimit = 32m
    bigFileThreshold = 16m
[pack]
    threads = 1
    windowMemory = 32m
    deltaCacheSize = 16m
    packSizeLimit = 0
    useBitmaps = false
";
const SHA256_CONFIG: &str =
    "[core]\n repositoryFormatVersion = 1\n[extensions]\n objectFormat = sha256\n";

pub(crate) struct ScratchRepo {
    dir: TempDir,
    pub dirs: GitDirs,
    sha256: bool,
    /// Whether trees and blobs may be absent, as in a partial clone.
    pub allows_missing: bool,
}

/// What `git cat-file` says of an object.
pub(crate) struct Found {
    pub id: String,
    pub is_commit: bool,
}

/// The input of a git command that takes one item on each line.
pub(crate) fn lines(items: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut input = Vec::new();
    for item in items {
        input.extend(item.as_ref());
        input.push(b'\n');
    }
    input
}

/// The input that selects what `tips` reach and `excluded` do not.
pub(crate) fn range(
    tips: impl IntoIterator<Item: AsRef<[u8]>>,
    excluded: impl IntoIterator<Item: std::fmt::Display>,
) -> Vec<u8> {
    [lines(tips), lines(excluded.into_iter().map(|id| format!("^{id}")))].concat()
}

impl ScratchRepo {
    /// `borrowed` are `objects` directories. Those that do not exist are skipped.
    pub fn new(store: &Store, setup: &GitSetup, borrowed: &[PathBuf]) -> Result<Self> {
        let parent = store.scratch_dir();
        let create = || {
            fs::create_dir_all(&parent)?;
            let dir = tempfile::tempdir_in(&parent)?;
            let git = dir.path().join(".git");
            for name in ["objects/info", "objects/pack", "refs"] {
                fs::create_dir_all(git.join(name))?;
            }
            fs::write(git.join("HEAD"), "ref: refs/heads/none\n")?;
            fs::write(
                git.join("config"),
                [CONFIG, if setup.sha256 { SHA256_CONFIG } else { "" }].concat(),
            )?;
            // Each is reached through a symlink, since the list cannot hold every possible path.
            let mut links = Vec::new();
            for (n, objects) in borrowed.iter().filter(|objects| objects.is_dir()).enumerate() {
                std::os::unix::fs::symlink(objects, git.join(format!("borrowed{n}")))?;
                links.push(format!("../borrowed{n}"));
            }
            fs::write(git.join("objects/info/alternates"), lines(links))?;
            io::Result::Ok((dir, git))
        };
        let (dir, git) = create().cannot("create a directory in", &parent)?;
        let dirs = GitDirs { worktree: dir.path().into(), own: git.clone(), common: git };
        let scratch = Self { dir, dirs, sha256: setup.sha256, allows_missing: setup.is_partial() };
        scratch.set_shallow(&setup.shallow)?;
        Ok(scratch)
    }

    /// Makes git take these commits to have no parents.
    pub fn set_shallow(&self, commits: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<()> {
        let (file, text) = (self.dirs.own.join("shallow"), lines(commits));
        if text.is_empty() && !file.exists() {
            return Ok(());
        }
        fs::write(&file, text).cannot("write", file)
    }

    pub fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        Plumbing::new(&self.dirs, &TimeBudget::for_copying(&self.dirs)).run_with_input(args, input)
    }

    pub fn run_streaming<T>(
        &self,
        args: &[&str],
        input: &[u8],
        read: impl FnOnce(&mut dyn io::BufRead) -> Result<T>,
    ) -> Result<T> {
        let budget = TimeBudget::for_copying(&self.dirs);
        Plumbing::new(&self.dirs, &budget).run_streaming(args, input, read)?.map_err(Error::git)
    }

    /// Looks up each name, such as an id or `ID:PATH`. The answers are in the same order.
    pub fn look_up(
        &self,
        names: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<Option<Found>>> {
        let input = lines(names);
        if input.is_empty() {
            return Ok(Vec::new());
        }
        let output = self
            .run(&["cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype)"], &input)?;
        let parse = |line: &[u8]| match line.to_str().ok()?.split_once(' ')? {
            (id, kind @ ("commit" | "tag" | "tree" | "blob")) => {
                Some(Found { id: id.into(), is_commit: kind == "commit" })
            }
            _ => None,
        };
        Ok(output.lines().map(parse).collect())
    }

    /// Those of `ids` that git has.
    pub fn present<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Result<BTreeSet<String>> {
        let ids: BTreeSet<&str> = ids.into_iter().collect();
        Ok(self.look_up(ids)?.into_iter().flatten().map(|found| found.id).collect())
    }

    /// Those of `ids` that git has and that are commits, in the same order.
    pub fn commits_among(&self, ids: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<String>> {
        let found = self.look_up(ids)?.into_iter().flatten();
        Ok(found.filter(|found| found.is_commit).map(|found| found.id).collect())
    }

    /// The first line of each commit's message. A tag gets that of its commit.
    pub fn subjects(&self, ids: &[&str]) -> Result<HashMap<String, String>> {
        let commits = self.look_up(ids.iter().map(|id| format!("{id}^{{commit}}")))?;
        let found: Vec<_> =
            ids.iter().zip(commits).filter_map(|(id, commit)| Some((id, commit?.id))).collect();
        let mut texts = HashMap::new();
        self.read_objects(found.iter().map(|(_, commit)| commit), |id, text| {
            let message = text.split_once_str("\n\n").map(|(_, message)| message);
            let subject = message.and_then(|message| message.lines().next()).unwrap_or_default();
            texts.insert(id.to_owned(), subject.to_str_lossy().into_owned());
        })?;
        let subject =
            |(id, commit): (&&str, String)| Some((id.to_string(), texts.get(&commit)?.clone()));
        Ok(found.into_iter().filter_map(subject).collect())
    }

    /// The parents that these commits name, even if git lacks them or hides them.
    pub fn parents_of(
        &self,
        commits: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Vec<PackBase>> {
        let mut links = Vec::new();
        self.read_objects(commits, |child, text| {
            let header = text.lines().take_while(|line| !line.is_empty());
            for parent in header.filter_map(|line| line.strip_prefix(b"parent ")?.to_str().ok()) {
                links.push(PackBase { id: parent.into(), child: child.into(), is_optional: false });
            }
        })?;
        Ok(links)
    }

    /// Passes on the text of each commit or tag that git has.
    fn read_objects(
        &self,
        ids: impl IntoIterator<Item: AsRef<str>>,
        mut each: impl FnMut(&str, &[u8]),
    ) -> Result<()> {
        let ids: Vec<_> = ids.into_iter().collect();
        let ids: Vec<&str> = ids.iter().map(AsRef::as_ref).collect();
        let budget = TimeBudget::for_copying(&self.dirs);
        Reader::blobs(&Plumbing::new(&self.dirs, &budget), &ids, u64::MAX, &mut |id, text| {
            each(id, &text);
            Ok(())
        })
    }
}
