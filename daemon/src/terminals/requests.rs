//! The two requests of a shell: before a command, and after it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ckpt_api::shell::Intent;
use ckpt_api::{CommandEnd, CommandReply, CommandStart, Place, is_alive, real_path};
use ckpt_core::model::Record;
use parking_lot::Mutex;

use super::commands;
use super::line::Line;
use crate::error::Result;
use crate::repos::{Daemon, Repo};
use crate::wire::ToWire;

/// The repo of each shell's last command, by the id of the shell's process. A command may end in
/// another directory than it began in.
#[derive(Default)]
struct LastRepos(Mutex<HashMap<u32, Arc<Repo>>>);

/// The shells that report their own commands.
#[derive(Default)]
struct ReportingShells(Mutex<HashSet<u32>>);

pub fn start(daemon: &Arc<Daemon>, request: CommandStart) -> Result<CommandReply> {
    let line = Line::new(&request, &daemon.settings().config.triggers);
    if !request.from_editor {
        let shells = daemon.shared_state::<ReportingShells>();
        shells.0.lock().retain(|&pid| is_alive(pid));
        shells.0.lock().insert(request.shell_pid);
    }
    if let Some(previous) = request.previous.clone() {
        // Its repo may be gone, which must not leave the next command unprotected.
        let _ = end(daemon, previous);
    }
    let dir = real_path(&request.place.absolute_path()?);
    let work_dir = line.intent.main_dir().filter(|inner| !inner.as_os_str().is_empty());
    let own = match work_dir.map(|inner| watched_repo_at(daemon, &dir.join(inner))).transpose()? {
        Some(Some(repo)) => Some(repo),
        _ => watched_repo_at(daemon, &dir)?,
    };
    let reply = match &own {
        Some(repo) => begin_in(daemon, repo, &request, &line, dir.clone()),
        None => Ok(CommandReply::default()),
    };
    if line.intent.refactors && !line.is_guess() && !request.from_editor {
        let mut named = repos_named(daemon, &line.intent, &dir);
        named.retain(|repo| own.as_ref().is_none_or(|own| own.id != repo.id));
        for repo in named {
            commands::protect(&mut repo.lock(daemon)?, &line, request.deadline_ms)?;
            daemon.wait_for_new_commits_until(&repo, request.deadline_ms);
        }
    }
    reply
}

pub fn end(daemon: &Arc<Daemon>, request: CommandEnd) -> Result<CommandReply> {
    let repo = daemon.shared_state::<LastRepos>().0.lock().get(&request.shell_pid).cloned();
    let Some(repo) = repo.filter(|repo| repo.is_watched()) else {
        return Ok(CommandReply::default());
    };
    let record = commands::finish(&mut repo.lock(daemon)?, &request)?;
    Ok(reply(&repo, record))
}

/// Whether a shell's last command was in this repo. It needs no lock.
pub fn may_have_open_command(daemon: &Daemon, repo: &Repo) -> bool {
    daemon.shared_state::<LastRepos>().0.lock().values().any(|last| last.id == repo.id)
}

fn begin_in(
    daemon: &Arc<Daemon>,
    repo: &Arc<Repo>,
    request: &CommandStart,
    line: &Line,
    dir: PathBuf,
) -> Result<CommandReply> {
    let mut locked = repo.lock(daemon)?;
    // Under the lock, so that the shell's own request cannot come between this and the capture.
    let shells = daemon.shared_state::<ReportingShells>();
    if request.from_editor && shells.0.lock().contains(&request.shell_pid) {
        return Ok(CommandReply::default());
    }
    let last_repos = daemon.shared_state::<LastRepos>();
    last_repos.0.lock().retain(|&pid, _| is_alive(pid));
    last_repos.0.lock().insert(request.shell_pid, repo.clone());
    let record = commands::begin(&mut locked, request, dir)?;
    drop(locked);
    if line.intent.is_risky() || line.is_guess() {
        daemon.wait_for_new_commits_until(repo, request.deadline_ms);
    }
    Ok(reply(repo, record))
}

fn watched_repo_at(daemon: &Arc<Daemon>, dir: &Path) -> Result<Option<Arc<Repo>>> {
    Ok(daemon.find_repo(&Place::at(dir))?.filter(|repo| repo.is_watched()))
}

/// The watched repos that a command's arguments lie in or hold, as in `rm -rf ../other`.
fn repos_named(daemon: &Daemon, intent: &Intent, dir: &Path) -> Vec<Arc<Repo>> {
    let home = ckpt_api::home_dir().unwrap_or_default();
    let to_path = |operand: &String| {
        let in_home = ["~/", "$HOME/"].iter().find_map(|prefix| operand.strip_prefix(prefix));
        real_path(&in_home.map_or_else(|| dir.join(operand), |rest| home.join(rest)))
    };
    let paths: Vec<PathBuf> = intent.operands.iter().map(to_path).collect();
    let mut repos = daemon.registry.all();
    repos.retain(|repo| {
        let root = repo.root();
        let is_named = |path: &PathBuf| path.starts_with(&root) || root.starts_with(path);
        repo.is_watched() && root.is_dir() && paths.iter().any(is_named)
    });
    repos
}

fn reply(repo: &Repo, record: Option<Record>) -> CommandReply {
    CommandReply { checkpoint: record.map(|record| record.to_wire(repo.to_wire())) }
}
