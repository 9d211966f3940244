//! Finds lines in every version of every file.
//!
//! There is no index, so a purge has nothing more to erase. `versions` lists what there is to read,
//! `scan` reads each distinct content once, and this file joins the lines of a file's versions.

mod changed_files;
mod pattern;
mod scan;
mod versions;

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use pattern::Line;
pub use pattern::Pattern;
pub use scan::FilesOnDisk;
use versions::{FileVersions, Version};

use crate::error::{Error, Result};
use crate::model::{Record, RelPath, Scope};
use crate::store::GcGuard;

/// How much is searched before the matches so far are reported.
const BYTES_PER_ROUND: u64 = 64 << 20;

pub struct Search<'a> {
    /// The checkpoints to search, newest first.
    pub history: &'a [Record],
    pub pattern: &'a Pattern,
    pub scope: &'a Scope,
    pub on_disk: Option<FilesOnDisk<'a>>,
    /// Leave out the files that are the same in all of `history`.
    pub only_changed: bool,
    /// No more matches than this are kept of one file, or held back to be reported later.
    pub limit: usize,
}

/// A line of one file. It is one match however many versions have it.
#[non_exhaustive]
pub struct Match {
    /// The file's path and the line's number in the newest version that has it.
    pub path: RelPath,
    pub line: u64,
    pub text: String,
    /// The oldest and the newest checkpoint that have it, as indices in the history.
    pub oldest: usize,
    pub newest: usize,
}

pub enum Event {
    Match(Match),
    /// How many versions have been searched.
    Progress {
        done: u64,
        total: u64,
    },
}

impl Search<'_> {
    /// Reports first the lines that the newest checkpoint lacks. Returns how many objects were too
    /// damaged to be searched.
    pub fn run(
        &self,
        guard: &GcGuard<'_>,
        report: &mut (dyn FnMut(Event) -> ControlFlow<()> + Send),
    ) -> Result<u64> {
        // Threads of its own, so that a long search does not queue before a save's scan.
        let threads = rayon::ThreadPoolBuilder::new().build().map_err(Error::internal)?;
        threads.install(|| self.run_in_pool(guard, report))
    }

    fn run_in_pool(
        &self,
        guard: &GcGuard<'_>,
        report: &mut dyn FnMut(Event) -> ControlFlow<()>,
    ) -> Result<u64> {
        let listing = versions::list(guard, self.history, self.scope, !self.only_changed)?;
        let mut damaged = listing.damaged;
        let mut all: Vec<(usize, &Version)> = Vec::new();
        for (n, file) in listing.files.iter().enumerate() {
            all.extend(file.versions.iter().map(|version| (n, version)));
        }
        let mut collector = Collector::new(&listing.files, listing.changed, self.limit);
        let mut without_match = HashSet::new();
        let mut done = 0;
        while done < all.len() {
            let round = first_round(&all[done..]);
            let mut seen = HashSet::new();
            let mut new: Vec<&Version> = round.iter().map(|&(_, version)| version).collect();
            new.retain(|it| !without_match.contains(&it.entry.id) && seen.insert(it.entry.id));
            let scanned = scan::scan(guard, self, &new)?;
            damaged += scanned.values().filter(|lines| lines.is_none()).count() as u64;
            without_match.extend(seen.into_iter().filter(|id| !scanned.contains_key(id)));

            for &(file, version) in round {
                let lines = scanned.get(&version.entry.id).and_then(Option::as_deref);
                collector.add(file, version, lines.unwrap_or_default());
            }
            done += round.len();
            let progress = Event::Progress { done: done as u64, total: all.len() as u64 };
            let mut events = collector.ready.drain(..).map(Event::Match).chain([progress]);
            if events.try_for_each(&mut *report).is_break() {
                break;
            }
        }
        Ok(damaged)
    }
}

fn first_round<'a, 'v>(versions: &'a [(usize, &'v Version)]) -> &'a [(usize, &'v Version)] {
    let mut bytes = 0;
    let is_full = |(_, version): &(usize, &Version)| {
        bytes += version.entry.size;
        bytes >= BYTES_PER_ROUND
    };
    versions.iter().position(is_full).map_or(versions, |last| &versions[..=last])
}

/// Takes each file's versions in order, and turns their lines into matches.
struct Collector<'a> {
    files: &'a [FileVersions],
    /// How many of the first files have changed. Only those can have lines that are gone.
    changed: usize,
    limit: usize,
    /// The current file's matches, by their text and by which line with that text each is.
    of_file: HashMap<(String, usize), Match>,
    /// Lines that are still there. They wait until all those that are gone have been found.
    present: Vec<Match>,
    ready: Vec<Match>,
}

impl<'a> Collector<'a> {
    fn new(files: &'a [FileVersions], changed: usize, limit: usize) -> Self {
        let (of_file, present, ready) = Default::default();
        Self { files, changed, limit, of_file, present, ready }
    }

    fn add(&mut self, file: usize, version: &Version, lines: &[Line]) {
        let versions = &self.files[file].versions;
        let Version { ref path, newest, oldest, .. } = *version;
        let mut repeats: HashMap<&str, usize> = HashMap::new();
        for Line { number, text } in lines {
            let repeat = repeats.entry(text).or_default();
            *repeat += 1;
            let key = (text.clone(), *repeat);
            if let Some(known) = self.of_file.get_mut(&key) {
                known.oldest = oldest;
            } else if self.of_file.len() < self.limit {
                let (path, text) = (path.clone(), text.clone());
                self.of_file.insert(key, Match { path, line: *number, text, oldest, newest });
            }
        }
        if versions.last().is_some_and(|last| last.newest == newest) {
            self.finish_file(file);
        }
    }

    fn finish_file(&mut self, file: usize) {
        let mut matches: Vec<Match> = self.of_file.drain().map(|(_, found)| found).collect();
        matches.sort_by_key(|found| (found.newest, found.line));
        for found in matches {
            let list = if found.newest == 0 { &mut self.present } else { &mut self.ready };
            if list.len() < self.limit {
                list.push(found);
            }
        }
        if file + 1 >= self.changed {
            self.ready.append(&mut self.present);
        }
    }
}
