//! `ckptctl status`.

use ckpt_api::text::{count, escape, size};
use ckpt_api::{Problem, RepoState, RepoStatus, Result, StatusReply, WatchMode, endpoints};

use crate::context::Context;
use crate::ui::changes::with_reason;
use crate::ui::checkpoint::test_result;
use crate::ui::table::{self, Row};
use crate::ui::{DIM, Out, PLAIN, RED, YELLOW, short, time};

pub fn run(context: &Context) -> Result<()> {
    context.print(&context.send(endpoints::STATUS, &context.place())?, show_status);
    Ok(())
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

fn show_status(out: &mut Out, status: &StatusReply) {
    let mut facts = match &status.repo {
        Some(repo) => repo_facts(repo),
        None => vec![("Repo", "none here; `ckptctl watch` starts watching one".to_owned())],
    };
    facts.push((
        "Store",
        format!("{} of {}", size(status.store_bytes), size(status.max_store_bytes)),
    ));
    facts.push((
        "Daemon",
        format!(
            "{}, pid {}, started {}",
            status.daemon.version,
            status.daemon.pid,
            time::ago(status.daemon.started_at)
        ),
    ));
    table::print(
        out,
        &facts
            .into_iter()
            .map(|(label, fact)| vec![(DIM, label.into()), (PLAIN, fact)])
            .collect::<Vec<Row>>(),
    );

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
        format!(
            "{} {}: {}, {}",
            out.paint(YELLOW, &repo.repo.id),
            repo.repo.root,
            state(repo),
            count(repo.checkpoints, "checkpoint")
        )
    });
    let of_repos = status.repos.iter().flat_map(|repo| {
        repo.problems.iter().map(|problem| {
            Problem::new(format!("{}: {}", repo.repo.root, problem.message), &problem.hint)
        })
    });
    let problems: Vec<Problem> = status.problems.iter().cloned().chain(of_repos).collect();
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
