//! What git says of a stretch of work: its commits, and the code that others' commits brought in.

use std::collections::{BTreeSet, HashMap};

use ckpt_core::Result;
use ckpt_core::git::{Changed, GitDirs, Reader, made_here};
use ckpt_core::model::RelPath;

use super::Stretch;
use crate::gaps::{MAX_TEXT, OwnCommit, Versions};

const MAX_COMMITS: usize = 1000;
/// Of how many commits the files are read, and how many files of each.
const MAX_OPENED: usize = 100;
const MAX_INHERITED: usize = 8;

#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub commits: Vec<OwnCommit>,
    /// The blobs that a path had in commits which were pulled or checked out.
    pub inherited: HashMap<RelPath, Vec<String>>,
    /// The branches that it made commits on, and left unmerged.
    pub elsewhere: BTreeSet<String>,
}

pub fn read(git: &dyn Reader, dirs: &GitDirs, stretch: &Stretch, head: &str) -> Result<History> {
    let first = stretch.first_commit.as_deref().filter(|id| git.has_commit(id).unwrap_or(false));
    let (all, began) = (git.commits(first, head, MAX_COMMITS)?, stretch.began.timestamp());
    let moves = git.moves(MAX_COMMITS).unwrap_or_default();
    let recent = &moves[..moves.iter().take_while(|step| step.at >= began).count()];
    // Git's times are whole seconds, so within the first one the commit's file has to tell.
    let is_recent = |id: &str, at: i64| {
        at > began || (at == began && dirs.written_at(id) > Some(stretch.began.into()))
    };
    let own = made_here(&all, recent, git.settings()?.email.as_deref(), is_recent);

    let mut history = History::default();
    for commit in &all {
        // A merge that fast-forwards leaves no commit, only a move.
        let merged_into = recent
            .iter()
            .position(|step| step.to == commit.id && step.is_merge())
            .and_then(|at| moves.get(at + 1));
        let is_own = own.contains(commit.id.as_str());
        if !is_own && merged_into.is_none() {
            continue;
        }
        let before = merged_into.map(|step| &step.to).or(commit.parents.first());
        let opened = history.commits.len() < MAX_OPENED;
        let changes = before.filter(|_| opened).and_then(|from| git.changes(from, &commit.id).ok());
        let changes = changes.unwrap_or_default();
        let is_merge = commit.parents.len() > 1 || merged_into.is_some();
        history.commits.push(OwnCommit {
            id: commit.id.clone(),
            message: commit.message.clone(),
            is_own,
            is_merge,
            paths: changes.iter().map(|change| change.path.clone()).collect(),
            files: if is_merge { Vec::new() } else { contents(git, &changes)? },
        });
    }
    history.commits.reverse();
    for [leaving, last] in recent.array_windows().filter(|_| stretch.end.is_none()) {
        let left = leaving
            .message
            .strip_prefix("checkout: moving from ")
            .and_then(|names| names.split(' ').next());
        if last.made_a_commit()
            && is_recent(&last.to, last.at)
            && all.iter().all(|commit| commit.id != last.to)
            && let Some(branch) = left.filter(|branch| {
                git.branch_tip(branch).is_ok_and(|tip| tip.as_ref() == Some(&last.to))
            })
        {
            history.elsewhere.insert(branch.into());
        }
    }

    let parents = all.iter().filter(|commit| own.contains(commit.id.as_str()));
    let borders: BTreeSet<&str> = parents
        .flat_map(|commit| commit.parents.iter().map(String::as_str))
        .chain([head])
        .filter(|id| !own.contains(id) && Some(*id) != first)
        .collect();
    for border in borders.into_iter().take(MAX_INHERITED) {
        let blobs: Vec<(RelPath, String)> = match first {
            Some(first) => {
                let changes = git.changes(first, border)?.into_iter();
                changes.filter_map(|change| Some((change.path, change.after?))).collect()
            }
            None => git
                .files_of(border)?
                .into_iter()
                .map(|file| (file.path, hex::encode(file.oid)))
                .collect(),
        };
        for (path, blob) in blobs {
            history.inherited.entry(path).or_default().push(blob);
        }
    }
    Ok(history)
}

pub fn blobs<'a>(
    git: &dyn Reader,
    ids: impl Iterator<Item = &'a String>,
) -> Result<HashMap<String, Vec<u8>>> {
    let (ids, mut found) = (ids.map(String::as_str).collect::<Vec<_>>(), HashMap::new());
    if !ids.is_empty() {
        git.blobs(&ids, MAX_TEXT, &mut |id, bytes| {
            found.insert(id.into(), bytes);
            Ok(())
        })?;
    }
    Ok(found)
}

fn contents(git: &dyn Reader, changes: &[Changed]) -> Result<Vec<Versions>> {
    let written = || changes.iter().filter(|change| change.after.is_some()).take(MAX_OPENED);
    let found = blobs(git, written().flat_map(|change| change.before.iter().chain(&change.after)))?;
    let read = |id: &Option<String>| found.get(id.as_ref()?).cloned();
    let versions = written().map(|change| Versions {
        path: change.path.clone(),
        before: read(&change.before),
        after: read(&change.after),
        inherited: Vec::new(),
    });
    Ok(versions.collect())
}
