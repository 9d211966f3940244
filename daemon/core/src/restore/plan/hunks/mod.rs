//! Cuts a plan's changes into hunks, and narrows it to those that the user chose.

mod review;
mod text;

use std::collections::{BTreeMap, HashMap, HashSet};

use ckpt_api::{ChangeStatus, FileChange, Hunk};
use text::{Edit, TextDiff};

use super::desired::{Desired, DesiredState};
use crate::error::{Error, Result};
use crate::history::lines::{MAX_TEXT, is_binary};
use crate::model::{Change, Entry, EntryKind, ObjectId, RelPath, Scope, sqlite, worth_showing};
use crate::store::{Batch, GcGuard};

pub(super) struct Hunks<'a> {
    pub guard: &'a GcGuard<'a>,
    /// Sorted by path.
    pub changes: &'a [Change],
    /// A revert's merged contents, which a dry run has not stored.
    pub merged: &'a HashMap<ObjectId, Vec<u8>>,
    /// The ignored files that are in the way, which a dry run has not stored either.
    pub uncaptured: &'a BTreeMap<RelPath, Entry>,
    /// Each of these is one hunk together with its log and journal.
    pub databases: &'a [RelPath],
    /// A rescued file's contents are shown only if it is among these.
    pub named: &'a Scope,
}

impl Hunks<'_> {
    pub fn list(&self) -> Result<Vec<Hunk>> {
        let mut all = Vec::new();
        let mut listed = HashSet::new();
        for change in worth_showing(self.changes) {
            let file = change.to_wire();
            let texts = self.texts(change)?;
            let diff = texts.as_ref().map(|[old, new]| TextDiff::new(&change.path, old, new));
            let hunk = |file: FileChange, patch| Hunk {
                ids: vec![self.whole_id(change)],
                file,
                patch,
                parts: Vec::new(),
            };
            match diff.transpose()? {
                Some(diff) if is_edit(change) => {
                    if changes_mode(change) {
                        let status = ChangeStatus::ModeChanged;
                        all.push(hunk(FileChange { status, ..file.clone() }, String::new()));
                    }
                    all.extend(diff.groups().map(|edits| text_hunk(&file, &diff, edits)));
                }
                _ if !listed.insert(self.whole_id(change)) => {}
                diff => {
                    let patch = diff.map(|diff| diff.patch(&diff.edits));
                    all.push(hunk(file, patch.unwrap_or_default()));
                }
            }
        }
        Ok(all)
    }

    /// What the files should be with only these hunks applied. New contents go into `batch`.
    pub fn choose(&self, ids: &[String], batch: &Batch<'_>) -> Result<DesiredState> {
        let chosen: HashSet<&str> = ids.iter().map(String::as_str).collect();
        let mut not_found = chosen.clone();
        let mut desired = DesiredState::default();
        let mut declined = Vec::new();
        for change in worth_showing(self.changes) {
            let whole_id = self.whole_id(change);
            let is_chosen = chosen.contains(whole_id.as_str());
            not_found.remove(whole_id.as_str());
            let entry = match (self.texts(change)?, change.before, change.after) {
                (Some([old, new]), Some(before), Some(after)) => {
                    let diff = TextDiff::new(&change.path, &old, &new)?;
                    for edit in &diff.edits {
                        not_found.remove(edit.id.as_str());
                    }
                    let text = diff.apply(&chosen);
                    let mode = if is_chosen { after.mode } else { before.mode };
                    Some(Entry { mode, size: text.len() as u64, id: batch.put(text)?, ..before })
                }
                _ if is_chosen => change.after,
                _ => change.before,
            };
            if entry == change.before {
                declined.push(&change.path);
            } else {
                desired.paths.insert(change.path.clone(), Desired::exactly(entry));
            }
        }
        if !not_found.is_empty() {
            return Err(Error::HunkGone);
        }
        self.add_directories(&mut desired, &declined);
        Ok(desired)
    }

    /// A directory is made if a chosen file needs it, and deleted if all that is in it is.
    fn add_directories(&self, desired: &mut DesiredState, declined: &[&RelPath]) {
        let above_chosen: HashSet<RelPath> =
            desired.paths.keys().flat_map(RelPath::ancestors).collect();
        let above_declined: HashSet<RelPath> =
            declined.iter().flat_map(|path| path.ancestors()).collect();
        for Change { path, before, after } in self.changes {
            let is_made = before.is_none() && after.is_some_and(|entry| entry.is_dir());
            let is_emptied = after.is_none() && !above_declined.contains(path);
            if above_chosen.contains(path) && (is_made || is_emptied) {
                desired.paths.insert(path.clone(), Desired::exactly(*after));
            }
        }
    }

    /// The id of a change that is chosen as a whole. For a text that is edited, that is its mode.
    fn whole_id(&self, change: &Change) -> String {
        let hash = match self.unit_of(&change.path) {
            Some(unit) => ObjectId::of(unit.as_bytes()),
            None => {
                let [before, after] = [change.before, change.after]
                    .map(|entry| entry.map(|entry| format!("{} {}", entry.mode, entry.id)));
                let sides = [before.unwrap_or_default(), after.unwrap_or_default()].join(" ");
                ObjectId::of(&[change.path.as_bytes(), sides.as_bytes()].join(&0))
            }
        };
        format!("{hash:.16}")
    }

    /// The database that a path belongs to, or the path at or above it where a file and a directory
    /// change places. Those cannot be applied in part.
    fn unit_of(&self, path: &RelPath) -> Option<RelPath> {
        let is_swap = |at: &RelPath| {
            let found = self.changes.binary_search_by(|change| change.path.cmp(at));
            let sides = found.ok().and_then(|n| self.changes[n].before.zip(self.changes[n].after));
            sides.is_some_and(|(before, after)| before.is_dir() != after.is_dir())
        };
        let database = self.databases.iter().find(|it| sqlite::files_of(it).contains(path));
        database
            .cloned()
            .or_else(|| [path.clone()].into_iter().chain(path.ancestors()).find(is_swap))
    }

    /// The contents before and after, if both are text that may be shown. An absent file is empty.
    fn texts(&self, change: &Change) -> Result<Option<[Vec<u8>; 2]>> {
        let path = &change.path;
        let is_readable = |entry: &Entry| entry.kind == EntryKind::File && entry.size <= MAX_TEXT;
        if !change.before.iter().chain(&change.after).all(is_readable)
            || (change.is_rescued() && !self.named.0.contains(path))
            || self.uncaptured.contains_key(path)
            || self.unit_of(path).is_some()
        {
            return Ok(None);
        }
        let read = |entry: Option<Entry>| match entry {
            None => Ok(Vec::new()),
            Some(entry) => match self.merged.get(&entry.id) {
                Some(text) => Ok(text.clone()),
                None => self.guard.bytes(entry.id),
            },
        };
        let texts = [read(change.before)?, read(change.after)?];
        Ok((!texts.iter().any(|text| is_binary(text))).then_some(texts))
    }
}

fn is_edit(change: &Change) -> bool {
    change.before.is_some() && change.after.is_some()
}

fn changes_mode(change: &Change) -> bool {
    change.before.map(|entry| entry.mode) != change.after.map(|entry| entry.mode)
}

fn text_hunk(file: &FileChange, diff: &TextDiff<'_>, edits: &[Edit]) -> Hunk {
    let parts = edits.chunks(1).filter(|_| edits.len() > 1);
    Hunk {
        ids: edits.iter().map(|edit| edit.id.clone()).collect(),
        file: file.clone(),
        patch: diff.patch(edits),
        parts: parts.map(|edit| text_hunk(file, diff, edit)).collect(),
    }
}
