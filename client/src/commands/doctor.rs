//! `ckptctl doctor`.

use std::process::ExitCode;
use std::time::Duration;

use ckpt_api::text::{count, escape, size};
use ckpt_api::{Problem, RepoState, Result, StatusReply, VERSION, endpoints};
use ckpt_client::{Client, ServiceManager};
use serde::Serialize;

use crate::context::Context;
use crate::integrations::setup::{Installation, project_around};
use crate::integrations::targets::Target;
use crate::ui::{DIM, GREEN, RED, YELLOW, time};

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

    fn problem(name: &str, Problem { message, hint }: Problem) -> Self {
        Self { level: Level::Problem, ..Self::note(name, message, hint) }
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
        Err(error) => vec![Check::problem("daemon", error.clone().into())],
    };
    checks.push(service(context));
    checks.extend(Target::all().filter_map(|target| {
        hooks(context, target)
            .unwrap_or_else(|error| Some(Check::problem(target.name(), error.into())))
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
            out.line(format!(
                "{} {:<9} {}",
                out.paint(style, word),
                check.name,
                escape(&check.message)
            ));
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
        Check::problem(
            "daemon",
            Problem::new(
                format!("it is {}, and ckptctl is {VERSION}", daemon.version),
                "Run `ckptctl daemon restart`.",
            ),
        )
    }];
    checks.push(match status.repo.as_ref().filter(|repo| repo.state == RepoState::Watched) {
        Some(repo) => Check::ok("repo", format!("{} is watched", repo.repo.root)),
        None => Check::note("repo", "this directory is not watched", "Run `ckptctl watch`."),
    });
    for repo in &status.repos {
        let is_gone = repo.state == RepoState::Missing;
        checks.extend(repo.problems.iter().map(|problem| Check {
            level: if is_gone { Level::Note } else { Level::Problem },
            ..Check::problem(
                "repo",
                Problem::new(format!("{}: {}", repo.repo.root, problem.message), &problem.hint),
            )
        }));
    }
    checks.extend(watch_limit(status.repos.iter().map(|repo| repo.watches).sum()));
    checks.extend(status.problems.iter().map(|problem| Check::problem("store", problem.clone())));
    if status.problems.is_empty() {
        let free = rustix::fs::statvfs(daemon.store.as_str())
            .map_or(0, |fs| fs.f_bavail.saturating_mul(fs.f_frsize));
        checks.push(Check::ok(
            "disk",
            format!(
                "the store takes {} of {}; {} are free",
                size(status.store_bytes),
                size(status.max_store_bytes),
                size(free)
            ),
        ));
    }
    checks
}

fn watch_limit(used: u64) -> Option<Check> {
    let limit: u64 = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")
        .ok()?
        .trim()
        .parse()
        .ok()?;
    let message =
        format!("ckpt uses {used} of the {limit} inotify watches that it shares with your editors");
    let fix = format!("Run `sudo sysctl fs.inotify.max_user_watches={}`.", limit * 4);
    Some(if used * 4 > limit * 3 {
        Check::problem("watches", Problem::new(message, fix))
    } else {
        Check::ok("watches", message)
    })
}

fn service(context: &Context) -> Check {
    let manager = ServiceManager::NATIVE;
    let install = "Run `ckptctl service install`.";
    if !manager.is_installed_for(&context.dirs) {
        Check::note(
            "service",
            "not installed, so after a reboot nothing is watched until a command or hook runs",
            install,
        )
    } else if !manager.is_active() {
        Check::problem("service", Problem::new("installed, but not active", install))
    } else {
        Check::ok("service", "installed and active")
    }
}

/// Checks the hooks of one agent, editor or git. `None` if it is neither installed nor set up.
fn hooks(context: &Context, target: Target) -> Result<Option<Check>> {
    let name = target.name();
    let dir = context.dir();
    let is_present = target.is_present(dir);
    if matches!(target, Target::Git) && !is_present {
        return Ok(None);
    }
    for (project, flag) in [(None, ""), (Some(project_around(dir)), " --project")] {
        let installation = Installation::new(&context.dirs, project)?;
        let installed = target.edits(&installation, dir, false)?;
        if installed.is_empty() {
            continue;
        }
        for edit in &installed {
            let settings = std::fs::read(&edit.path)
                .map(|bytes| ckpt_api::text::decode(&bytes))
                .unwrap_or_default();
            if serde_json::from_str::<serde_json::Value>(&settings)
                .is_ok_and(|settings| settings["disableAllHooks"] == true)
            {
                let fix = format!("Remove `disableAllHooks` from {}.", edit.path.display());
                return Ok(Some(Check::problem(
                    name,
                    Problem::new("its hooks are switched off", fix),
                )));
            }
        }
        let stale = Problem::new(
            "its hooks are incomplete, or are those of another installation of ckpt",
            format!("Run `ckptctl setup {name}{flag}`."),
        );
        return Ok(Some(if target.edits(&installation, dir, true)?.is_empty() {
            Check::ok(name, "set up")
        } else {
            Check::problem(name, stale)
        }));
    }
    Ok(is_present.then(|| Check::note(name, "not set up", format!("Run `ckptctl setup {name}`."))))
}

fn missed_hooks(context: &Context, status: Option<&StatusReply>) -> Check {
    let file = context.dirs.missed_hook();
    let at = file
        .metadata()
        .and_then(|found| found.modified())
        .ok()
        .filter(|at| at.elapsed().unwrap_or_default() < RECENT_MISS);
    let late: u64 =
        status.iter().flat_map(|status| &status.repos).map(|repo| repo.missed_hooks).sum();
    let fix = "Run `ckptctl watch` in a large repo before an agent starts there, and `ckptctl service install` to keep the daemon up.";
    match at {
        Some(at) => {
            let cause = std::fs::read_to_string(&file).unwrap_or_default();
            Check::problem(
                "hooks",
                Problem::new(format!("one was missed {}: {cause}", time::ago(at.into())), fix),
            )
        }
        None if late > 0 => Check::note(
            "hooks",
            format!(
                "{} came too late for a pre-* label since the daemon started",
                count(late, "capture")
            ),
            fix,
        ),
        None => Check::ok("hooks", "none was missed in the last hour"),
    }
}
