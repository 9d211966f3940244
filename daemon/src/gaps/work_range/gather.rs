//! Reads what a stretch of work added, for the rules to judge.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ckpt_api::text;
use ckpt_core::model::diff::{Change, Shown, show};
use ckpt_core::model::{Entry, EntryKind, NoteRow, RelPath, SessionRow, Trees};

use super::commits::{self, History};
use super::{CONSIDERED, Stretch};
use crate::error::Result;
use crate::gaps::{self, Evidence, MAX_TEXT, Versions};
use crate::notes::CurrentTree;

const MAX_READ: u64 = 64 << 20;
const JOURNAL_READ: u32 = 2000;

pub struct Gathered {
    pub changes: Vec<Shown>,
    pub note: Option<NoteRow>,
    pub evidence: Evidence,
    pub warnings: Vec<String>,
}

pub fn gather(now: &CurrentTree<'_>, stretch: &Stretch) -> Result<Gathered> {
    let mut sessions = now.store.sessions(&now.repo, "", CONSIDERED)?;
    sessions.retain(|row| row.active_at > stretch.began || Some(&*row.id) == stretch.session_id());
    let (ours, others): (Vec<_>, Vec<_>) =
        sessions.into_iter().partition(|row| stretch.session_id().is_none_or(|id| id == row.id));
    let mut changes = now.edits_between(stretch.base.snapshot.tree, stretch.last_tree(now))?;
    let theirs = only_theirs(&ours, &others);
    changes.retain(|change| !theirs.contains(change.path.to_wire().path.as_str()));

    let mut warnings = Vec::new();
    let history = history(now, stretch).unwrap_or_else(|error| {
        warnings.push(error.within("the commits were not looked at").message);
        History::default()
    });
    warnings.extend(history.elsewhere.iter().map(|branch| {
        format!("the commits made on {branch} are not looked at while it is not checked out")
    }));
    let note = stretch.note(now)?;
    let mut evidence = Evidence::new(versions(now, &changes, &history, &mut warnings)?);
    let added = changes.iter().filter(|change| change.file_before().is_none());
    evidence.new_paths = added
        .map(|change| change.path.clone())
        .filter(|path| !history.inherited.contains_key(path))
        .collect();
    evidence.commits = history.commits;
    evidence.note = note.as_ref().filter(|row| !row.derived).map(|row| row.note.clone());
    for session in ours {
        let journal = now.store.journal(&now.repo, &session.id, JOURNAL_READ)?;
        evidence.journal.extend(journal.into_iter().filter(|entry| entry.at >= stretch.began));
        evidence.sessions.push(session.state);
    }
    evidence.migrations = migrations(now, stretch, &evidence.new_paths)?;
    evidence.leftovers = leftovers(now, stretch, &changes, &evidence)?;
    Ok(Gathered { changes: show(&changes, &now.capture.context), note, evidence, warnings })
}

/// The files that other sessions changed meanwhile, and ours did not.
fn only_theirs<'a>(ours: &'a [SessionRow], others: &'a [SessionRow]) -> HashSet<&'a str> {
    let files = |rows: &'a [SessionRow]| -> HashSet<&'a str> {
        let agents = rows.iter().filter(|row| super::is_agent(row));
        agents
            .flat_map(|row| &row.state.files_changed)
            .map(|file| file.trim_end_matches(" (deleted)"))
            .collect()
    };
    &files(others) - &files(ours)
}

fn history(now: &CurrentTree<'_>, stretch: &Stretch) -> Result<History> {
    let head = match &stretch.end {
        Some(end) => end.details.head.as_ref(),
        None => now.capture.git_state().map(|git| &git.head),
    };
    match now.capture.git().zip(head.and_then(|head| head.head.as_deref())) {
        Some((git, head)) => {
            Ok(git.dirs.read(|reader| commits::read(reader, &git.dirs, stretch, head))?)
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
    let is_text =
        |entry: &Entry| entry.kind == EntryKind::File && !entry.rescued && entry.size <= MAX_TEXT;
    let sides = |change: &Change| [change.file_before().copied(), change.file_after().copied()];
    let mut wanted: Vec<&Change> = changes
        .iter()
        .filter(|change| {
            sides(change).iter().flatten().all(is_text) && !gaps::is_foreign(&change.path)
        })
        .collect();
    let (all, mut bytes) = (wanted.len(), 0);
    wanted.retain(|change| {
        bytes += sides(change).iter().flatten().map(|entry| entry.size).sum::<u64>();
        bytes <= MAX_READ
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
        let located = |error: ckpt_core::Error| error.within(&change.path);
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
fn migrations(now: &CurrentTree<'_>, stretch: &Stretch, added: &[RelPath]) -> Result<Vec<RelPath>> {
    let (trees, mut listed) = (now.trees(), Vec::new());
    let dirs: BTreeSet<RelPath> =
        added.iter().filter_map(gaps::migration_of).map(|path| path.parent()).collect();
    for dir in dirs {
        if let Some(entry) = trees.entry_at(stretch.last_tree(now), &dir)?.filter(Entry::is_dir) {
            listed.extend(trees.tree(entry.id)?.0.iter().map(|(name, _)| dir.join(name)));
        }
    }
    Ok(listed)
}

/// Backups are often ignored, so beside the new paths it looks on disk: next to the changed
/// files, and at what the session's commands named.
fn leftovers(
    now: &CurrentTree<'_>,
    stretch: &Stretch,
    changes: &[Change],
    evidence: &Evidence,
) -> Result<BTreeSet<RelPath>> {
    let mut found: BTreeSet<RelPath> =
        evidence.new_paths.iter().filter_map(gaps::backup_of).collect();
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
    let (trees, began) = (now.trees(), stretch.began.timestamp_nanos_opt().unwrap_or_default());
    for path in beside.chain(named).filter_map(|path| gaps::backup_of(&path)) {
        let on_disk = path.on_disk(&now.root).symlink_metadata();
        let is_recent =
            on_disk.is_ok_and(|facts| facts.ctime() * 1_000_000_000 + facts.ctime_nsec() > began);
        if is_recent && stretch.end.is_none() && trees.entry_at(now.tree(), &path)?.is_none() {
            found.insert(path);
        }
    }
    let mut new = BTreeSet::new();
    for path in found {
        if trees.entry_at(stretch.base.snapshot.tree, &path)?.is_none() {
            new.insert(path);
        }
    }
    Ok(new)
}
