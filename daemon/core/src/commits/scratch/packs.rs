//! Makes and reads pack files in a scratch repo.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use sha2::digest::DynDigest;

use super::ScratchRepo;
use crate::cancellation::Cancellation;
use crate::error::{Error, IoContext, Result};
use crate::git::{Plumbing, TimeBudget};
use crate::model::ObjectId;
use crate::store::GcGuard;

const PACK_SIGNATURE: &[u8; 8] = b"PACK\0\0\0\x02";
const PACK_HEADER_BYTES: usize = 12;

/// What to put into a pack.
pub(crate) enum PackInput {
    /// All the objects of a [`super::range`].
    Range(Vec<u8>),
    /// The ids of objects, as [`super::lines`].
    Objects(Vec<u8>),
}

impl ScratchRepo {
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
        // Git would compare each object with a borrowed copy, and stop at one that is damaged.
        let alternates = self.dirs.own.join("objects/info/alternates");
        let hidden = alternates.with_extension("hidden");
        fs::rename(&alternates, &hidden).cannot("rename", &alternates)?;
        self.run(&["index-pack", &format!(".git/objects/pack/{name}")], b"")?;
        fs::rename(&hidden, &alternates).cannot("rename", &hidden)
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
            objects.join("pack").join(OsStr::from_bytes(&[b"pack-", name, b".pack"].concat()))
        };
        Ok(names.lines().map(path).collect())
    }
}
