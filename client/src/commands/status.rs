//! `status`, `why` and `config`.

use std::path::Path;
use std::process::ExitCode;

use ckpt_api::text::{count, escape, size};
use ckpt_api::{Place, Problem, RepoState, RepoStatus, Result, StatusReply, WatchMode, endpoints};

use crate::context::Context;
use crate::ui::changes::{section, with_reason};
use crate::ui::table::{self, Row};
use crate::ui::{self, BOLD, DIM, GREEN, Out, PLAIN, RED, YELLOW, short, time};

pub fn status(context: &Context) -> Result<()> {
    context.print(&context.daemon.call(endpoints::STATUS, &context.place()).send()?, show_status);
    Ok(())
}

fn show_status(out: &mut Out, status: &StatusReply) {
    let mut facts = Vec::new();
    match &status.repo {
        None => facts.push(("Repo", "none here; `ckptctl watch` starts watching one".to_owned())),
        Some(repo) => {
            facts.push((
                "Repo",
                format!("{} (id {}), {}", repo.repo.root, repo.repo.id, state(repo)),
            ));
            let latest = repo.latest.as_ref().map(|latest| {
                format!(
                    "; the latest is {} {}, {}",
                    short(&latest.id),
                    escape(&latest.name),
                    time::ago(latest.created_at)
                )
            });
            facts.push((
                "History",
                count(repo.checkpoints, "checkpoint") + &latest.unwrap_or_default(),
            ));
            facts.extend(repo.last_test.as_ref().map(|run| {
                let failing = if run.result.failing.is_empty() {
                    String::new()
                } else {
                    format!(": {}", run.result.failing.join(", "))
                };
                (
                    "Tests",
                    table::cut(
                        &escape(format!(
                            "{}, {}{failing}",
                            super::show::test_result(&run.result),
                            time::ago(run.at)
                        )),
                        200,
                    ),
                )
            }));
            facts.extend((repo.missed_hooks > 0).then(|| {
                ("Hooks", format!("{} too late for a label", count(repo.missed_hooks, "capture")))
            }));
        }
    }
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
        section(out, "\nNot saved:", &latest.skipped, 10, with_reason);
    }
    if let Some(repo) = &status.repo {
        section(out, "\nAdvice:", &repo.advice, usize::MAX, |_, advice| {
            format!("{}\n    {}", escape(&advice.message), escape(&advice.hint))
        });
    }
    let is_here =
        |repo: &RepoStatus| status.repo.as_ref().is_some_and(|here| here.repo.id == repo.repo.id);
    let others: Vec<_> = status.repos.iter().filter(|repo| !is_here(repo)).collect();
    section(out, "\nOther repos:", &others, usize::MAX, |out, repo| {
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
    section(out, "\nProblems:", &problems, usize::MAX, |out, problem| {
        format!("{}\n    {}", out.paint(RED, escape(&problem.message)), escape(&problem.hint))
    });
}

fn state(repo: &RepoStatus) -> &'static str {
    match (repo.state, repo.watcher) {
        (RepoState::Watched, Some(WatchMode::Poll)) => "watched by polling",
        (RepoState::Watched, Some(WatchMode::Walk)) => "watched, and walked at each save",
        (RepoState::Watched, _) => "watched",
        (RepoState::Missing, _) => "missing",
        (RepoState::Replaced, _) => "replaced by another project",
        _ => "not watched",
    }
}

pub fn why(context: &Context, path: &Path) -> Result<()> {
    let place = Place::at(&context.absolute(&context.inside(path)));
    let reply = context.daemon.call(endpoints::WHY, &place).with_progress(&place).send()?;
    context.print(&reply, |out, reply| {
        let verdict = if reply.protected {
            out.paint(GREEN, "protected")
        } else {
            out.paint(RED, "not protected")
        };
        let path = if reply.path.path.is_empty() { ".".into() } else { reply.path.to_string() };
        out.line(format!(
            "{} is {verdict}: {}.",
            out.paint(BOLD, path),
            escape(&reply.explanation)
        ));
        reply.hint.iter().for_each(|hint| out.line(escape(hint)));
    });
    Ok(())
}

/// Fails if a file is broken, so that a script can check one.
pub fn config(context: &Context) -> Result<ExitCode> {
    let reply = context.daemon.call(endpoints::CONFIG, &context.place()).send()?;
    context.print(&reply, |out, reply| {
        out.styled(DIM, "# The settings in force. They are read from, in this order:");
        for file in &reply.files {
            out.styled(
                DIM,
                format!(
                    "#   {}{}",
                    escape(file),
                    if Path::new(file).exists() { "" } else { " (absent)" }
                ),
            );
        }
        let mut current = "";
        for setting in &reply.settings {
            let (section, key) = setting.key.split_once('.').unwrap_or_default();
            if std::mem::replace(&mut current, section) != section {
                out.styled(BOLD, format!("\n[{section}]"));
            }
            out.styled(DIM, format!("# {}", setting.about));
            out.line(format!("{key} = {}", escape(&setting.value)));
        }
    });
    reply.problems.iter().for_each(|problem| ui::warn(&problem.to_string()));
    Ok(if reply.broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
