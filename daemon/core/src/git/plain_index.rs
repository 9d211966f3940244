//! Reads the usual kind of index quickly: one with no conflict and no flag.
//!
//! A save after `git add` has to read the whole index. So this allocates nothing for an entry, reads
//! the file in pieces that stay in the processor's cache, and uses the last list of paths again.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::index::{CachedTrees, IndexEntry, Input, OID_BYTES};
use super::tracked::{Spelling, Tracked, TrackedBuilder};
use crate::model::{GITLINK, RelPath};

const PIECE_BYTES: u64 = 128 << 10;
/// An index with a longer entry is left to the other parser.
const MAX_ENTRY_BYTES: usize = 8 << 10;
const BLOB_BYTES: usize = OID_BYTES + 4;

pub struct PlainIndex {
    pub(super) tracked: Arc<Tracked>,
    /// The id and then the mode of each tracked path, in the same order.
    blobs: Vec<[u8; BLOB_BYTES]>,
    pub(super) trees: CachedTrees,
}

/// What a read can take over from the last one.
#[derive(Clone)]
pub struct KnownPaths {
    pub(super) tracked: Arc<Tracked>,
    pub(super) spelling: Spelling,
}

impl PlainIndex {
    /// None if the index is of another kind, or cannot be read.
    pub(super) fn read(file: &Path, known: KnownPaths) -> Option<Self> {
        let file = File::open(file).ok()?;
        let max_entries = file.metadata().ok()?.len() / 60;
        let mut bytes = Vec::with_capacity(PIECE_BYTES as usize + MAX_ENTRY_BYTES);
        let read_more = |bytes: &mut Vec<u8>| (&file).take(PIECE_BYTES).read_to_end(bytes).ok();
        read_more(&mut bytes)?;
        let mut input = Input(&bytes);
        let (version, count) =
            input.header().filter(|&(_, count)| u64::from(count) <= max_entries)?;

        let mut paths = TrackedBuilder::new(known.tracked, known.spelling);
        let mut blobs = Vec::with_capacity(count as usize);
        let mut path = Vec::new();
        let mut is_at_end = false;
        for _ in 0..count {
            if input.0.len() < MAX_ENTRY_BYTES && !is_at_end {
                let parsed = bytes.len() - input.0.len();
                bytes.drain(..parsed);
                is_at_end = read_more(&mut bytes)? == 0;
                input = Input(&bytes);
            }
            let entry = input.entry(version, &mut path).filter(|entry| entry.is_plain())?;
            paths.push(&path, entry.mode == GITLINK)?;
            let mut blob = [0; BLOB_BYTES];
            blob[..OID_BYTES].copy_from_slice(entry.oid);
            blob[OID_BYTES..].copy_from_slice(&entry.mode.to_le_bytes());
            blobs.push(blob);
        }

        let mut rest = input.0.to_vec();
        (&file).read_to_end(&mut rest).ok()?;
        let trees = Input(rest.get(..rest.len().checked_sub(OID_BYTES)?)?).extensions()?;
        Some(Self { tracked: paths.finish()?, blobs, trees })
    }

    /// It covers the ids and the modes, but not the paths.
    pub(super) fn digest(&self) -> u64 {
        u64::from_le_bytes(blake3::hash(self.blobs.as_flattened()).as_bytes().as_chunks().0[0])
    }

    /// The entries that are in none of these directories.
    pub(super) fn entries_outside(&self, dirs: &[RelPath]) -> Vec<IndexEntry> {
        let mut skipped: Vec<_> = dirs.iter().map(|dir| self.tracked.places_under(dir)).collect();
        skipped.sort_by_key(|places| places.start);
        skipped.push(self.blobs.len()..self.blobs.len());
        let mut entries = Vec::new();
        let mut next = 0;
        for places in skipped {
            entries.extend((next..places.start).map(|place| self.entry(place)));
            next = next.max(places.end);
        }
        entries
    }

    fn entry(&self, place: usize) -> IndexEntry {
        let [oid @ .., a, b, c, d] = self.blobs[place];
        IndexEntry {
            path: RelPath::new(self.tracked.path_at(place)),
            mode: u32::from_le_bytes([a, b, c, d]),
            oid: oid.into(),
            ..IndexEntry::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Each step changes the index, and the result is compared with that of the other parser.
    #[test]
    fn it_agrees_with_the_general_parser_whatever_it_knew_before() {
        let repo = tempfile::tempdir().unwrap();
        let file = repo.path().join(".git/index");
        let steps = [
            (
                "git init -q; mkdir d d-e; (cd d; seq 4000 | xargs touch); touch d-e/x z; git add .",
                true,
            ),
            ("echo 1 >d/7; git add .", true),
            ("touch a d/50a zz; git add .", true),
            ("git update-index --index-version 4; git rm -qf zz z", true),
            ("git rm -qf a; git write-tree", true),
            ("git update-index --add --cacheinfo 160000,$(git hash-object d/7),d-e/x", true),
            ("git update-index --skip-worktree d/9", false),
            ("git update-index --no-skip-worktree d/9; touch n; git add -N n", false),
        ];
        let mut tracked = Arc::default();
        for (step, is_plain) in steps {
            let mut shell = Command::new("sh");
            shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
            assert!(
                shell.current_dir(&repo).args(["-ec", step]).output().unwrap().status.success()
            );
            let known = KnownPaths { tracked: Arc::clone(&tracked), spelling: Spelling::Exact };
            let plain = PlainIndex::read(&file, known);
            assert_eq!(plain.is_some(), is_plain, "{step}");
            let Some(plain) = plain else { continue };

            let general = crate::git::index::read(&file).unwrap();
            assert!(*plain.tracked == Tracked::new(&general.entries, Spelling::Exact), "{step}");
            assert_eq!(Arc::ptr_eq(&tracked, &plain.tracked), tracked == plain.tracked, "{step}");
            assert!(plain.entries_outside(&[]) == general.entries, "{step}");
            assert_eq!(plain.trees, general.trees);
            let dirs = [RelPath::new("d")];
            let outside = crate::git::delta::without_dirs(general.entries, &dirs);
            assert_eq!(plain.entries_outside(&dirs), outside);
            assert_eq!(plain.entries_outside(&[RelPath::root()]), []);
            tracked = plain.tracked;
        }
    }
}
