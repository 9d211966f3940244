//! Tells `status` what git has lost, and `why .git` what the store holds.

use std::time::{Duration, Instant};

use chrono::TimeDelta;
use ckpt_api::text::{escape, shell_word, short_commit, size};
use ckpt_api::{Problem, Reason, WhyReply};
use ckpt_core::clock;
use ckpt_core::commits::copy::{CopyStatus, Coverage};
use ckpt_core::commits::recover::{VanishedBranch, VanishedBranches};
use ckpt_core::git::GitDirs;
use ckpt_core::model::{Record, RelPath, is_git_name};
use ckpt_core::store::Filter;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::repos::{Repo, Services};

/// A branch is often deleted on purpose, so after this long that is only mentioned.
const RECENT_LOSS: TimeDelta = TimeDelta::days(1);
const MAX_BRANCHES_NAMED: usize = 5;
/// How long `why` waits for a small repo's first copy.
const FIRST_COPY_WAIT: Duration = Duration::from_secs(10);
const RECOVER_HINT: &str = "`ckptctl recover` brings back what is held.";

#[derive(Default)]
pub struct Report {
    pub problems: Vec<Problem>,
    pub advice: Vec<Problem>,
}

/// Only with `in_full` does it look for deleted branches, which may run git.
pub fn status(services: &Services, repo: &Repo, in_full: bool) -> Result<Report> {
    let mut report = Report::default();
    let max_git_size = services.repo_settings(repo).config.capture.max_git_size;
    for (dir, key) in repo.health().git_repos {
        let place = if dir.is_root() { String::new() } else { format!(" in {dir}") };
        let status = services.copies.status(key);
        if let Some(error) = status.error.clone() {
            report.problems.push(
                Error::from(error).context(format!("commits{place} are not being saved")).into(),
            );
        }
        if let Some((shortfall, hint)) =
            shortfall(&status, max_git_size).filter(|_| max_git_size > 0)
        {
            report.advice.push(Problem::new(
                format!("git's history{place} is not saved in full: {shortfall}"),
                hint,
            ));
        }
    }
    let row = repo.row();
    match GitDirs::find(&row.root).filter(GitDirs::is_whole) {
        Some(git) if in_full => add_vanished_branches(services, repo, &git, &mut report)?,
        Some(_) => {}
        None if row.identity.git.is_some() => {
            if let Some(last) = last_with_git(services, repo)? {
                let message =
                    format!("its .git is gone or damaged; checkpoint {} has it", last.short_id());
                report.problems.push(Problem::new(message, RECOVER_HINT));
            }
        }
        None => {}
    }
    Ok(report)
}

fn add_vanished_branches(
    services: &Services,
    repo: &Repo,
    git: &GitDirs,
    report: &mut Report,
) -> Result<()> {
    let shared = repo.shared_state::<Mutex<VanishedBranches>>();
    // Another request is looking, and may be waiting for git.
    let Some(mut branches) = shared.try_lock_for(Duration::from_secs(1)) else { return Ok(()) };
    // A scan reports a repo that cannot be read.
    if repo.health().git.is_some() {
        return Ok(());
    }
    let Ok(vanished) = branches.find(&services.store.gc_guard(), &repo.id, git) else {
        return Ok(());
    };
    let mut is_recent = false;
    for VanishedBranch { last_seen, .. } in &vanished {
        is_recent |= services
            .store
            .time_of_next(last_seen)?
            .is_none_or(|at| clock::now() - at < RECENT_LOSS);
    }
    let names: Vec<String> = vanished
        .iter()
        .take(MAX_BRANCHES_NAMED)
        .map(|branch| escape(shell_word(&branch.name)))
        .collect();
    let message = match vanished.len() {
        0 => return Ok(()),
        1 => {
            format!("the branch {} is gone, with commits that were not pushed or merged", names[0])
        }
        n => format!("{n} branches are gone, with commits that were not pushed or merged"),
    };
    let hint = format!("If that was a mistake, run `ckptctl recover {}`.", names.join(" "));
    if is_recent { &mut report.problems } else { &mut report.advice }
        .push(Problem::new(message, hint));
    Ok(())
}

