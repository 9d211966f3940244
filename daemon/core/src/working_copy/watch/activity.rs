//! Tracks which files are being written to, and finds the busy ones, which never settle.
//!
//! A log that grows all day must not delay checkpoints of other files, nor be read at every hook.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ckpt_api::config::Triggers;

use crate::model::RelPath;
use crate::working_copy::edits::Edits;

/// A file is forgotten after this long without a write.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Events closer together than this come from one write, such as a truncation and the data.
const SAME_WRITE: Duration = Duration::from_millis(8);
/// A pause shorter than this never shows that a writer has finished.
const SHORTEST_BREAK: Duration = Duration::from_millis(500);
/// It takes this many writes for a file to count as written in the background.
const MIN_BACKGROUND_WRITES: u32 = 10;
/// With this many more writes than scans, a file is expected to be written again.
const MIN_SURPLUS_WRITES: u32 = 3;
const MAX_FILES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileEvent {
    Created,
    Written,
    /// Closed after writing. Only for a write through a memory mapping is this the sole event.
    Closed,
    Removed,
}

pub struct Activity {
    /// A file that pauses for this long has settled.
    pause: Duration,
    /// How out of date the copy of a busy file may get.
    reread_after: Duration,
    files: HashMap<RelPath, Writes>,
    /// The edits since the last scan that `files` does not cover.
    untracked_edits: Option<Edits>,
}

/// The recent writes to one file.
struct Writes {
    last: Instant,
    last_counted: Instant,
    unsettled_since: Instant,
    longest_gap: Duration,
    count: u32,
    /// How many scans found it written. A tool that edits a file between hooks makes one write for
    /// each scan, and every one of those versions matters. A program in the background makes more.
    scans: u32,
    is_in_background: bool,
    written_since_scan: bool,
    created_since_scan: bool,
    /// When it was last read as a busy file.
    read_at: Option<Instant>,
}

/// The busy files at the start of a scan.
#[derive(Default)]
pub struct BusyFiles {
    pub all: Vec<RelPath>,
    /// Those whose last copy is recent enough to use again.
    pub recently_read: Vec<RelPath>,
}

impl Writes {
    fn new(now: Instant, event: FileEvent) -> Self {
        Self {
            last: now,
            last_counted: now,
            unsettled_since: now,
            longest_gap: Duration::ZERO,
            count: 1,
            scans: 0,
            is_in_background: false,
            written_since_scan: true,
            created_since_scan: event == FileEvent::Created,
            read_at: None,
        }
    }

    fn add(&mut self, now: Instant, event: FileEvent, pause: Duration) {
        let gap = now.saturating_duration_since(self.last);
        if gap >= pause {
            self.unsettled_since = now;
        }
        // After an unusually long pause the writer has finished, and this write is an ordinary
        // edit.
        if gap >= LONGEST_PAUSE || gap > SHORTEST_BREAK.max(self.longest_gap * 3) {
            self.count = 0;
            self.scans = 0;
            self.is_in_background = false;
            self.read_at = None;
        }
        self.longest_gap = self.longest_gap.max(gap).min(LONGEST_PAUSE);
        self.last = now;
        self.written_since_scan = true;
        if event != FileEvent::Closed && now - self.last_counted >= SAME_WRITE {
            self.last_counted = now;
            self.count = self.count.saturating_add(1);
        }
        self.is_in_background |= self.count >= MIN_BACKGROUND_WRITES && self.count / 2 > self.scans;
    }

    /// Whether it has been written to for longer than it would take to settle, and still is.
    fn is_unsettled(&self, now: Instant, pause: Duration) -> bool {
        self.last - self.unsettled_since >= pause
            && now.saturating_duration_since(self.last) < pause
    }

    fn is_busy(&self, now: Instant, pause: Duration) -> bool {
        self.is_in_background && self.is_unsettled(now, pause)
    }
}

impl Default for Activity {
    fn default() -> Self {
        Self {
            pause: LONGEST_PAUSE,
            reread_after: Duration::ZERO,
            files: HashMap::new(),
            untracked_edits: None,
        }
    }
}

impl Activity {
    pub fn configure(&mut self, triggers: &Triggers) {
        self.pause = triggers.settle.min(LONGEST_PAUSE);
        self.reread_after = triggers.settle_max.max(triggers.settle);
    }

    pub fn record(&mut self, path: &RelPath, event: FileEvent, now: Instant) {
        let has_room = self.files.len() < MAX_FILES;
        match self.files.get_mut(path) {
            // A temporary file leaves nothing to save, and a writer may use a new name each time.
            Some(writes) if event == FileEvent::Removed && writes.created_since_scan => {
                self.files.remove(path);
            }
            Some(writes) => writes.add(now, event, self.pause),
            None if has_room => {
                self.files.insert(path.clone(), Writes::new(now, event));
            }
            None => self.record_untracked_edit(now),
        }
    }

    /// Records an edit whose path is not known.
    pub fn record_untracked_edit(&mut self, now: Instant) {
        self.untracked_edits = Edits::join(self.untracked_edits, Some(Edits::at(now)));
    }

