//! Reads what a range of work did, for the rules to check.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ckpt_api::text;
use ckpt_core::model::{Change, Entry, EntryKind, NoteRow, RelPath, SessionRow, ShownChange, show};
use ckpt_core::tree::Trees;

use super::commits::{self, History};
use super::{MAX_ROWS, WorkRange};
use crate::error::Result;
use crate::gaps::evidence::{Evidence, MAX_FILE_BYTES, Versions};
use crate::gaps::paths;
use crate::notes::CurrentTree;

const MAX_TOTAL_BYTES: u64 = 64 << 20;
const MAX_JOURNAL_ENTRIES: u32 = 2000;

pub struct Gathered {
    pub changes: Vec<ShownChange>,
    pub note: Option<NoteRow>,
    pub evidence: Evidence,
    pub warnings: Vec<String>,
}

pub fn gather(now: &CurrentTree<'_>, range: &WorkRange) -> Result<Gathered> {
    let mut sessions = now.guard.sessions(&now.repo, "", MAX_ROWS)?;
    sessions.retain(|row| row.active_at > range.began || Some(&*row.id) == range.session_id());
    let (ours, others): (Vec<_>, Vec<_>) =
        sessions.into_iter().partition(|row| range.session_id().is_none_or(|id| id == row.id));
    let mut changes = now.edits_between(range.base.snapshot.tree, range.last_tree(now))?;
    let theirs = changed_only_by_others(&ours, &others);
    changes.retain(|change| !theirs.contains(change.path.to_wire().path.as_str()));

    let mut warnings = Vec::new();
    let history = history(now, range).unwrap_or_else(|error| {
        warnings.push(error.context("the commits were not looked at").message);
        History::default()
    });
    warnings.extend(history.unmerged_branches.iter().map(|branch| {
        format!("the commits made on {branch} are not looked at while it is not checked out")
    }));
    let note = range.note(now)?;
    let mut evidence = Evidence::new(versions(now, &changes, &history, &mut warnings)?);
    for change in &changes {
        if change.file_before().is_none() && !history.inherited.contains_key(&change.path) {
            evidence.new_paths.push(change.path.clone());
        }
    }
    evidence.commits = history.commits;
    evidence.note = note.as_ref().filter(|row| !row.derived).map(|row| row.note.clone());
    for session in ours {
        let journal = now.guard.journal(&now.repo, &session.id, MAX_JOURNAL_ENTRIES)?;
        evidence.journal.extend(journal.into_iter().filter(|entry| entry.at >= range.began));
        evidence.sessions.push(session.state);
    }
    evidence.migrations = migrations(now, range, &evidence.new_paths)?;
    evidence.leftovers = leftovers(now, range, &changes, &evidence)?;
    Ok(Gathered { changes: show(&changes, &now.capture.context), note, evidence, warnings })
}

/// The files that other sessions changed meanwhile, and ours did not.
fn changed_only_by_others<'a>(
    ours: &'a [SessionRow],
    others: &'a [SessionRow],
) -> HashSet<&'a str> {
    let files = |rows: &'a [SessionRow]| -> HashSet<&'a str> {
        let agents = rows.iter().filter(|row| super::is_agent(row));
        let files = agents.flat_map(|row| &row.state.files_changed);
        files.map(|file| file.trim_end_matches(" (deleted)")).collect()
    };
    &files(others) - &files(ours)
}

fn history(now: &CurrentTree<'_>, range: &WorkRange) -> Result<History> {
    let head = match &range.end {
        Some(end) => end.details.head.as_ref(),
        None => now.capture.git_state().map(|git| &git.head),
    };
    match now.capture.git().zip(head.and_then(|head| head.head.as_deref())) {
        Some((git, head)) => {
            Ok(git.dirs.read(|reader| commits::read(reader, &git.dirs, range, head))?)
        }
        None => Ok(History::default()),
    }
}

