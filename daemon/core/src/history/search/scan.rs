//! Searches the contents of many objects, on several threads.

use std::collections::HashMap;

use rayon::prelude::*;

use super::pattern::{Line, Pattern};
use crate::error::Result;
use crate::model::{Entry, ObjectId};
use crate::store::{CHUNKED_ABOVE, GcGuard};

/// How many objects one query reads.
const OBJECTS_PER_QUERY: usize = 64;

/// The matching lines of each object that has any. None stands for an object that is damaged.
pub(super) type Scanned = HashMap<ObjectId, Option<Vec<Line>>>;

pub(super) fn scan(
    guard: &GcGuard<'_>,
    pattern: &Pattern,
    entries: &[Entry],
    limit: usize,
) -> Result<Scanned> {
    let scan_some = |entries| scan_on_this_thread(guard, pattern, entries, limit);
    let parts: Vec<Scanned> =
        entries.par_chunks(OBJECTS_PER_QUERY).map(scan_some).collect::<Result<_>>()?;
    Ok(parts.into_iter().flatten().collect())
}

fn scan_on_this_thread(
    guard: &GcGuard<'_>,
    pattern: &Pattern,
    entries: &[Entry],
    limit: usize,
) -> Result<Scanned> {
    let mut searcher = Pattern::searcher();
    let small = entries.iter().filter(|entry| entry.size <= CHUNKED_ABOVE);
    let small: Vec<ObjectId> = small.map(|entry| entry.id).collect();
    // Hashing every object would take as long as searching it. So this pass only rules objects out,
    // and those that may match are read again and verified.
    let mut without_match = Vec::new();
    guard.read_unverified(&small, |id, text| {
        let has_its_size =
            entries.iter().any(|entry| entry.id == id && entry.size == text.len() as u64);
        if has_its_size && pattern.lines_in(&mut searcher, text, 1)?.is_empty() {
            without_match.push(id);
        }
        Ok(())
    })?;

    let mut scanned = Scanned::new();
    for entry in entries.iter().filter(|entry| !without_match.contains(&entry.id)) {
        match text_unless_binary(guard, entry.id) {
            Ok(text) => {
                let lines = pattern.lines_in(&mut searcher, &text, limit)?;
                scanned.insert(entry.id, Some(lines));
            }
            Err(error) if error.is_lost() => drop(scanned.insert(entry.id, None)),
            Err(error) => return Err(error),
        }
    }
    Ok(scanned)
}

/// Of a large binary file, only the first chunk is read.
fn text_unless_binary(guard: &GcGuard<'_>, id: ObjectId) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for piece in guard.content(id)? {
        text.extend(piece?);
        if crate::history::lines::is_binary(&text) {
            break;
        }
    }
    Ok(text)
}
