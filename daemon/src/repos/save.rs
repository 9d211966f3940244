//! Requests that make a checkpoint.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_api::{
    Code, EventRequest, Evidence, Kind, Place, SaveRequest, Saved, TestResult, WatchReply,
    WatchRequest, WhyReply,
};
use ckpt_core::history::reference::check_name;
use ckpt_core::history::{Committed, Label};
use ckpt_core::model::Origin;
use ckpt_core::working_copy::Depth;

use super::daemon::Daemon;
use super::lookup::{WatchCause, Watching};
use super::repo::Repo;
use super::{paths, resolve};
use crate::error::{Error, Result};
use crate::wire::ToWire;

/// The limit on a label's message, session, tags and variables together. Every listing includes them.
const MAX_LABEL_BYTES: usize = 64 << 10;
const COMMITS_TIMEOUT: Duration = Duration::from_secs(30);

pub fn watch(daemon: &Arc<Daemon>, request: WatchRequest) -> Result<WatchReply> {
    let Watching { repo, already_watched } =
        daemon.start_watching(&request.place, WatchCause::Watch { force: request.force })?;
    let Saved { checkpoint, warnings, .. } =
        save_checkpoint(daemon, &repo, &request.place, Label::auto(Origin::Watch), Depth::Changes)?;
    Ok(WatchReply { repo: repo.to_wire(), already_watched, checkpoint, warnings })
}

pub fn save(daemon: &Arc<Daemon>, request: SaveRequest) -> Result<Saved> {
    let SaveRequest { place, name, message, mut tags, session, rescan, env } = request;
    if let Some(name) = &name {
        check_name(name)?;
    }
    tags.sort();
    tags.dedup();
    let label = check_size(Label {
        name,
        description: message,
        tags,
        session,
        env,
        ..Label::new(Kind::Manual, Origin::Save)
    })?;
    let repo = daemon.start_watching(&place, WatchCause::Save)?.repo;
    let depth = if rescan { Depth::Walk } else { Depth::Changes };
    save_checkpoint(daemon, &repo, &place, label, depth)
}

pub fn event(daemon: &Arc<Daemon>, request: EventRequest) -> Result<Saved> {
    let EventRequest { place, kind, message, session, env } = request;
    let kind = resolve::kind(&kind, &Kind::EVENTS)?;
    let test = matches!(kind, Kind::TestsPassing | Kind::Verified)
        .then(|| TestResult::new(Evidence::Asserted, true));
    let label = check_size(Label {
        is_unattributed: kind == Kind::Auto && session.is_none() && message.is_none(),
        description: message,
        session,
        test,
        env,
        ..Label::new(kind, Origin::Event)
    })?;
    let repo = daemon.start_watching(&place, WatchCause::Event)?.repo;
    let depth = if kind == Kind::Verified { Depth::Walk } else { Depth::Changes };
    save_checkpoint(daemon, &repo, &place, label, depth)
}

fn check_size(label: Label) -> Result<Label> {
    let texts =
        label.description.iter().chain(&label.session).chain(&label.tags).chain(label.env.values());
    if texts.map(|text| text.len() + 1).sum::<usize>() > MAX_LABEL_BYTES {
        let message = "the message and tags are over 64 KiB; nothing was saved";
        return Err(Error::new(Code::Limit, message, "Shorten them and save again."));
    }
    Ok(label)
}

fn save_checkpoint(
    daemon: &Arc<Daemon>,
    repo: &Arc<Repo>,
    place: &Place,
    label: Label,
    depth: Depth,
) -> Result<Saved> {
    let waits_for_commits = label.kind != Kind::Auto || label.origin == Origin::Watch;
    let mut locked = repo.lock(daemon)?;
    let Committed { record, duplicate, .. } = locked.checkpoint(label, depth)?;
    let mut warnings = daemon.warnings(repo);
    if record.is_bisect_checkout() {
        warnings.push("a bisect has an older state in the work tree, and that was saved".into());
    }
    // Whoever saves from inside an ignored directory believes that it is being saved.
    if let Ok(dir) = place.absolute_path()
        && dir.is_dir()
        && let Ok(dir) = paths::relative(repo, &dir)
        && let WhyReply { protected: false, path, explanation, .. } = locked.why(&dir)?
    {
        let root = repo.to_wire().root;
        let hint = "If it is a git repo, `ckptctl watch` at its top gives it a history of its own.";
        warnings.push(format!("{path} is not saved with {root}: {explanation}. {hint}"));
    }
    drop(locked);
    if waits_for_commits && !wait_for_commits(daemon, repo, record.parent.is_none()) {
        let hint = "`ckptctl why .git` says when they are.";
        warnings
            .push(format!("the files are saved, but git's commits are not all copied yet. {hint}"));
    }
    let is_copying = daemon.repo_settings(repo).config.capture.max_git_size > 0;
    for commit in repo
        .git_keys()
        .into_iter()
        .filter_map(|key| daemon.copies.status(key).too_large)
        .filter(|_| is_copying)
    {
        let commit = ckpt_api::text::short_commit(&commit);
        warnings.push(format!(
            "commit {commit} is not saved: it is larger than `capture.max_git_size`."
        ));
    }
    Ok(Saved { checkpoint: record.to_wire(repo.to_wire()), duplicate, warnings })
}

/// Returns whether every unpushed commit is stored. A first checkpoint does not wait for a long history.
fn wait_for_commits(daemon: &Daemon, repo: &Repo, is_first: bool) -> bool {
    let mut deadline = Instant::now() + COMMITS_TIMEOUT;
    if is_first {
        daemon.wait_for_new_commits(repo, COMMITS_TIMEOUT);
        deadline = Instant::now();
    }
    daemon.copies.wait_for_unpushed_commits(&repo.git_keys(), deadline)
}
