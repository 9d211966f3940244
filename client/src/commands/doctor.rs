//! `ckptctl doctor`.

use std::process::ExitCode;
use std::time::Duration;

use ckpt_api::text::{count, escape, size};
use ckpt_api::{RepoState, Result, StatusReply, VERSION, endpoints};
use ckpt_client::{Client, ServiceManager};
use serde::Serialize;

use super::mirror::status::Summary as MirrorSummary;
use crate::context::Context;
use crate::files;
use crate::integrations::setup::{Installation, project_around};
use crate::integrations::targets::Target;
use crate::ui::{DIM, GREEN, RED, YELLOW, time};

const RECENT_PUSH: chrono::TimeDelta = chrono::TimeDelta::days(1);
const STATUS_TIMEOUT: Duration = Duration::from_secs(10);
/// A hook that was missed longer ago than this no longer counts as a problem.
const RECENT_MISS: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// A suggestion. Nothing is wrong.
    Note,
    Problem,
}

#[derive(Serialize)]
struct Check {
    name: String,
    level: Level,
    message: String,
    fix: Option<String>,
}

#[derive(Serialize)]
struct Reply {
    ok: bool,
    checks: Vec<Check>,
}

impl Check {
    fn ok(name: &str, message: impl Into<String>) -> Self {
        Self { name: name.into(), level: Level::Ok, message: message.into(), fix: None }
    }

    fn note(name: &str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Note, fix: Some(fix.into()), ..Self::ok(name, message) }
    }

    fn problem(name: &str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Problem, ..Self::note(name, message, fix) }
    }
}