fn versions(
    now: &CurrentTree<'_>,
    changes: &[Change],
    history: &History,
    warnings: &mut Vec<String>,
) -> Result<Vec<Versions>> {
    // A rescued file's contents are shown only to whoever names it.
    let is_text = |entry: &Entry| {
        entry.kind == EntryKind::File && !entry.rescued && entry.size <= MAX_FILE_BYTES
    };
    let sides = |change: &Change| [change.file_before().copied(), change.file_after().copied()];
    let mut wanted: Vec<&Change> = changes.iter().collect();
    wanted.retain(|change| sides(change).iter().flatten().all(is_text));
    wanted.retain(|change| !paths::is_vendored_or_built(&change.path));
    let all = wanted.len();
    let mut bytes = 0;
    wanted.retain(|change| {
        bytes += sides(change).iter().flatten().map(|entry| entry.size).sum::<u64>();
        bytes <= MAX_TOTAL_BYTES
    });
    if wanted.len() < all {
        let unread = text::count(all - wanted.len(), "file");
        warnings.push(format!(
            "the change is over 64 MiB of text, so the lines of {unread} were not read"
        ));
    }
    let ids = |change: &Change| history.inherited.get(&change.path).into_iter().flatten();
    let read_all = |git: &dyn ckpt_core::git::Reader| {
        commits::blobs(git, wanted.iter().flat_map(|change| ids(change)))
    };
    let blobs = now.capture.git().and_then(|git| git.dirs.read(read_all).ok()).unwrap_or_default();
    let read = |change: &&Change| {
        let [before, after] =
            sides(change).map(|side| side.map(|entry| now.guard.bytes(entry.id)).transpose());
        let located = |error: ckpt_core::Error| error.context(&change.path);
        Ok(Versions {
            path: change.path.clone(),
            before: before.map_err(located)?,
            after: after.map_err(located)?,
            inherited: ids(change).filter_map(|id| blobs.get(id).cloned()).collect(),
        })
    };
    wanted.iter().map(read).collect()
}

/// Everything in each directory that a migration was added to.
fn migrations(now: &CurrentTree<'_>, range: &WorkRange, added: &[RelPath]) -> Result<Vec<RelPath>> {
    let (trees, mut listed) = (now.trees(), Vec::new());
    let dirs: BTreeSet<RelPath> =
        added.iter().filter_map(paths::migration_of).map(|path| path.parent()).collect();
    for dir in dirs {
        if let Some(entry) = trees.entry_at(range.last_tree(now), &dir)?.filter(Entry::is_dir) {
            listed.extend(trees.tree(entry.id)?.0.iter().map(|(name, _)| dir.join(name)));
        }
    }
    Ok(listed)
}

/// Backups are often ignored, so this also looks on disk: next to the changed files, and at the
/// paths that the session's commands named.
fn leftovers(
    now: &CurrentTree<'_>,
    range: &WorkRange,
    changes: &[Change],
    evidence: &Evidence,
) -> Result<BTreeSet<RelPath>> {
    let mut found: BTreeSet<RelPath> =
        evidence.new_paths.iter().filter_map(paths::backup_of).collect();
    let dirs: BTreeSet<RelPath> =
        changes.iter().map(|change| change.path.parent()).chain([RelPath::root()]).collect();
    let beside = dirs.iter().flat_map(|dir| {
        let entries = dir.on_disk(&now.root).read_dir().into_iter().flatten().flatten();
        entries.map(|entry| dir.join(entry.file_name().as_bytes()))
    });
    let words =
        evidence.steps().filter_map(|step| step.command.as_deref()).flat_map(str::split_whitespace);
    let named = words.filter_map(|word| {
        let path = now.root.join(Path::new(word.trim_matches(['\'', '"', ';'])));
        RelPath::below(&now.root, &ckpt_api::without_dots(&path))
    });
    let trees = now.trees();
    let began = range.began.timestamp_nanos_opt().unwrap_or_default();
    for path in beside.chain(named).filter_map(|path| paths::backup_of(&path)) {
        let Ok(stat) = path.on_disk(&now.root).symlink_metadata() else { continue };
        let is_recent = stat.ctime() * 1_000_000_000 + stat.ctime_nsec() > began;
        if is_recent && range.end.is_none() && trees.entry_at(now.tree(), &path)?.is_none() {
            found.insert(path);
        }
    }
    let mut new = BTreeSet::new();
    for path in found {
        if trees.entry_at(range.base.snapshot.tree, &path)?.is_none() {
            new.insert(path);
        }
    }
    Ok(new)
}
