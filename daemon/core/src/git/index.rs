//! Reads git's index file, as `gitformat-index` describes it.
//!
//! libgit2 is slow at it, and does not expose which directories still match a tree. gitoxide
//! overflows its stack on a crafted index.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;

use bstr::ByteSlice;

use crate::error::{Error, Result};
use crate::model::RelPath;

pub(super) const OID_BYTES: usize = 20;
const MAX_DEPTH: usize = 500;
const PATH_LENGTH: u32 = 0xFFF;
const EXTENDED: u32 = 0x4000;
const ASSUME_UNCHANGED: u32 = 0x8000;
const INTENT_TO_ADD: u32 = 0x2000 << 16;
const SKIP_WORKTREE: u32 = 0x4000 << 16;

/// An entry of the index, or of a commit's tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndexEntry {
    pub path: RelPath,
    pub stage: u8,
    pub mode: u32,
    pub oid: Vec<u8>,
    pub intent_to_add: bool,
    pub skip_worktree: bool,
    pub assume_unchanged: bool,
}

impl IndexEntry {
    /// Git reads past the end of an index that was cut short, and lists the zeros there.
    pub(super) fn is_plausible(&self) -> bool {
        self.mode != 0 && !self.path.is_root()
    }
}

#[derive(Default)]
pub struct Index {
    /// In any order.
    pub entries: Vec<IndexEntry>,
    pub trees: CachedTrees,
}

/// The tree ids that git has cached for directories.
pub type CachedTrees = HashMap<RelPath, [u8; OID_BYTES]>;

/// Fails for a split or sparse index, which git's plumbing reads.
pub fn read(file: &Path) -> Result<Index> {
    match std::fs::read(file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Index::default()),
        bytes => parse(&bytes.map_err(Error::git)?)
            .ok_or_else(|| Error::git("the index is damaged, or in a form that only git reads")),
    }
}

pub fn parse(bytes: &[u8]) -> Option<Index> {
    // Like git, it does not verify the checksum at the end.
    let mut input = Input(bytes.get(..bytes.len().checked_sub(OID_BYTES)?)?);
    let (version, count) = input.header()?;
    let (mut entries, mut path) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let RawEntry { mode, oid, flags } = input.entry(version, &mut path)?;
        entries.push(IndexEntry {
            path: RelPath::new(&path),
            stage: (flags >> 12 & 3) as u8,
            mode,
            oid: oid.into(),
            intent_to_add: flags & INTENT_TO_ADD != 0,
            skip_worktree: flags & SKIP_WORKTREE != 0,
            assume_unchanged: flags & ASSUME_UNCHANGED != 0,
        });
    }
    Some(Index { entries, trees: input.extensions()? })
}

/// An entry without its path.
pub(super) struct RawEntry<'a> {
    pub mode: u32,
    pub oid: &'a [u8; OID_BYTES],
    /// The extended flags are in the upper half.
    flags: u32,
}

impl RawEntry<'_> {
    /// Whether it is in no conflict, and has no flag.
    pub fn is_plain(&self) -> bool {
        self.flags & !(PATH_LENGTH | EXTENDED) == 0
    }
}

/// The bytes that are yet to be parsed.
pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn until(&mut self, end: u8) -> Option<&'a [u8]> {
        let text = self.take(self.0.find_byte(end)?)?;
        self.take(1).map(|_| text)
    }

    fn number(&mut self, width: usize) -> Option<u32> {
        Some(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
    }

    fn decimal(&mut self, end: u8) -> Option<i64> {
        self.until(end)?.to_str().ok()?.parse().ok()
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0usize;
        loop {
            let byte = self.number(1)? as usize;
            value = value.checked_mul(128)? | (byte & 0x7F);
            if byte < 0x80 {
                return Some(value);
            }
            value = value.checked_add(1)?;
        }
    }

    /// The version, and the number of entries.
    pub fn header(&mut self) -> Option<(u32, u32)> {
        self.take(4).filter(|signature| signature == b"DIRC")?;
        Some((self.number(4).filter(|version| (2..=4).contains(version))?, self.number(4)?))
    }

    /// `path` holds the previous entry's path, since version 4 stores only how each path differs.
    #[inline]
    pub fn entry(&mut self, version: u32, path: &mut Vec<u8>) -> Option<RawEntry<'a>> {
        let left_before = self.0.len();
        let _times_and_inode = self.take(24)?;
        let mode = self.number(4)?;
        let _owner_and_size = self.take(12)?;
        let oid = self.take(OID_BYTES)?.try_into().ok()?;
        let mut flags = self.number(2)?;
        if flags & EXTENDED != 0 {
            flags |= self.number(2)? << 16;
        }

        let kept = if version == 4 { path.len().checked_sub(self.varint()?)? } else { 0 };
        path.truncate(kept);
        path.extend(self.until(0)?);
        if version < 4 {
            let size = left_before - self.0.len();
            self.take(size.next_multiple_of(8) - size)?;
        }
        // Git reads past the end of an index that was cut short, and finds zeros there.
        (mode != 0 && !path.is_empty()).then_some(RawEntry { mode, oid, flags })
    }

    /// Parses all that follows the entries, up to the checksum. Returns the cached trees.
    pub fn extensions(mut self) -> Option<CachedTrees> {
        let mut trees = CachedTrees::new();
        while !self.0.is_empty() {
            let name = self.take(4)?;
            let size = self.number(4)?;
            let extension = Input(self.take(size as usize)?);
            match name {
                b"TREE" => trees = extension.trees()?,
                // An extension whose name starts with a capital is optional.
                [b'A'..=b'Z', ..] => {}
                _ => return None,
            }
        }
        Some(trees)
    }

    /// Parses the `TREE` extension. Each directory is followed by its subdirectories, and gives
    /// their number.
    fn trees(mut self) -> Option<CachedTrees> {
        let (mut trees, mut open) = (HashMap::new(), vec![(None, 1)]);
        while let Some((parent, unread)) = open.last_mut() {
            if *unread <= 0 {
                open.pop();
                continue;
            }
            *unread -= 1;
            let name = self.until(0)?;
            let dir = parent.as_ref().map_or_else(RelPath::root, |dir: &RelPath| dir.join(name));
            let is_valid = self.decimal(b' ')? >= 0;
            let subdirs = self.decimal(b'\n')?;
            if is_valid {
                trees.insert(dir.clone(), self.take(OID_BYTES)?.try_into().ok()?);
            }
            open.push((Some(dir), subdirs));
            if open.len() > MAX_DEPTH {
                return None;
            }
        }
        Some(trees)
    }
}
