//! Reads git's index file, as `gitformat-index` describes it.
//!
//! libgit2 is slow at it, and keeps to itself which directories still match a tree. gitoxide
//! follows a crafted index until the stack overflows.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;

use bstr::ByteSlice;

use super::{IndexEntry, failure};
use crate::error::Result;
use crate::model::RelPath;

const OID_BYTES: usize = 20;
const MAX_DEPTH: usize = 500;

#[derive(Default)]
pub struct Index {
    /// In any order.
    pub entries: Vec<IndexEntry>,
    /// The ids that git would give directories, as far as it has noted them.
    pub trees: HashMap<RelPath, Vec<u8>>,
}

/// Fails for a split or sparse index, which git's plumbing reads.
pub fn read(file: &Path) -> Result<Index> {
    match std::fs::read(file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Index::default()),
        bytes => parse(&bytes.map_err(failure)?)
            .ok_or_else(|| failure("the index is damaged, or in a form that only git reads")),
    }
}

pub fn parse(bytes: &[u8]) -> Option<Index> {
    // Like git, it does not verify the checksum at the end.
    let mut input = Input(bytes.get(..bytes.len().checked_sub(OID_BYTES)?)?.strip_prefix(b"DIRC")?);
    let version = input.number(4).filter(|version| (2..=4).contains(version))?;
    let (mut index, mut path) = (Index::default(), Vec::new());
    for _ in 0..input.number(4)? {
        index.entries.push(input.entry(version, &mut path)?);
    }
    while !input.0.is_empty() {
        let (name, size) = (input.take(4)?, input.number(4)?);
        let extension = Input(input.take(size as usize)?);
        match name {
            b"TREE" => index.trees = extension.trees()?,
            // The others are optional.
            [b'A'..=b'Z', ..] => {}
            _ => return None,
        }
    }
    Some(index)
}

struct Input<'a>(&'a [u8]);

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

    /// `path` is that of the entry before, of which version 4 reuses the start.
    fn entry(&mut self, version: u32, path: &mut Vec<u8>) -> Option<IndexEntry> {
        const ASSUME_UNCHANGED: u32 = 0x8000;
        const EXTENDED: u32 = 0x4000;
        const SKIP_WORKTREE: u32 = 0x4000;
        const INTENT_TO_ADD: u32 = 0x2000;
        let left_before = self.0.len();
        let (_times_and_inode, mode, _owner_and_size) =
            (self.take(24)?, self.number(4)?, self.take(12)?);
        let (oid, flags) = (self.take(OID_BYTES)?, self.number(2)?);
        let more_flags = if flags & EXTENDED == 0 { 0 } else { self.number(2)? };
        let kept = if version == 4 { path.len().checked_sub(self.varint()?)? } else { 0 };
        path.truncate(kept);
        path.extend(self.until(0)?);
        if version < 4 {
            let size = left_before - self.0.len();
            self.take(size.next_multiple_of(8) - size)?;
        }
        let entry = IndexEntry {
            path: RelPath::new(&path),
            stage: (flags >> 12 & 3) as u8,
            mode,
            oid: oid.into(),
            intent_to_add: more_flags & INTENT_TO_ADD != 0,
            skip_worktree: more_flags & SKIP_WORKTREE != 0,
            assume_unchanged: flags & ASSUME_UNCHANGED != 0,
        };
        entry.is_plausible().then_some(entry)
    }

    /// Each directory comes before those in it, and says how many they are.
    fn trees(mut self) -> Option<HashMap<RelPath, Vec<u8>>> {
        let (mut trees, mut open) = (HashMap::new(), vec![(None, 1)]);
        while let Some((parent, unread)) = open.last_mut() {
            if *unread <= 0 {
                open.pop();
                continue;
            }
            *unread -= 1;
            let name = self.until(0)?;
            let dir = parent.as_ref().map_or_else(RelPath::root, |dir: &RelPath| dir.join(name));
            let (is_valid, inner) = (self.decimal(b' ')? >= 0, self.decimal(b'\n')?);
            if is_valid {
                trees.insert(dir.clone(), self.take(OID_BYTES)?.into());
            }
            open.push((Some(dir), inner));
            if open.len() > MAX_DEPTH {
                return None;
            }
        }
        Some(trees)
    }
}
