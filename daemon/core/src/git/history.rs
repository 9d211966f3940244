//! Commits and the reflog, and which commits the user made.

use std::collections::HashSet;

use crate::model::RelPath;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub message: String,
    pub author_email: String,
    /// In seconds since 1970.
    pub authored_at: i64,
}

/// An entry of a reflog.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReflogEntry {
    pub to: String,
    pub at: i64,
    pub message: String,
}

/// A file that differs between two commits, with the ids of its blobs.
#[non_exhaustive]
pub struct ChangedFile {
    pub path: RelPath,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

impl ReflogEntry {
    pub fn is_merge(&self) -> bool {
        self.message.starts_with("merge ") || self.message.starts_with("commit (merge)")
    }

    pub fn made_a_commit(&self) -> bool {
        let verbs = ["commit", "cherry-pick", "revert", "am:"];
        verbs.iter().any(|verb| self.message.starts_with(verb))
            || self.message.contains(": Merge made")
    }
}

/// The ids of the commits that the user made lately, and did not pull or check out. `is_recent`
/// gets a commit's id and its reflog or author time. A commit from another worktree, or one that a
/// server rebased or squashed, is not in the reflog, and is recognized by its author.
pub fn own_commits<'a>(
    commits: &'a [Commit],
    reflog: &[ReflogEntry],
    email: Option<&str>,
    is_recent: impl Fn(&str, i64) -> bool,
) -> HashSet<&'a str> {
    let made =
        reflog.iter().filter(|entry| entry.made_a_commit() && is_recent(&entry.to, entry.at));
    let logged: HashSet<&str> = made.map(|entry| entry.to.as_str()).collect();
    let is_own = |commit: &&Commit| {
        let by_user = email.is_none_or(|email| commit.author_email.eq_ignore_ascii_case(email));
        logged.contains(commit.id.as_str())
            || (by_user && is_recent(&commit.id, commit.authored_at))
    };
    commits.iter().filter(is_own).map(|commit| commit.id.as_str()).collect()
}
