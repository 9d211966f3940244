//! Finds files that were renamed and edited in one step.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;

use super::Read;
use super::lines::hash_line;
use crate::error::Result;
use crate::model::{Entry, EntryKind, ShownChange};

/// Beyond these limits, a deletion and an addition are shown as such.
const MAX_FILES: usize = 400;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOTAL_BYTES: u64 = 32 << 20;
/// In percent. It is git's default.
const MIN_SIMILARITY: u8 = 50;

/// An added or a deleted file.
struct Candidate {
    /// Its place in the list of changes.
    index: usize,
    entry: Entry,
    /// How many bytes each distinct line takes in it, by the line's hash.
    line_bytes: HashMap<u64, u64>,
}

/// Pairs each added file with the deleted one that is most like it.
pub(crate) fn pair_similar(read: &Read<'_>, shown: &mut Vec<ShownChange>) -> Result<()> {
    let mut deleted = Vec::new();
    let mut added = Vec::new();
    for (index, ShownChange { change, skipped, .. }) in shown.iter().enumerate() {
        let (entry, list) = match (change.before, change.after) {
            (Some(entry), None) => (entry, &mut deleted),
            (None, Some(entry)) => (entry, &mut added),
            _ => continue,
        };
        let is_ordinary_file = entry.kind == EntryKind::File && !entry.rescued;
        if !skipped && is_ordinary_file && entry.size <= MAX_FILE_BYTES {
            list.push(Candidate { index, entry, line_bytes: HashMap::new() });
        }
    }
    let bytes: u64 = deleted.iter().chain(&added).map(|file| file.entry.size).sum();
    let is_too_much = deleted.len() + added.len() > MAX_FILES || bytes > MAX_TOTAL_BYTES;
    if deleted.is_empty() || added.is_empty() || is_too_much {
        return Ok(());
    }
    for file in deleted.iter_mut().chain(&mut added) {
        for line in read(file.entry.id)?.lines_with_terminator() {
            *file.line_bytes.entry(hash_line(line)).or_default() += line.len() as u64;
        }
    }

    let mut pairs = Vec::new();
    for old in &deleted {
        for new in &added {
            let percent = similarity(old, new);
            if percent >= MIN_SIMILARITY {
                pairs.push((Reverse(percent), old.index, new.index));
            }
        }
    }
    pairs.sort();
    let mut moved = HashSet::new();
    for (Reverse(percent), from, to) in pairs {
        if shown[to].from.is_none() && moved.insert(shown[from].change.path.clone()) {
            shown[to].change.before = shown[from].change.before;
            shown[to].from = Some(shown[from].change.path.clone());
            shown[to].similarity = percent;
        }
    }
    shown.retain(|shown| !moved.contains(&shown.change.path));
    Ok(())
}

/// How much of the larger file is in lines that both have, in percent. 100 is kept for equal files.
fn similarity(old: &Candidate, new: &Candidate) -> u8 {
    let larger = old.entry.size.max(new.entry.size);
    if larger > 2 * old.entry.size.min(new.entry.size) {
        return 0;
    }
    let in_both = |(line, bytes): (&u64, &u64)| Some(*bytes.min(new.line_bytes.get(line)?));
    let shared: u64 = old.line_bytes.iter().filter_map(in_both).sum();
    (shared * 100 / larger.max(1)).min(99) as u8
}
