//! Searches the contents of many objects, on several threads.

use std::collections::HashMap;
use std::io::Read;

use grep_searcher::Searcher;
use parking_lot::Mutex;

use super::Search;
use super::pattern::{Line, Pattern};
use super::versions::Version;
use crate::error::Result;
use crate::fs::{DirHandle, Stat};
use crate::history::lines::is_binary;
use crate::model::{Entry, ObjectId};
use crate::store::{BulkReader, CHUNKED_ABOVE, GcGuard, OBJECTS_PER_QUERY};
use crate::working_copy::capture::Dir;

/// How much a thread takes at a time. It is small, so that all threads end a round together.
const BYTES_PER_TASK: u64 = 2 << 20;
const CHUNKS_PER_QUERY: usize = 16;
/// A larger file is read from the store, where a binary one is recognised by its first chunks.
const MAX_FILE_ON_DISK: u64 = 32 << 20;

/// The work tree, as the last scan saw it. Reading an unchanged file there takes a third of the time
/// that reading and decompressing its stored copy does.
pub struct FilesOnDisk<'a> {
    pub root: &'a DirHandle,
    pub live_tree: &'a Dir,
}

impl FilesOnDisk<'_> {
    /// None unless the file still has this version.
    fn read(&self, Version { path, entry, .. }: &Version, text: &mut Vec<u8>) -> Option<()> {
        let known = self.live_tree.stat_of_content(path, entry.id)?;
        let file = self.root.open_file(path.as_bytes()).ok()??;
        text.resize(entry.size as usize, 0);
        (&file).read_exact(text).ok()?;
        (Stat::of(&file).ok()? == known).then_some(())
    }
}

/// The matching lines of each object that has any. None stands for an object that is damaged.
pub(super) type Scanned = HashMap<ObjectId, Option<Vec<Line>>>;

/// Runs on every thread of the current pool.
pub(super) fn scan(
    guard: &GcGuard<'_>,
    search: &Search<'_>,
    versions: &[&Version],
) -> Result<Scanned> {
    let remaining = Mutex::new(versions);
    let parts = rayon::broadcast(|_| -> Result<Scanned> {
        let mut scanner = Scanner {
            guard,
            search,
            reader: BulkReader::new(guard),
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

fn take_task<'a, 'v>(remaining: &mut &'a [&'v Version]) -> Option<&'a [&'v Version]> {
    let mut count = 0;
    let mut bytes = 0;
    while count < remaining.len().min(OBJECTS_PER_QUERY) && bytes < BYTES_PER_TASK {
        bytes += remaining[count].entry.size;
        count += 1;
    }
    remaining.split_off(..count).filter(|task| !task.is_empty())
}

struct Scanner<'a> {
    guard: &'a GcGuard<'a>,
    search: &'a Search<'a>,
    reader: BulkReader<'a>,
    searcher: Searcher,
    /// The object that is being searched.
    text: Vec<u8>,
    scanned: Scanned,
}

impl Scanner<'_> {
    fn scan(&mut self, versions: &[&Version]) -> Result<()> {
        let mut stored = Vec::new();
        for version in versions {
            let disk =
                self.search.on_disk.as_ref().filter(|_| version.entry.size <= MAX_FILE_ON_DISK);
            match disk.and_then(|disk| disk.read(version, &mut self.text)) {
                Some(()) if self.search_text(&version.entry)? => {}
                _ => stored.push(&version.entry),
            }
        }
        if stored.is_empty() { Ok(()) } else { self.scan_stored(stored) }
    }

    fn scan_stored(&mut self, entries: Vec<&Entry>) -> Result<()> {
        let (large, small): (Vec<&Entry>, Vec<&Entry>) =
            entries.into_iter().partition(|entry| entry.size > CHUNKED_ABOVE);
        self.reader.fetch(&small.iter().map(|entry| entry.id).collect::<Vec<_>>())?;
        for entry in small {
            self.text = self.reader.unverified(entry.id).unwrap_or_default();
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
                self.text.extend(self.reader.unverified(chunk).unwrap_or_default());
            }
            if is_binary(&self.text) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns false if the text turns out not to be the entry's content. Hashing every text would
    /// take as long as searching it, so only one that matches is verified.
    fn search_text(&mut self, entry: &Entry) -> Result<bool> {
        let lines =
            self.search.pattern.lines_in(&mut self.searcher, &self.text, self.search.limit)?;
        if lines.is_empty() && self.text.len() as u64 == entry.size {
            self.scanned.remove(&entry.id);
            return Ok(true);
        }
        let is_intact = ObjectId::of(&self.text) == entry.id;
        self.scanned.insert(entry.id, is_intact.then_some(lines));
        Ok(is_intact)
    }
}
