//! Notices that a checkpoint was made in the middle of one command's writes, so that the next one
//! can be marked as a part of the same step.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Label;
use crate::model::{Change, Origin, RelPath};
use crate::working_copy::Edits;

/// The longest that a running command is taken to go without a write.
const MAX_COMMAND_PAUSE: Duration = Duration::from_secs(15);

/// The last checkpoint's edits, if a timer saved them. A timer knows nothing of commands.
pub(super) struct OpenStep {
    /// The session whose tool call was running.
    session: Option<String>,
    last_edit: Instant,
    files: HashSet<RelPath>,
    pub command_was_running: bool,
}

impl OpenStep {
    pub fn is_timer(origin: Origin) -> bool {
        matches!(origin, Origin::Settle | Origin::Rescan)
    }

    pub fn new(label: &Label, changes: &[Change], edits: Edits) -> Self {
        Self {
            session: label.session.clone(),
            last_edit: edits.last,
            files: files(changes).cloned().collect(),
            command_was_running: false,
        }
    }

    /// Whether these changes are more of the same command's writes. `settle` is the pause that
    /// separates two steps.
    pub fn is_continued_by(
        &self,
        label: &Label,
        changes: &[Change],
        edits: Edits,
        settle: Duration,
    ) -> bool {
        // The hook at a tool call's end closes the step, so this is still the same call.
        if self.session.is_some() {
            return self.session == label.session;
        }
        // A person may save one file after another while tests run, but seldom several at once.
        let has_several_files = self.files.len() > 1 || files(changes).count() > 1;
        let pause = if self.command_was_running && has_several_files {
            MAX_COMMAND_PAUSE.max(settle)
        } else {
            settle
        };
        // A command writes each file once. A person who types without a pause saves the same ones.
        edits.first < self.last_edit + pause
            && !files(changes).any(|file| self.files.contains(file))
    }
}

fn files(changes: &[Change]) -> impl Iterator<Item = &RelPath> {
    changes.iter().filter(|change| change.touches_file()).map(|change| &change.path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Entry, EntryKind, ObjectId};

    const SETTLE: Duration = Duration::from_secs(2);

    fn continues(sessions: [Option<&str>; 2], next_file: &str, pause_ms: u64) -> bool {
        let [first, second] =
            sessions.map(|id| Label { session: id.map(Into::into), ..Label::auto(Origin::Settle) });
        let file = Entry { kind: EntryKind::File, ..Entry::directory(ObjectId::of(b"")) };
        let added = |path| [Change { path: RelPath::new(path), before: None, after: Some(file) }];
        let start = Instant::now();
        let later = Edits::at(start + Duration::from_millis(pause_ms));
        OpenStep::new(&first, &added("a"), Edits::at(start)).is_continued_by(
            &second,
            &added(next_file),
            later,
            SETTLE,
        )
    }

    #[test]
    fn writes_to_other_files_without_a_pause_are_one_step() {
        assert!(continues([None, None], "b", 1999));
        assert!(!continues([None, None], "b", 2000));
        assert!(!continues([None, None], "a", 10));
    }

    #[test]
    fn one_tool_call_is_one_step_however_long_it_pauses() {
        assert!(continues([Some("s"), Some("s")], "a", 60_000));
        assert!(!continues([Some("s"), None], "b", 10));
    }
}
