//! Finds files that were renamed and edited in one step.

use std::collections::{HashMap, HashSet};

use super::Read;
use crate::error::Result;
use crate::model::diff::ShownChange;
use crate::model::{Entry, EntryKind};

/// Beyond these, a deletion and an addition are shown as such.
const MAX_FILES: usize = 400;
const MAX_SIZE: u64 = 1 << 20;
const MAX_BYTES: u64 = 32 << 20;
/// In percent, as git has it.
const LEAST_SIMILARITY: u8 = 50;

/// How many bytes each distinct line takes in a text.
type Lines = HashMap<u64, u64>;

/// Pairs each added file with the deleted one that is most like it.
pub fn pair_similar(read: &Read<'_>, shown: &mut Vec<ShownChange>) -> Result<()> {
    let candidates =
        |side: fn(&ShownChange) -> (Option<Entry>, Option<Entry>)| -> Vec<(usize, Entry)> {
            let lone = shown.iter().enumerate().filter(|(_, shown)| !shown.skipped).filter_map(
                |(n, shown)| match side(shown) {
                    (Some(entry), None) => Some((n, entry)),
                    _ => None,
                },
            );
            lone.filter(|(_, entry)| {
                entry.kind == EntryKind::File && !entry.rescued && entry.size <= MAX_SIZE
            })
            .collect()
        };
    let deleted = candidates(|shown| (shown.change.before, shown.change.after));
    let added = candidates(|shown| (shown.change.after, shown.change.before));
    let bytes: u64 = deleted.iter().chain(&added).map(|(_, entry)| entry.size).sum();
    if deleted.is_empty()
        || added.is_empty()
        || deleted.len() + added.len() > MAX_FILES
        || bytes > MAX_BYTES
    {
        return Ok(());
    }
    let profile = |files: &[(usize, Entry)]| {
        files
            .iter()
            .map(|(_, entry)| read(entry.id).map(|bytes| lines(&bytes)))
            .collect::<Result<Vec<_>>>()
    };
    let (old_lines, new_lines) = (profile(&deleted)?, profile(&added)?);
    let mut pairs = Vec::new();
    for (&(from, old), old_lines) in deleted.iter().zip(&old_lines) {
        for (&(to, new), new_lines) in added
            .iter()
            .zip(&new_lines)
            .filter(|((_, new), _)| new.size.max(old.size) <= 2 * new.size.min(old.size))
        {
            let shared: u64 = old_lines
                .iter()
                .filter_map(|(line, &bytes)| Some(bytes.min(*new_lines.get(line)?)))
                .sum();
            let percent = (shared * 100 / old.size.max(new.size).max(1)).min(99) as u8;
            pairs.extend((percent >= LEAST_SIMILARITY).then_some((
                std::cmp::Reverse(percent),
                from,
                to,
            )));
        }
    }
    pairs.sort();
    let mut moved = HashSet::new();
    for (percent, from, to) in pairs {
        if shown[to].from.is_none() && moved.insert(shown[from].change.path.clone()) {
            shown[to].change.before = shown[from].change.before;
            (shown[to].from, shown[to].similarity) =
                (Some(shown[from].change.path.clone()), percent.0);
        }
    }
    shown.retain(|shown| !moved.contains(&shown.change.path));
    Ok(())
}

fn lines(bytes: &[u8]) -> Lines {
    use std::hash::BuildHasher;
    let (hasher, mut lines) =
        (std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(), Lines::new());
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        *lines.entry(hasher.hash_one(line)).or_default() += line.len() as u64;
    }
    lines
}