    /// When the last edit since the last scan was made, leaving out the files that do not settle.
    pub fn last_ordinary_edit(&self, now: Instant) -> Option<Instant> {
        let ordinary = self
            .files
            .values()
            .filter(|writes| writes.written_since_scan && !writes.is_unsettled(now, self.pause));
        ordinary.map(|writes| writes.last).chain(self.untracked_edits.map(|edits| edits.last)).max()
    }

    /// Records that a scan begins, and returns the busy files and their edits. Those edits stay
    /// unsaved until a scan finds that the files have settled.
    pub fn begin_scan(&mut self, now: Instant, may_reuse: bool) -> (BusyFiles, Option<Edits>) {
        self.untracked_edits = None;
        self.files.retain(|_, writes| now.saturating_duration_since(writes.last) < LONGEST_PAUSE);
        let mut busy = BusyFiles::default();
        let mut unsaved = None;
        for (path, writes) in &mut self.files {
            writes.scans += u32::from(writes.written_since_scan);
            writes.written_since_scan = false;
            writes.created_since_scan = false;
            if !writes.is_busy(now, self.pause) {
                continue;
            }
            busy.all.push(path.clone());
            let read_at = match writes.read_at {
                Some(read_at) if may_reuse && now - read_at < self.reread_after => {
                    busy.recently_read.push(path.clone());
                    read_at
                }
                _ => *writes.read_at.insert(now),
            };
            unsaved = Edits::join(unsaved, Some(Edits { first: read_at, last: writes.last }));
        }
        (busy, unsaved)
    }

    pub fn busy_files(&self, now: Instant) -> Vec<RelPath> {
        let busy = self.files.iter().filter(|(_, writes)| writes.is_busy(now, self.pause));
        busy.map(|(path, _)| path.clone()).collect()
    }

    /// The files that may still be changing, each with the time by which its next write is due.
    pub fn next_writes_due(&self) -> HashMap<RelPath, Instant> {
        let mut due = HashMap::new();
        for (path, writes) in &self.files {
            if writes.is_in_background || writes.count >= writes.scans + MIN_SURPLUS_WRITES {
                let gap = (writes.longest_gap * 3).clamp(SHORTEST_BREAK, LONGEST_PAUSE);
                due.insert(path.clone(), writes.last + gap);
            }
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Timeline {
        activity: Activity,
        now: Instant,
    }

    impl Timeline {
        fn new() -> Self {
            let mut activity = Activity::default();
            activity.configure(&Triggers::default());
            Self { activity, now: Instant::now() }
        }

        fn record(&mut self, path: &str, event: FileEvent) {
            self.activity.record(&RelPath::new(path), event, self.now);
        }

        fn wait(&mut self, millis: u64) {
            self.now += Duration::from_millis(millis);
        }

        fn log_for(&mut self, seconds: u64) {
            for _ in 0..seconds * 10 {
                self.wait(100);
                self.record("log", FileEvent::Written);
            }
        }

        /// Whether a hook's scan would leave any file unread.
        fn hook_reuses_a_copy(&mut self) -> bool {
            !self.activity.begin_scan(self.now, true).0.recently_read.is_empty()
        }
    }

    #[test]
    fn a_log_does_not_put_off_the_time_of_the_last_edit() {
        let mut t = Timeline::new();
        t.record("a", FileEvent::Written);
        let edited_at = t.now;
        t.log_for(3);
        assert_eq!(t.activity.last_ordinary_edit(t.now), Some(edited_at));
    }

    #[test]
    fn renamed_temporary_files_do_not_put_off_the_time_of_the_last_edit() {
        let mut t = Timeline::new();
        for n in 0..30 {
            t.wait(100);
            t.record(&format!("tmp{n}"), FileEvent::Created);
            t.record(&format!("tmp{n}"), FileEvent::Removed);
            t.record("status.json", FileEvent::Created);
        }
        assert_eq!(t.activity.last_ordinary_edit(t.now), None);
    }

    #[test]
    fn a_busy_file_is_read_once_in_a_while_and_on_request() {
        let mut t = Timeline::new();
        t.log_for(3);
        assert!(!t.hook_reuses_a_copy());
        t.log_for(1);
        assert!(t.hook_reuses_a_copy());
        assert!(t.activity.begin_scan(t.now, false).0.recently_read.is_empty());
        t.log_for(31);
        assert!(!t.hook_reuses_a_copy());
    }

    #[test]
    fn a_busy_file_stays_unsaved_until_it_is_seen_at_rest() {
        let mut t = Timeline::new();
        t.log_for(3);
        assert!(t.activity.begin_scan(t.now, true).1.is_some());
        t.wait(2000);
        assert!(t.activity.begin_scan(t.now, true).1.is_none());
    }

    #[test]
    fn every_version_that_a_tool_writes_between_hooks_is_read() {
        let mut t = Timeline::new();
        for _ in 0..200 {
            t.wait(50);
            t.record("a", FileEvent::Written);
            assert!(!t.hook_reuses_a_copy());
        }
    }

    #[test]
    fn an_edit_soon_after_a_writer_has_finished_is_read() {
        let mut t = Timeline::new();
        t.log_for(3);
        assert!(!t.hook_reuses_a_copy());
        t.wait(900);
        t.record("log", FileEvent::Written);
        assert!(!t.hook_reuses_a_copy());
    }
}
