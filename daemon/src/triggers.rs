//! Decides when a checkpoint is due. Values in, values out.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use ckpt_api::config::Triggers;

use crate::model::diff::Change;
use crate::model::{CheckpointId, RelPath};

/// A pause this long ends a burst.
const BURST_PAUSE: Duration = Duration::from_secs(60);
const MASS_DELETION: u64 = 20;

/// When the edits that no checkpoint holds yet were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edits {
    pub first: Instant,
    pub last: Instant,
}

impl Edits {
    pub fn at(moment: Instant) -> Self {
        Self { first: moment, last: moment }
    }

    pub fn join(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter()
            .chain(b)
            .reduce(|a, b| Self { first: a.first.min(b.first), last: a.last.max(b.last) })
    }

    /// When they count as settled: after a quiet spell, or at the latest after `settle_max`.
    pub fn settled_at(self, config: &Triggers) -> Instant {
        (self.last + config.settle).min(self.overdue_at(config))
    }

    pub fn overdue_at(self, config: &Triggers) -> Instant {
        self.first + config.settle_max.max(config.settle)
    }
}

/// A run of edits with no minute's pause.
#[derive(Debug, Default)]
pub struct Burst(Option<Run>);

#[derive(Debug)]
struct Run {
    start: BurstStart,
    last_edit: Instant,
    files: HashSet<RelPath>,
    named: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BurstStart {
    /// Holds the state from before the burst.
    pub base: CheckpointId,
    pub first_edit: Instant,
}

impl Burst {
    /// Takes in the step from the checkpoint `parent`. Once per burst, when it
    /// has reached `threshold` files, says where the burst began.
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
            named: false,
        });
        run.last_edit = edits.last;
        if run.named || threshold == 0 {
            return None;
        }
        run.files.extend(files.map(|change| change.path.clone()).take(threshold as usize));
        run.named = run.files.len() as u64 >= threshold;
        run.named.then(|| run.start.clone())
    }

    /// Keeps the burst going up to these edits, however long the pause: an agent's turn is one burst.
    pub fn bridge_to(&mut self, edits: Edits) {
        if let Some(run) = &mut self.0 {
            run.last_edit = edits.first;
        }
    }

    pub fn end(&mut self) {
        self.0 = None;
    }
}

/// Whether a step deleted so much that the checkpoint before it must outlive the limits.
pub fn is_mass_deletion(changes: &[Change], files_before: u64) -> bool {
    let deleted = changes
        .iter()
        .filter(|change| change.file_before().is_some() && change.file_after().is_none());
    let deleted = deleted.count() as u64;
    deleted >= MASS_DELETION || (deleted > 1 && deleted * 2 >= files_before)
}

/// Whether a mass deletion only goes on with the one before: a slow `rm -rf` spans several steps.
pub fn continues(earlier: Instant, edits: Edits) -> bool {
    edits.first.saturating_duration_since(earlier) < BURST_PAUSE
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Entry, EntryKind, ObjectId};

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
    fn edits_settle_after_quiet_or_at_the_limit() {
        let (start, config) = (Instant::now(), Triggers::default());
        let after = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(Edits { first: start, last: after(5) }.settled_at(&config), after(7));
        assert_eq!(Edits { first: start, last: after(29) }.settled_at(&config), after(30));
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

    #[test]
    fn a_mass_deletion_is_many_files_or_half_of_them() {
        assert!(is_mass_deletion(&deletions(0..20), 1000) && is_mass_deletion(&deletions(0..2), 4));
        assert!(
            !is_mass_deletion(&deletions(0..19), 1000) && !is_mass_deletion(&deletions(0..1), 2)
        );
    }
}
