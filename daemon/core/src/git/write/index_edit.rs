//! Decides how to edit git's index as it is now, which may not be as the plan found it.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::git::index::IndexEntry;
use crate::model::{Flagged, GitState, RelPath, StagedEntry};

/// An entry's stage, mode, object id and intent-to-add.
type EntryKey = (u8, u32, String, bool);

/// The whole index of a stored state.
pub struct SavedIndex<'a> {
    state: &'a GitState,
    committed: HashMap<&'a RelPath, &'a IndexEntry>,
}

#[derive(Debug, Default)]
pub struct IndexEdit<'a> {
    /// All entries of these paths are removed before any are added.
    pub removed: Vec<&'a RelPath>,
    pub added: Vec<(&'a RelPath, EntryKey)>,
    pub intent_to_add: Vec<&'a RelPath>,
    /// The paths for each option of `git update-index` that sets or clears a flag.
    pub flags: BTreeMap<&'static str, Vec<&'a RelPath>>,
    /// Paths that are not edited, because they or a conflicting path were staged after the plan.
    pub staged_meanwhile: Vec<&'a RelPath>,
}

impl<'a> SavedIndex<'a> {
    pub fn new(state: &'a GitState, committed: &'a [IndexEntry]) -> Self {
        Self { state, committed: committed.iter().map(|file| (&file.path, file)).collect() }
    }

    fn entries(&self, path: &RelPath) -> Vec<EntryKey> {
        match self.state.staged_at(path) {
            Some(staged) => staged.entries.iter().map(StagedEntry::comparison_key).collect(),
            None => self.committed.get(path).map(|file| comparison_key(file)).into_iter().collect(),
        }
    }
}

impl IndexEdit<'_> {
    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.flags.is_empty()
    }
}

fn comparison_key(entry: &IndexEntry) -> EntryKey {
    (entry.stage, entry.mode, hex::encode(&entry.oid), entry.intent_to_add)
}

pub fn plan_edit<'a>(
    paths: &'a [RelPath],
    current: &[IndexEntry],
    before: &SavedIndex<'_>,
    after: &SavedIndex<'_>,
    is_on_disk: impl Fn(&RelPath) -> bool,
) -> IndexEdit<'a> {
    let mut current_by_path: HashMap<&RelPath, Vec<&IndexEntry>> = HashMap::new();
    for entry in current {
        current_by_path.entry(&entry.path).or_default().push(entry);
    }
    // Git drops a file to make room for a directory of that name, and the other way round.
    let mut new_files = HashSet::new();
    let mut new_dirs = HashSet::new();
    for &path in current_by_path.keys() {
        let is_known = |side: &SavedIndex<'_>| {
            side.committed.contains_key(path) || side.state.staged_at(path).is_some()
        };
        if !is_known(before) && !is_known(after) {
            new_files.insert(path);
            new_dirs.extend(path.ancestors());
        }
    }
    let (flags_before, flags_after) = (before.state.flags.as_ref(), after.state.flags.as_ref());
    let both = flags_before.zip(flags_after);
    let assumed = both.map(|(old, new)| (&old.assume_unchanged, &new.assume_unchanged));
    let skipped = both
        .filter(|(old, new)| old.sparse == new.sparse)
        .map(|(old, new)| (&old.skip_worktree, &new.skip_worktree));
    let is_sparse = flags_before.is_some_and(|flags| flags.sparse.is_some());

    let mut edit = IndexEdit::default();
    for path in paths {
        let entries = current_by_path.get(path).map_or(&[][..], Vec::as_slice);
        let found: Vec<EntryKey> = entries.iter().map(|entry| comparison_key(entry)).collect();
        let mut wanted = after.entries(path);
        // Git can mark a path as intent-to-add only if there is a file.
        let is_intended = wanted.iter().any(|(.., intent_to_add)| *intent_to_add);
        if is_intended && found != wanted && !is_on_disk(path) {
            wanted.clear();
        }
        let is_rewritten = found != wanted;
        if is_rewritten {
            let displaces = !wanted.is_empty()
                && (new_dirs.contains(path)
                    || path.ancestors().any(|dir| new_files.contains(&dir)));
            if found != before.entries(path) || displaces {
                edit.staged_meanwhile.push(path);
                continue;
            }
            edit.removed.push(path);
            if !is_intended {
                edit.added.extend(wanted.iter().map(|entry| (path, entry.clone())));
            } else if !wanted.is_empty() {
                edit.intent_to_add.push(path);
            }
        }
        // The stages of a conflict take no flags.
        if !matches!(wanted[..], [(0, ..)]) {
            continue;
        }
        let entry = entries.first().filter(|entry| entry.stage == 0);
        let is_assumed = entry.map(|entry| entry.assume_unchanged);
        let is_skipped = entry.map(|entry| entry.skip_worktree);
        let assume = wanted_flag(path, assumed, is_assumed).unwrap_or(false);
        // Outside a sparse checkout, a new entry without the flag would read as deleted.
        let skip = wanted_flag(path, skipped, is_skipped)
            .unwrap_or_else(|| is_sparse && !is_on_disk(path));
        for (has, wants, [set, clear]) in [
            (is_assumed, assume, ["--assume-unchanged", "--no-assume-unchanged"]),
            (is_skipped, skip, ["--skip-worktree", "--no-skip-worktree"]),
        ] {
            // A rewritten entry starts without flags.
            if wants != (has == Some(true) && !is_rewritten) {
                edit.flags.entry(if wants { set } else { clear }).or_default().push(path);
            }
        }
    }
    edit
}

/// An entry keeps the flag that it has, unless the states before and after differ in it.
fn wanted_flag(
    path: &RelPath,
    recorded: Option<(&Flagged, &Flagged)>,
    current: Option<bool>,
) -> Option<bool> {
    match recorded {
        Some((before, after))
            if current.is_none() || before.contains(path) != after.contains(path) =>
        {
            Some(after.contains(path))
        }
        _ => current,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::IndexFlags;

    fn entry(path: &str, oid: u8) -> IndexEntry {
        IndexEntry {
            path: RelPath::new(path),
            mode: 0o100644,
            oid: vec![oid],
            ..IndexEntry::default()
        }
    }

    /// Edits `a`, whose blob goes from 1 to 2.
    fn edit_of(current: &[IndexEntry], flags_after: Option<IndexFlags>) -> String {
        let before = GitState { flags: Some(IndexFlags::default()), ..GitState::default() };
        let after = GitState { flags: flags_after, ..GitState::default() };
        let (old, new, paths) = ([entry("a", 1)], [entry("a", 2)], [RelPath::new("a")]);
        let (before, after) = (SavedIndex::new(&before, &old), SavedIndex::new(&after, &new));
        let edit = plan_edit(&paths, current, &before, &after, |_| true);
        format!("{:?} {:?} {:?}", edit.removed, edit.flags, edit.staged_meanwhile)
    }

    #[test]
    fn an_entry_that_was_staged_after_the_plan_is_not_edited() {
        assert_eq!(edit_of(&[entry("a", 1)], None), "[a] {} []");
        assert_eq!(edit_of(&[entry("a", 2)], None), "[] {} []");
        assert_eq!(edit_of(&[entry("a", 3)], None), "[] {} [a]");
        assert_eq!(edit_of(&[entry("a", 1), entry("a/b", 3)], None), "[] {} [a]");
    }

    #[test]
    fn a_state_that_recorded_no_flags_keeps_the_current_ones() {
        let current = [IndexEntry { assume_unchanged: true, ..entry("a", 1) }];
        assert_eq!(edit_of(&current, None), r#"[a] {"--assume-unchanged": [a]} []"#);
    }
}