pub fn run(context: &Context) -> Result<ExitCode> {
    // Without an observer, since an older daemon is reported below as one of the checks.
    let status = Client::new(context.dirs.clone())?
        .call(endpoints::STATUS, &context.place())
        .timeout(STATUS_TIMEOUT)
        .send();
    let mut checks = match &status {
        Ok(status) => daemon_checks(status),
        Err(error) => vec![Check::problem("daemon", &error.message, &error.hint)],
    };
    checks.push(service(context));
    checks.extend(MirrorSummary::read(context).map(|summary| mirror(&summary)));
    checks.extend(Target::all().filter_map(|target| {
        hooks(context, target)
            .unwrap_or_else(|error| Some(Check::problem(target.name(), error.message, error.hint)))
    }));
    checks.push(missed_hooks(context, status.ok().as_ref()));

    let reply = Reply { ok: checks.iter().all(|check| check.level != Level::Problem), checks };
    context.print(&reply, |out, reply| {
        for check in &reply.checks {
            let (style, word) = match check.level {
                Level::Ok => (GREEN, "ok     "),
                Level::Note => (YELLOW, "note   "),
                Level::Problem => (RED, "PROBLEM"),
            };
            let level = out.paint(style, word);
            out.line(format!("{level} {:<9} {}", check.name, escape(&check.message)));
            if let Some(fix) = &check.fix {
                out.styled(DIM, format!("{:18}{}", "", escape(fix)));
            }
        }
    });
    Ok(if reply.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn daemon_checks(status: &StatusReply) -> Vec<Check> {
    let daemon = &status.daemon;
    let mut checks = vec![if daemon.version == VERSION {
        Check::ok("daemon", format!("{VERSION} is running, pid {}", daemon.pid))
    } else {
        let message = format!("it is {}, and ckptctl is {VERSION}", daemon.version);
        Check::problem("daemon", message, "Run `ckptctl daemon restart`.")
    }];
    checks.push(match status.repo.as_ref().filter(|repo| repo.state == RepoState::Watched) {
        Some(repo) => Check::ok("repo", format!("{} is watched", repo.repo.root)),
        None => Check::note("repo", "this directory is not watched", "Run `ckptctl watch`."),
    });
    for repo in &status.repos {
        let check = if repo.state == RepoState::Missing { Check::note } else { Check::problem };
        for problem in &repo.problems {
            let message = format!("{}: {}", repo.repo.root, problem.message);
            checks.push(check("repo", message, &problem.hint));
        }
    }
    let advice = status.repo.iter().flat_map(|repo| &repo.advice);
    checks.extend(advice.map(|advice| Check::note("repo", &advice.message, &advice.hint)));
    checks.extend(watch_limit(status.repos.iter().map(|repo| repo.watches).sum()));
    for problem in &status.problems {
        checks.push(Check::problem("store", &problem.message, &problem.hint));
    }
    if status.problems.is_empty() {
        let free = rustix::fs::statvfs(daemon.store.as_str())
            .map_or(0, |fs| fs.f_bavail.saturating_mul(fs.f_frsize));
        let [used, limit, free] = [status.store_bytes, status.max_store_bytes, free].map(size);
        let message = format!("the store takes {used} of {limit}; {free} are free");
        checks.push(Check::ok("disk", message));
    }
    checks
}

fn watch_limit(used: u64) -> Option<Check> {
    let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
    let limit: u64 = limit.trim().parse().ok()?;
    let message =
        format!("ckpt uses {used} of the {limit} inotify watches that it shares with your editors");
    let fix = format!("Run `sudo sysctl fs.inotify.max_user_watches={}`.", limit * 4);
    Some(if used * 4 > limit * 3 {
        Check::problem("watches", message, fix)
    } else {
        Check::ok("watches", message)
    })
}

fn service(context: &Context) -> Check {
    let manager = ServiceManager::NATIVE;
    let install = "Run `ckptctl service install`.";
    if !manager.is_installed_for(&context.dirs) {
        let message =
            "not installed, so after a reboot nothing is watched until a command or hook runs";
        Check::note("service", message, install)
    } else if !manager.is_active() {
        Check::problem("service", "installed, but not active", install)
    } else {
        Check::ok("service", "installed and active")
    }
}

/// A push fails whenever a laptop is offline, so that is a problem only once the last good one is old.
fn mirror(summary: &MirrorSummary) -> Check {
    let is_recent = summary.last_push.is_some_and(|at| chrono::Utc::now() - at < RECENT_PUSH);
    match summary.problem() {
        Some(problem) => {
            let check = if is_recent { Check::note } else { Check::problem };
            check("mirror", format!("{}; {}", summary.describe(), problem.message), problem.hint)
        }
        None if is_recent => Check::ok("mirror", summary.describe()),
        None => Check::note(
            "mirror",
            summary.describe(),
            "Run `ckptctl mirror push`. After `ckptctl service install`, a timer does that.",
        ),
    }
}

/// Checks the hooks of one agent, editor, shell or git. `None` if it is neither installed nor set up.
fn hooks(context: &Context, target: Target) -> Result<Option<Check>> {
    let name = target.name();
    let dir = context.dir();
    let is_present = target.is_present(dir);
    if matches!(target, Target::Git) && !is_present {
        return Ok(None);
    }
    let in_project = target.has_project_scope().then(|| (Some(project_around(dir)), " --project"));
    for (project, flag) in [(None, "")].into_iter().chain(in_project) {
        let installation = Installation::new(&context.dirs, project)?;
        let fix = format!("Run `ckptctl setup {name}{flag}`.");
        let installed = target.plan(&installation, dir, false)?;
        if installed.is_empty() {
            if target.receipt(&context.dirs, &installation, dir)?.exists() {
                let fix = format!("{fix} If that was meant, add `--remove`.");
                return Ok(Some(Check::problem(
                    name,
                    "it was set up, but its hooks are gone",
                    fix,
                )));
            }
            continue;
        }
        for edit in &installed.edits {
            if files::read_json(&edit.path)["disableAllHooks"] == true {
                let fix = format!("Remove `disableAllHooks` from {}.", edit.path.display());
                return Ok(Some(Check::problem(name, "its hooks are switched off", fix)));
            }
        }
        let missing = target.plan(&installation, dir, true)?;
        return Ok(Some(match missing.manual.first() {
            _ if !missing.edits.is_empty() => {
                let message =
                    "its hooks are incomplete, or are those of another installation of ckpt";
                Check::problem(name, message, fix)
            }
            Some(step) => {
                Check::note(name, format!("{} lacks ckpt's lines", step.file.display()), fix)
            }
            None => Check::ok(name, "set up"),
        }));
    }
    Ok(is_present.then(|| Check::note(name, "not set up", format!("Run `ckptctl setup {name}`."))))
}

fn missed_hooks(context: &Context, status: Option<&StatusReply>) -> Check {
    let file = context.dirs.missed_hook();
    let missed_at = file.metadata().and_then(|found| found.modified());
    let late: u64 =
        status.iter().flat_map(|status| &status.repos).map(|repo| repo.missed_hooks).sum();
    let fix = "Run `ckptctl watch` in a large repo before an agent starts there, and `ckptctl service install` to keep the daemon up.";
    if let Ok(at) = missed_at
        && at.elapsed().unwrap_or_default() < RECENT_MISS
    {
        let cause = std::fs::read_to_string(&file).unwrap_or_default();
        Check::problem("hooks", format!("one was missed {}: {cause}", time::ago(at.into())), fix)
    } else if late > 0 {
        let late = count(late, "capture");
        let message = format!("{late} came too late for a pre-* label since the daemon started");
        Check::note("hooks", message, fix)
    } else {
        Check::ok("hooks", "none was missed in the last hour")
    }
}
