//! Requests that report on the daemon, its repos and their settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ckpt_api::config::REPO_FILE;
use ckpt_api::{
    ConfigReply, DaemonInfo, Kind, Place, Problem, ProgressReply, RepoState, RepoStatus,
    StatusReply, WhyReply, text, without_dots,
};
use ckpt_core::model::{Context, RelPath};
use ckpt_core::store::Filter;
use ckpt_core::working_copy::Depth;

use crate::commits::report;
use crate::error::Result;
use crate::maintenance::Maintenance;
use crate::repos::reservations::has_unfinished_bisect;
use crate::repos::{Daemon, Repo, paths};
use crate::wire::{self, ToWire};

const LOW_FREE_BYTES: u64 = 256 << 20;
const MAX_BUSY_FILES_NAMED: usize = 5;

pub fn named_repo(daemon: &Arc<Daemon>, place: &Place) -> Result<Option<Arc<Repo>>> {
    if *place == Place::default() { Ok(None) } else { daemon.find_repo(place) }
}

pub fn info(daemon: &Arc<Daemon>) -> Result<DaemonInfo> {
    Ok(daemon.info())
}

pub fn stop(daemon: &Arc<Daemon>) -> Result<DaemonInfo> {
    daemon.stop.request();
    Ok(daemon.info())
}

pub fn status(daemon: &Arc<Daemon>, place: Place) -> Result<StatusReply> {
    let here = named_repo(daemon, &place)?;
    daemon.reconcile_all();
    let mut repos = Vec::new();
    for repo in daemon.registry.all() {
        repos.push(repo_status(
            daemon,
            &repo,
            here.as_ref().is_some_and(|here| here.id == repo.id),
        )?);
    }
    let settings = daemon.settings();
    let store_bytes = daemon.store.used_bytes()?;
    let max_store_bytes = settings.config.retention.max_store_size;

    let maintenance = Maintenance::of(daemon);
    let mut problems: Vec<Problem> = settings.problems().collect();
    problems.extend(maintenance.failure.lock().clone().map(Problem::from));
    if store_bytes > max_store_bytes {
        let taken =
            format!("the store takes {}, which is over max_store_size", text::size(store_bytes));
        problems.push(Problem::new(
            maintenance.over_cap.lock().clone().unwrap_or(taken),
            "`ckptctl prune --all-repos --dry-run` shows what is kept and why. Delete some of it, `ckptctl purge` a large file, or raise the cap.",
        ));
    }
    if let Some(free) = daemon.store.free_bytes().filter(|&free| free < LOW_FREE_BYTES) {
        let message = format!("the store's disk is nearly full: {} are free", text::size(free));
        problems.push(Problem::new(message, "Free some space, or checkpoints will start to fail."));
    }
    let (damaged, missing) = daemon.store.damaged_and_missing()?;
    for (count, what) in [(damaged, "damaged object"), (missing, "missing object")] {
        if count > 0 {
            let message = format!("the store has {}", text::count(count, what));
            let hint = "Check the disk, and run `ckptctl check --repair`.";
            problems.push(Problem::new(message, hint));
        }
    }
    let repo =
        here.and_then(|here| repos.iter().find(|status| status.repo.id == here.id.0).cloned());
    Ok(StatusReply { daemon: daemon.info(), repo, repos, store_bytes, max_store_bytes, problems })
}

/// Whether it was a linked worktree that git has been told to forget, as by `git worktree remove`.
fn is_removed_worktree(daemon: &Daemon, repo: &Repo) -> bool {
    let guard = daemon.store.gc_guard();
    let git_dir = || {
        let context: Context =
            guard.json(guard.newest(Filter::own(&repo.id)).ok()??.snapshot.context).ok()?;
        let (_, rules) = context.repos.into_iter().find(|(path, _)| path.is_root())?;
        let git_file = text::decode(&rules.git_file?);
        Some(without_dots(&repo.root().join(git_file.strip_prefix("gitdir:")?.trim())))
    };
    // That directory is `worktrees/NAME` in the main repo's git directory.
    let is_forgotten =
        |dir: PathBuf| !dir.exists() && dir.ancestors().nth(2).is_some_and(Path::exists);
    repo.row().identity.linked_worktree && git_dir().is_some_and(is_forgotten)
}