/// Why the repo could not be rebuilt even with its remotes, and what to do about that.
fn shortfall(status: &CopyStatus, max_git_size: u64) -> Option<(String, &'static str)> {
    if status.coverage == Some(Coverage::SinceWatching) {
        let limit = size(max_git_size);
        let why = match &status.too_large {
            _ if max_git_size == 0 => "`capture.max_git_size` is 0".into(),
            Some(commit) => format!(
                "commit {} is larger than `capture.max_git_size` ({limit})",
                short_commit(commit)
            ),
            None => format!(
                "it is too large (`capture.max_git_size` is {limit}), so only the commits made since watching began are held"
            ),
        };
        Some((
            why,
            "Push it to a remote, or raise that limit. It may also take at most half of `retention.max_store_size`.",
        ))
    } else if status.has_purged {
        let why = "it has commits that `purge` dropped, and those are not saved again";
        Some((why.into(), "Push it to a remote, or rewrite it without the purged path."))
    } else {
        None
    }
}

/// The answer for a `.git`, or for a path inside one. None for any other path.
pub fn why(services: &Services, repo: &Repo, path: &RelPath) -> Result<Option<WhyReply>> {
    let mut upwards = std::iter::once(path.clone()).chain(path.ancestors());
    let Some(dir) = upwards.find(|above| is_git_name(above.name())).map(|git_dir| git_dir.parent())
    else {
        return Ok(None);
    };
    let is_whole_dir = path.parent() == dir;
    let reply = |protected: bool, explanation: String, hint: String| WhyReply {
        path: path.to_wire(),
        repo: Some(repo.to_wire()),
        protected,
        reason: (!protected).then_some(Reason::GitDirectory),
        explanation,
        hint: Some(hint),
    };
    let Some((_, key)) = repo.health().git_repos.into_iter().find(|(known, _)| *known == dir)
    else {
        let last = last_with_git(services, repo)?.filter(|_| dir.is_root());
        return Ok(last.map(|last| {
            let explanation =
                format!("it is gone or damaged, but checkpoint {} has it", last.short_id());
            reply(is_whole_dir, explanation, RECOVER_HINT.into())
        }));
    };
    services.copies.wait_for_new_commits(&[key], Instant::now() + FIRST_COPY_WAIT);
    let status = services.copies.status(key);
    let shortfall = shortfall(&status, services.repo_settings(repo).config.capture.max_git_size);
    let (is_held, history) = match (&status.error, &shortfall, status.coverage) {
        (Some(error), ..) => (false, format!("commits are not being saved: {error}")),
        (_, Some((why, _)), _) => (false, format!("the history is not saved in full: {why}")),
        (.., Some(Coverage::Whole)) => (true, "the whole history is held".into()),
        (.., Some(_)) => {
            (true, "only the unpushed commits are held, and a recovery fetches the rest".into())
        }
        (.., None) => (false, "the history is still being copied".into()),
    };
    let explanation = if is_whole_dir {
        history
    } else {
        format!("no single file of .git is saved, but {history}")
    };
    let index = if dir.is_root() { " the index," } else { "" };
    let hint = format!(
        "Held: branches, tags, stashes, HEAD,{index} remotes and tracking.\n\
        Not held: hooks, other settings, reflogs and Git LFS objects.\n{}",
        shortfall.map_or(RECOVER_HINT, |(_, hint)| hint)
    );
    Ok(Some(reply(is_held && is_whole_dir, explanation, hint)))
}

fn last_with_git(services: &Services, repo: &Repo) -> Result<Option<Record>> {
    Ok(services.store.newest(Filter { with_refs: true, ..Filter::repo(&repo.id) })?)
}
