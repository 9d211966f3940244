//! `ckptctl status`.

use ckpt_api::text::{count, escape, size};
use ckpt_api::{
    DiskReply, Problem, RepoState, RepoStatus, Result, StatusReply, WatchMode, endpoints,
};

use super::mirror::status::Summary as MirrorSummary;
use crate::context::Context;
use crate::ui::changes::with_reason;
use crate::ui::checkpoint::test_result;
use crate::ui::{DIM, Out, RED, YELLOW, short, table, time};

/// How many of the largest paths and directories are printed.
const LARGEST_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl status\n  ckptctl status --disk")]
pub struct StatusArgs {
    /// Say what takes the store's space, by repo and by path
    #[arg(long)]
    disk: bool,
}

#[derive(serde::Serialize)]
struct WithDisk {
    #[serde(flatten)]
    status: StatusReply,
    #[serde(flatten)]
    usage: DiskReply,
}

#[derive(serde::Serialize)]
struct WithMirror {
    #[serde(flatten)]
    status: StatusReply,
    mirror: Option<MirrorSummary>,
}

pub fn run(context: &Context, args: StatusArgs) -> Result<()> {
    let status = context.send(endpoints::STATUS, &context.place())?;
    if args.disk {
        let usage = context.send_with_progress(endpoints::DISK, &context.place())?;
        context.print(&WithDisk { status, usage }, show_disk);
    } else {
        context.print(&WithMirror { status, mirror: MirrorSummary::read(context) }, show_status);
    }
    Ok(())
}

fn show_disk(out: &mut Out, WithDisk { status, usage }: &WithDisk) {
    out.line(format!(
        "The store takes {} of {}.",
        size(status.store_bytes),
        size(status.max_store_bytes)
    ));
    out.section("\nBy repo:", &usage.disk_by_repo, usize::MAX, |_, repo| {
        let line = format!("{:>10}  {}", size(repo.bytes), repo.repo.root);
        match repo.transcript_bytes {
            0 => line,
            bytes => format!("{line} ({} of transcripts)", size(bytes)),
        }
    });
    let headings =
        ["\nThis repo's largest directories:", "\nIts largest paths, with all their versions:"];
    for (heading, paths) in headings.into_iter().zip([&usage.disk_by_directory, &usage.disk]) {
        out.section(heading, &paths[..paths.len().min(LARGEST_SHOWN)], usize::MAX, |_, usage| {
            let remark = if usage.path.path == ".git" { " (saved commits)" } else { "" };
            format!("{:>10}  {}{remark}", size(usage.bytes), usage.path)
        });
    }
    let next = "\n`ckptctl purge PATH` erases a path from the history, and `capture.exclude` in .ckpt.toml keeps it out from then on.";
    out.paragraph(DIM, next);
}

fn repo_facts(repo: &RepoStatus) -> Vec<(&'static str, String)> {
    let mut history = count(repo.checkpoints, "checkpoint");
    if let Some(latest) = &repo.latest {
        let name = escape(&latest.name);
        let age = time::ago(latest.created_at);
        history += &format!("; the latest is {} {name}, {age}", short(&latest.id));
    }
    let summary = format!("{} (id {}), {}", repo.repo.root, repo.repo.id, state(repo));
    let mut facts = vec![("Repo", summary), ("History", history)];
    if let Some(run) = &repo.last_test {
        let mut tests = format!("{}, {}", test_result(&run.result), time::ago(run.at));
        if !run.result.failing.is_empty() {
            tests += &format!(": {}", run.result.failing.join(", "));
        }
        facts.push(("Tests", table::cut(&escape(tests), 200)));
    }
    if repo.missed_hooks > 0 {
        let late = count(repo.missed_hooks, "capture");
        facts.push(("Hooks", format!("{late} too late for a pre-* label, saved as auto")));
    }
    facts
}

fn show_status(out: &mut Out, WithMirror { status, mirror }: &WithMirror) {
    let mut facts = match &status.repo {
        Some(repo) => repo_facts(repo),
        None => vec![("Repo", "none here; `ckptctl watch` starts watching one".to_owned())],
    };
    let StatusReply { store_bytes, max_store_bytes, daemon, .. } = status;
    facts.push(("Store", format!("{} of {}", size(*store_bytes), size(*max_store_bytes))));
    facts.extend(mirror.iter().map(|mirror| ("Mirror", mirror.describe())));
    let started = time::ago(daemon.started_at);
    facts.push(("Daemon", format!("{}, pid {}, started {started}", daemon.version, daemon.pid)));
    table::print_facts(out, facts);

    if let Some(latest) = status.repo.as_ref().and_then(|repo| repo.latest.as_ref()) {
        out.section("\nNot saved:", &latest.skipped, 10, with_reason);
    }
    if let Some(repo) = &status.repo {
        out.section("\nAdvice:", &repo.advice, usize::MAX, |_, advice| {
            format!("{}\n    {}", escape(&advice.message), escape(&advice.hint))
        });
    }
    let is_here =
        |repo: &RepoStatus| status.repo.as_ref().is_some_and(|here| here.repo.id == repo.repo.id);
    let others: Vec<_> = status.repos.iter().filter(|repo| !is_here(repo)).collect();
    out.section("\nOther repos:", &others, usize::MAX, |out, repo| {
        let id = out.paint(YELLOW, &repo.repo.id);
        let checkpoints = count(repo.checkpoints, "checkpoint");
        format!("{id} {}: {}, {checkpoints}", repo.repo.root, state(repo))
    });
    let of_repos = status.repos.iter().flat_map(|repo| {
        repo.problems.iter().map(|problem| {
            Problem::new(format!("{}: {}", repo.repo.root, problem.message), &problem.hint)
        })
    });
    let problems: Vec<Problem> = status
        .problems
        .iter()
        .cloned()
        .chain(of_repos)
        .chain(mirror.iter().filter_map(MirrorSummary::problem))
        .collect();
    out.section("\nProblems:", &problems, usize::MAX, |out, problem| {
        format!("{}\n    {}", out.paint(RED, escape(&problem.message)), escape(&problem.hint))
    });
}

fn state(repo: &RepoStatus) -> &'static str {
    match (repo.state, repo.watcher) {
        (RepoState::Watched, Some(WatchMode::Poll)) => "watched by polling",
        (RepoState::Watched, Some(WatchMode::Walk)) => "watched, with a full scan at each save",
        (RepoState::Watched, _) => "watched",
        (RepoState::Missing, _) => "missing",
        (RepoState::Replaced, _) => "replaced by another project",
        _ => "not watched",
    }
}
