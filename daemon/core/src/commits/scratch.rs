//! A temporary git repo that borrows the objects of others.
//!
//! It has none of their refs or settings. Git therefore cannot write to them or fetch for them,
//! and is as quick with 50,000 refs as with one.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use sha2::digest::DynDigest;
use tempfile::TempDir;

use crate::cancellation::Cancellation;
use crate::error::{Error, IoContext, Result};
use crate::git::{GitDirs, Plumbing, TimeBudget};
use crate::model::{GitSetup, ObjectId, PackBase};
use crate::store::{GcGuard, Store};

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
const PACK_SIGNATURE: &[u8; 8] = b"PACK\0\0\0\x02";
const PACK_HEADER_BYTES: usize = 12;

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

/// What to put into a pack.
pub(crate) enum PackInput {
    /// All the objects of a [`range`].
    Range(Vec<u8>),
    /// The ids of objects, as [`lines`].
    Objects(Vec<u8>),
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
        crate::git::Reader::blobs(
            &Plumbing::new(&self.dirs, &budget),
            &ids,
            u64::MAX,
            &mut |id, text| {
                each(id, &text);
                Ok(())
            },
        )
    }

    /// The arguments and the input for `git pack-objects`.
    fn pack_command(&self, input: PackInput) -> Result<(Vec<&'static str>, Vec<u8>)> {
        let mut args = vec!["pack-objects", "--quiet", "--delta-base-offset"];
        let range = match input {
            PackInput::Objects(ids) => return Ok((args, ids)),
            PackInput::Range(range) => range,
        };
        if !self.allows_missing {
            args.extend(["--revs", "--sparse"]);
            return Ok((args, range));
        }
        // `pack-objects` itself fails on a tree that is absent.
        let list = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin"];
        Ok((args, self.run(&list, &range)?))
    }

    /// Makes a pack in a temporary file. None if the pack is larger than `limit`.
    pub fn write_pack(
        &self,
        input: PackInput,
        limit: u64,
        cancellation: &Cancellation,
    ) -> Result<Option<File>> {
        const STEP: u64 = 1 << 20;
        let (mut args, input) = self.pack_command(input)?;
        args.push("--stdout");
        let path = self.dir.path();
        let mut file = tempfile::tempfile_in(path).cannot("create a file in", path)?;
        let mut size = 0;
        let outcome = self.run_streaming(&args, &input, |pack| {
            loop {
                cancellation.check()?;
                match io::copy(&mut pack.take(STEP), &mut file).cannot("write a file in", path)? {
                    0 => return Ok(()),
                    copied => size += copied,
                }
                if size > limit {
                    return Err(Error::git("the pack is too large"));
                }
            }
        });
        if size > limit {
            return Ok(None);
        }
        outcome?;
        file.rewind().cannot("read a file in", path)?;
        Ok(Some(file))
    }

    /// Adds the objects of stored packs. They are joined into one, since there may be thousands.
    pub fn import(&self, guard: &GcGuard<'_>, packs: &[ObjectId]) -> Result<()> {
        if packs.is_empty() {
            return Ok(());
        }
        let name = format!("saved-{:08x}.pack", fastrand::u32(..));
        let path = self.dirs.own.join("objects/pack").join(&name);
        self.join_packs(guard, packs, &path)?;
        self.run(&["index-pack", &format!(".git/objects/pack/{name}")], b"").map(drop)
    }

    /// A pack is a header with a count, the objects, and a checksum. Its deltas refer to other
    /// objects by their distance, so the objects of several packs can simply follow each other.
    fn join_packs(&self, guard: &GcGuard<'_>, packs: &[ObjectId], path: &Path) -> Result<()> {
        let mut count: u32 = 0;
        for &id in packs {
            let start = guard.content(id)?.next().transpose()?.unwrap_or_default();
            let field = start.strip_prefix(PACK_SIGNATURE).and_then(|rest| rest.first_chunk());
            count += u32::from_be_bytes(*field.ok_or(Error::ObjectDamaged { id })?);
        }
        let mut hasher: Box<dyn DynDigest> = if self.sha256 {
            Box::new(sha2::Sha256::default())
        } else {
            Box::new(sha1::Sha1::default())
        };
        let checksum_bytes = hasher.output_size();
        let mut file = BufWriter::new(File::create_new(path).cannot("create", path)?);
        let mut write = |bytes: &[u8]| {
            hasher.update(bytes);
            file.write_all(bytes).cannot("write", path)
        };
        write(&[&PACK_SIGNATURE[..], &count.to_be_bytes()].concat())?;
        for &id in packs {
            // The end of what has been read so far, which may turn out to be the checksum.
            let mut unwritten = Vec::new();
            for (n, piece) in guard.content(id)?.enumerate() {
                unwritten.extend(piece?.into_iter().skip(if n == 0 {
                    PACK_HEADER_BYTES
                } else {
                    0
                }));
                let end = unwritten.len().saturating_sub(checksum_bytes);
                write(unwritten.drain(..end).as_slice())?;
            }
        }
        let mut checksum = vec![0; checksum_bytes];
        hasher.finalize_into_reset(&mut checksum).map_err(Error::internal)?;
        file.write_all(&checksum).and_then(|()| file.flush()).cannot("write", path)
    }

    /// Makes a pack in another repo's `objects` directory.
    pub fn send_pack(&self, input: PackInput, objects: &Path) -> Result<Vec<PathBuf>> {
        let (mut args, input) = self.pack_command(input)?;
        // Git writes its temporary file in the first objects directory, and then renames it.
        let link = self.dirs.worktree.join("destination");
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(objects, &link).cannot("create", &link)?;
        fs::create_dir_all(objects.join("pack")).cannot("create", objects.join("pack"))?;
        args.extend(["--non-empty", "destination/pack/pack"]);
        let budget = TimeBudget::for_copying(&self.dirs);
        let git = Plumbing::new(&self.dirs, &budget)
            .with_env("GIT_OBJECT_DIRECTORY", "destination")
            .with_env("GIT_ALTERNATE_OBJECT_DIRECTORIES", ".git/objects");
        let names = git.run_with_input(&args, &input)?;
        let path = |name: &[u8]| {
            objects
                .join("pack")
                .join(std::ffi::OsStr::from_bytes(&[b"pack-", name, b".pack"].concat()))
        };
        Ok(names.lines().map(path).collect())
    }
}
