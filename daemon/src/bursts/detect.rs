//! Decides when edits amount to a burst.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use ckpt_core::model::{Change, CheckpointId, RelPath};
use ckpt_core::working_copy::Edits;

/// A pause this long ends a burst.
const BURST_PAUSE: Duration = Duration::from_secs(60);

/// Edits with less than a minute between them.
#[derive(Debug, Default)]
pub struct Burst(Option<Run>);

#[derive(Debug)]
struct Run {
    start: BurstStart,
    last_edit: Instant,
    files: HashSet<RelPath>,
    reached_threshold: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BurstStart {
    /// Holds the state from before the burst.
    pub base: CheckpointId,
    pub first_edit: Instant,
}

impl Burst {
    /// Counts the changes since the checkpoint `parent`. When the burst first reaches `threshold`
    /// files, it returns where the burst began.
    pub fn observe<'a>(
        &mut self,
        parent: &CheckpointId,
        edits: Edits,
        changes: impl IntoIterator<Item = &'a Change>,
        threshold: u64,
    ) -> Option<BurstStart> {
        let mut files = changes.into_iter().filter(|change| change.touches_file()).peekable();
        files.peek()?;
        self.0.take_if(|run| edits.first.saturating_duration_since(run.last_edit) >= BURST_PAUSE);
        let run = self.0.get_or_insert_with(|| Run {
            start: BurstStart { base: parent.clone(), first_edit: edits.first },
            last_edit: edits.last,
            files: HashSet::new(),
            reached_threshold: false,
        });
        run.last_edit = edits.last;
        if run.reached_threshold || threshold == 0 {
            return None;
        }
        run.files.extend(files.map(|change| change.path.clone()).take(threshold as usize));
        run.reached_threshold = run.files.len() as u64 >= threshold;
        run.reached_threshold.then(|| run.start.clone())
    }

    /// Keeps the burst going up to these edits, however long the pause.
    pub fn extend_to(&mut self, edits: Edits) {
        if let Some(run) = &mut self.0 {
            run.last_edit = edits.first;
        }
    }
}

#[cfg(test)]
mod tests {
    use ckpt_core::model::{Entry, EntryKind, ObjectId};

    use super::*;

    fn deletions(names: std::ops::Range<u32>) -> Vec<Change> {
        let file = Entry {
            kind: EntryKind::File,
            mode: 0,
            rescued: false,
            size: 0,
            id: ObjectId::of(b""),
        };
        names
            .map(|n| Change { path: RelPath::new(n.to_string()), before: Some(file), after: None })
            .collect()
    }

    #[test]
    fn a_burst_names_its_start_once_and_a_pause_begins_another() {
        let (start, mut burst) = (Instant::now(), Burst::default());
        let mut step = |parent: &str, seconds, files| {
            let edits = Edits::at(start + Duration::from_secs(seconds));
            burst
                .observe(&CheckpointId(parent.into()), edits, &deletions(files), 10)
                .map(|start| start.base.0)
        };
        assert_eq!(step("a", 0, 0..6), None);
        assert_eq!(step("b", 30, 0..9), None, "the same files again count once");
        assert_eq!(step("c", 80, 9..10).as_deref(), Some("a"));
        assert_eq!(step("d", 100, 10..40), None);
        assert_eq!(step("e", 160, 0..9), None);
        assert_eq!(step("f", 220, 9..18), None, "a pause split these eighteen");
        assert_eq!(step("g", 221, 0..1).as_deref(), Some("f"));
    }
}
