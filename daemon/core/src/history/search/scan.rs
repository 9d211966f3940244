//! Searches the contents of many objects, on several threads.

use std::collections::HashMap;

use grep_searcher::Searcher;
use parking_lot::Mutex;

use super::pattern::{Line, Pattern};
use crate::error::Result;
use crate::history::lines::is_binary;
use crate::model::{Entry, ObjectId};
use crate::store::{BulkReader, CHUNKED_ABOVE, GcGuard, OBJECTS_PER_QUERY};

/// How much a thread takes at a time. It is small, so that all threads end a round together.
const BYTES_PER_TASK: u64 = 2 << 20;
const CHUNKS_PER_QUERY: usize = 16;

/// The matching lines of each object that has any. None stands for an object that is damaged.
pub(super) type Scanned = HashMap<ObjectId, Option<Vec<Line>>>;

/// Runs on every thread of the current pool.
pub(super) fn scan(
    guard: &GcGuard<'_>,
    pattern: &Pattern,
    entries: &[Entry],
    limit: usize,
) -> Result<Scanned> {
    let remaining = Mutex::new(entries);
    let parts = rayon::broadcast(|_| -> Result<Scanned> {
        let mut scanner = Scanner {
            guard,
            pattern,
            limit,
            reader: BulkReader::new(guard)?,
            searcher: Pattern::searcher(),
            text: Vec::new(),
            scanned: Scanned::new(),
        };
        let next_task = || take_task(&mut remaining.lock());
        while let Some(task) = next_task() {
            scanner.scan(task)?;
        }
        Ok(scanner.scanned)
    });
    Ok(parts.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn take_task<'a>(remaining: &mut &'a [Entry]) -> Option<&'a [Entry]> {
    let mut count = 0;
    let mut bytes = 0;
    while count < remaining.len().min(OBJECTS_PER_QUERY) && bytes < BYTES_PER_TASK {
        bytes += remaining[count].size;
        count += 1;
    }
    remaining.split_off(..count).filter(|task| !task.is_empty())
}

struct Scanner<'a> {
    guard: &'a GcGuard<'a>,
    pattern: &'a Pattern,
    limit: usize,
    reader: BulkReader<'a>,
    searcher: Searcher,
    /// The object that is being searched.
    text: Vec<u8>,
    scanned: Scanned,
}

impl Scanner<'_> {
    fn scan(&mut self, entries: &[Entry]) -> Result<()> {
        let (large, small): (Vec<&Entry>, Vec<&Entry>) =
            entries.iter().partition(|entry| entry.size > CHUNKED_ABOVE);
        self.reader.fetch(&small.iter().map(|entry| entry.id).collect::<Vec<_>>())?;
        for entry in small {
            self.text.clear();
            self.reader.append_unverified(entry.id, &mut self.text);
            self.search_text(entry)?;
        }
        for entry in large {
            if self.read_chunks_unless_binary(entry)? {
                self.search_text(entry)?;
            }
        }
        Ok(())
    }

    /// Of a large binary file, only the first chunks are read.
    fn read_chunks_unless_binary(&mut self, entry: &Entry) -> Result<bool> {
        self.text.clear();
        for chunks in self.guard.chunks_of(entry.id)?.chunks(CHUNKS_PER_QUERY) {
            self.reader.fetch(chunks)?;
            for &chunk in chunks {
                self.reader.append_unverified(chunk, &mut self.text);
            }
            if is_binary(&self.text) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Hashing every object would take as long as searching it, so only one that matches is verified.
    fn search_text(&mut self, entry: &Entry) -> Result<()> {
        let lines = self.pattern.lines_in(&mut self.searcher, &self.text, self.limit)?;
        if !lines.is_empty() || self.text.len() as u64 != entry.size {
            let is_intact = ObjectId::of(&self.text) == entry.id;
            self.scanned.insert(entry.id, is_intact.then_some(lines));
        }
        Ok(())
    }
}
