//! Reads the commits of a range of work, and the code that others' commits brought into it.

use std::collections::{BTreeSet, HashMap};

use ckpt_core::Result;
use ckpt_core::git::{ChangedFile, GitDirs, Reader, own_commits};
use ckpt_core::model::RelPath;

use super::WorkRange;
use crate::gaps::evidence::{MAX_FILE_BYTES, Versions, WorkCommit};

const MAX_COMMITS: usize = 1000;
/// How many commits have their files read, and how many files of each.
const MAX_OPENED: usize = 100;
/// How many of others' commits are compared with the start of the work.
const MAX_INHERITED: usize = 8;

#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub commits: Vec<WorkCommit>,
    /// The blobs that a path had in commits which were pulled or checked out.
    pub inherited: HashMap<RelPath, Vec<String>>,
    /// Other branches that the work made commits on.
    pub unmerged_branches: BTreeSet<String>,
}

pub fn read(git: &dyn Reader, dirs: &GitDirs, range: &WorkRange, head: &str) -> Result<History> {
    let first = range.first_commit.as_deref().filter(|id| git.has_commit(id).unwrap_or(false));
    let all = git.commits(first, head, MAX_COMMITS)?;
    let began = range.began.timestamp();
    let moves = git.reflog(MAX_COMMITS).unwrap_or_default();
    let recent = &moves[..moves.iter().take_while(|step| step.at >= began).count()];
    // Git's times are whole seconds, so within the first second the time of the commit's file decides.
    let is_recent = |id: &str, at: i64| {
        at > began || (at == began && dirs.loose_object_mtime(id) > Some(range.began.into()))
    };
    let own = own_commits(&all, recent, git.settings()?.email.as_deref(), is_recent);

    let mut history = History::default();
    for commit in &all {
        // A merge that fast-forwards leaves no commit, only an entry in the reflog.
        let merge = recent.iter().position(|step| step.to == commit.id && step.is_merge());
        let merged_into = merge.and_then(|at| moves.get(at + 1));
        let is_own = own.contains(commit.id.as_str());
        if !is_own && merged_into.is_none() {
            continue;
        }
        let before = merged_into.map(|step| &step.to).or(commit.parents.first());
        let opened = history.commits.len() < MAX_OPENED;
        let changes = before.filter(|_| opened).and_then(|from| git.changes(from, &commit.id).ok());
        let changes = changes.unwrap_or_default();
        let is_merge = commit.parents.len() > 1 || merged_into.is_some();
        history.commits.push(WorkCommit {
            id: commit.id.clone(),
            message: commit.message.clone(),
            is_own,
            is_merge,
            paths: changes.iter().map(|change| change.path.clone()).collect(),
            files: if is_merge { Vec::new() } else { contents(git, &changes)? },
        });
    }
    history.commits.reverse();
    // Finds each checkout that left a branch straight after a commit which HEAD does not have.
    for [leaving, last] in recent.array_windows().filter(|_| range.end.is_none()) {
        let names = leaving.message.strip_prefix("checkout: moving from ");
        if last.made_a_commit()
            && is_recent(&last.to, last.at)
            && all.iter().all(|commit| commit.id != last.to)
            && let Some(branch) = names.and_then(|names| names.split(' ').next())
            && git.branch_tip(branch).is_ok_and(|tip| tip.as_ref() == Some(&last.to))
        {
            history.unmerged_branches.insert(branch.into());
        }
    }

    // The commits of others that the work was built on.
    let own_commits = all.iter().filter(|commit| own.contains(commit.id.as_str()));
    let bases: BTreeSet<&str> = own_commits
        .flat_map(|commit| commit.parents.iter().map(String::as_str))
        .chain([head])
        .filter(|id| !own.contains(id) && Some(*id) != first)
        .collect();
    for base in bases.into_iter().take(MAX_INHERITED) {
        let blobs: Vec<(RelPath, String)> = match first {
            Some(first) => {
                let changes = git.changes(first, base)?.into_iter();
                changes.filter_map(|change| Some((change.path, change.after?))).collect()
            }
            None => {
                let files = git.files_of(base)?.into_iter();
                files.map(|file| (file.path, hex::encode(file.oid))).collect()
            }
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
    let ids: Vec<&str> = ids.map(String::as_str).collect();
    let mut found = HashMap::new();
    if !ids.is_empty() {
        git.blobs(&ids, MAX_FILE_BYTES, &mut |id, bytes| {
            found.insert(id.into(), bytes);
            Ok(())
        })?;
    }
    Ok(found)
}

fn contents(git: &dyn Reader, changes: &[ChangedFile]) -> Result<Vec<Versions>> {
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
