//! Recognises a step that deleted many files. Retention keeps the checkpoint before it.

use std::time::{Duration, Instant};

use crate::model::Change;
use crate::working_copy::Edits;

const MANY_FILES: u64 = 20;
/// A slow `rm -rf` spans several steps. Deletions this close together count as one.
const SAME_DELETION_WITHIN: Duration = Duration::from_secs(60);

/// Whether a step deleted many files, or half of those that there were.
pub fn is_mass_deletion(changes: &[Change], files_before: u64) -> bool {
    let is_deletion =
        |change: &&Change| change.file_before().is_some() && change.file_after().is_none();
    let deleted = changes.iter().filter(is_deletion).count() as u64;
    deleted >= MANY_FILES || (deleted > 1 && deleted * 2 >= files_before)
}

/// Whether these edits continue the mass deletion that was last seen at `earlier`.
pub fn continues(earlier: Instant, edits: Edits) -> bool {
    edits.first.saturating_duration_since(earlier) < SAME_DELETION_WITHIN
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Entry, EntryKind, ObjectId, RelPath};

    fn deletions(names: std::ops::Range<u32>) -> Vec<Change> {
        let id = ObjectId::of(b"");
        let file = Entry { kind: EntryKind::File, mode: 0, rescued: false, size: 0, id };
        names
            .map(|n| Change { path: RelPath::new(n.to_string()), before: Some(file), after: None })
            .collect()
    }

    #[test]
    fn a_mass_deletion_is_many_files_or_half_of_them() {
        assert!(is_mass_deletion(&deletions(0..20), 1000));
        assert!(is_mass_deletion(&deletions(0..2), 4));
        assert!(!is_mass_deletion(&deletions(0..19), 1000));
        assert!(!is_mass_deletion(&deletions(0..1), 2));
    }
}