fn repo_status(daemon: &Daemon, repo: &Repo, is_here: bool) -> Result<RepoStatus> {
    let row = repo.row();
    let health = repo.health();
    let state = repo.state();
    let mut problems = Vec::new();
    if health.restore_interrupted && has_unfinished_bisect(&daemon.store, repo) {
        let message = "a bisect was interrupted, so the work tree has files of an older state";
        problems.push(Problem::new(message, "Run `ckptctl undo` to get your own files back."));
    } else if health.restore_interrupted {
        let hint = "Run the restore again to finish it, or `ckptctl undo` to go back to before it.";
        let message = "a restore was interrupted, so the files are partly old and partly new";
        problems.push(Problem::new(message, hint));
    }
    problems.extend(health.resume.map(Problem::from));
    if state == RepoState::Missing && !is_removed_worktree(daemon, repo) {
        let dir = text::escape(text::shell_word(&row.root.to_string_lossy()));
        let command = if row.identity.git.is_some() { "recover" } else { "restore latest" };
        let hint = format!(
            "Its checkpoints are kept for 30 days, and `ckptctl -C {dir} {command}` brings it back. If you deleted it on purpose, run `ckptctl -C {dir} unwatch`."
        );
        problems.push(Problem::new("its directory is gone", hint));
    }
    let mut advice = Vec::from_iter(advise_on_busy_files(&repo.busy_files()));
    if state == RepoState::Watched {
        problems.extend(daemon.repo_settings(repo).problems());
        problems.extend(health.capture.into_iter().chain(health.git).map(Problem::from));
        let poll_reason = health.watcher.as_ref().and_then(|report| report.poll_reason.clone());
        problems.extend(poll_reason.map(wire::polling_problem));
        let commits = report::status(daemon, repo, is_here)?;
        problems.extend(commits.problems);
        advice.extend(commits.advice);
    }
    let latest = daemon.store.newest(Filter::own(&repo.id))?;
    let newest_of =
        |kind| daemon.store.newest(Filter { kind: Some(kind), ..Filter::own(&repo.id) });
    let passes = [newest_of(Kind::TestsPassing)?, newest_of(Kind::Verified)?];
    let last_pass = passes.into_iter().flatten().max_by_key(|record| record.order);
    Ok(RepoStatus {
        last_pass: last_pass.map(|record| record.to_wire(repo.to_wire())),
        repo: repo.to_wire(),
        state,
        watcher: health.watcher.as_ref().map(|report| report.mode),
        watches: health.watcher.map_or(0, |report| report.watches),
        checkpoints: daemon.store.count_checkpoints(&repo.id)?,
        latest: latest.map(|record| record.to_wire(repo.to_wire())),
        files_read: repo.progress.files_read(),
        last_test: daemon.store.test_runs(&repo.id, 1)?.pop().map(|(_, run)| run),
        missed_hooks: health.missed_hooks,
        problems,
        advice,
    })
}

fn advise_on_busy_files(files: &[RelPath]) -> Option<Problem> {
    let files = &files[..files.len().min(MAX_BUSY_FILES_NAMED)];
    let names: Vec<String> = files.iter().map(RelPath::to_string).collect();
    let patterns: Vec<String> = files.iter().map(pattern_for).collect();
    let message = format!("always changing, so saved only now and then: {}", names.join(", "));
    let line = format!("capture.exclude = {patterns:?}");
    let hint = format!("To stop saving it, add this line to {REPO_FILE}: {line}");
    (!files.is_empty()).then(|| Problem::new(message, hint))
}

/// A pattern in git's ignore syntax that matches this path alone.
fn pattern_for(path: &RelPath) -> String {
    let mut pattern = String::from("/");
    for character in path.to_wire().path.chars() {
        if "\\*?[".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

pub fn progress(daemon: &Arc<Daemon>, place: Place) -> Result<ProgressReply> {
    Ok(daemon.find_repo(&place)?.map(|repo| wire::progress(&repo.progress)).unwrap_or_default())
}

pub fn config(daemon: &Arc<Daemon>, place: Place) -> Result<ConfigReply> {
    let mut files = vec![daemon.dirs.config_file()];
    let mut in_force = daemon.settings();
    let mut layers = vec![in_force.clone()];
    if let Some(repo) = named_repo(daemon, &place)? {
        files.push(repo.root().join(REPO_FILE));
        in_force = daemon.repo_settings(&repo);
        layers.push(in_force.clone());
    }
    Ok(ConfigReply {
        files: files.iter().map(|file| file.display().to_string()).collect(),
        settings: in_force.config.settings(),
        broken: layers.iter().any(|layer| layer.broken.is_some()),
        problems: layers.iter().flat_map(|layer| layer.problems()).collect(),
    })
}

pub fn why(daemon: &Arc<Daemon>, place: Place) -> Result<WhyReply> {
    let path = place.absolute_path()?;
    // The question is about a symlink itself, and not about where it leads.
    let around = path.parent().filter(|_| path.is_symlink()).unwrap_or(&path);
    let repo = daemon.find_repo(&Place { repo: place.repo, ..Place::at(around) })?;
    let Some(repo) = repo.as_ref().filter(|repo| repo.is_watched()) else {
        return Ok(WhyReply {
            path: (&path).into(),
            repo: repo.map(|repo| repo.to_wire()),
            protected: false,
            reason: None,
            explanation: "it is not in a watched repo".into(),
            hint: Some("Run `ckptctl watch` in its project.".into()),
        });
    };
    let mut locked = repo.lock(daemon)?;
    locked.refresh(Depth::Changes)?;
    let path = paths::find_path(&daemon.store, repo, &path)?;
    let of_files = locked.why(&path);
    drop(locked);
    report::why(daemon, repo, &path)?.map_or(of_files, Ok)
}
