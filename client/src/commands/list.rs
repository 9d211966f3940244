//! `ckptctl list`.

use std::collections::HashSet;

use anstyle::Style;
use ckpt_api::text::{escape, short_commit};
use ckpt_api::{ChangeStatus, Checkpoint, Kind, ListQuery, ListReply, Result};
use unicode_width::UnicodeWidthStr;

use crate::context::Context;
use crate::ui::checkpoint::{git_summary, what_changed};
use crate::ui::table::{self, Row};
use crate::ui::{BOLD, CYAN, DIM, GREEN, Out, PLAIN, YELLOW, changes, first_line, short, time};

/// The newest checkpoints are never folded: someone who has just lost work needs one of them.
const RECENT_UNFOLDED: usize = 5;
const MIN_CHANGES_WIDTH: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl list\n  ckptctl list --kind tests-passing -n 5")]
pub struct ListArgs {
    /// Only this kind
    #[arg(long, value_name = "K", value_parser = Kind::ALL.map(|kind| kind.as_str()), ignore_case = true)]
    kind: Option<String>,
    /// Only those with this tag
    #[arg(long, value_name = "T")]
    tag: Option<String>,
    /// Only those of this session
    #[arg(long, value_name = "S")]
    session: Option<String>,
    /// How many [default: 20]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Continue from the `next` value of an earlier --json listing
    #[arg(long)]
    cursor: Option<String>,
    /// List all of them, without folding consecutive auto checkpoints
    #[arg(long)]
    all: bool,
    /// List the checkpoints of every repo
    #[arg(long)]
    all_repos: bool,
}

pub fn run(context: &Context, args: ListArgs) -> Result<()> {
    let ListArgs { kind, tag, session, limit, cursor, all, all_repos } = args;
    let wanted = limit.unwrap_or(if all { u32::MAX } else { 20 });
    let folds = !all && !all_repos && kind.is_none() && limit.is_none();
    let is_filtered = kind.is_some() || tag.is_some() || session.is_some();
    let query = ListQuery { kind, tag, session, limit: None, cursor, all_repos };
    let reply = context.list_checkpoints(query, wanted)?;
    context.page(&reply, |out, reply| match reply.checkpoints.is_empty() {
        true if is_filtered => out.line("No checkpoint matches. `ckptctl list` shows them all."),
        true => out.line("No checkpoints. `ckptctl save` makes one."),
        false => show_table(out, reply, folds, all_repos),
    });
    Ok(())
}

fn show_table(out: &mut Out, reply: &ListReply, folds: bool, with_repo: bool) {
    let groups: Vec<&[Checkpoint]> =
        if folds { fold(&reply.checkpoints) } else { reply.checkpoints.chunks(1).collect() };
    let mut titles = vec!["ID", "WHEN", "NAME", "BRANCH"];
    titles.extend(with_repo.then_some("REPO"));
    titles.push("CHANGES");
    let width = out.width;
    let group_row = |group: &&[Checkpoint]| match group {
        [only] => row(only, width, with_repo),
        run => {
            let age = time::ago(run[0].created_at);
            table::dimmed(&["⋮", &age, &format!("{} × auto", run.len()), ""])
        }
    };
    table::print_fitted(out, &titles, &groups, group_row, |group, room| match group {
        [only] => (PLAIN, changes_column(only, room)),
        run => (DIM, run_summary(run, room)),
    });
    if reply.next.is_some() || groups.len() < reply.checkpoints.len() {
        out.styled(DIM, "`ckptctl list --all` shows every checkpoint.");
    }
}

/// Groups consecutive `auto` checkpoints into one row. These keep a row of their own: the newest
/// few, the first of each run, those of git commands, and the last one before such a command or
/// before a file was deleted.
fn fold(checkpoints: &[Checkpoint]) -> Vec<&[Checkpoint]> {
    let can_fold = |n: usize| {
        let is_plain_auto = |checkpoint: &Checkpoint| {
            checkpoint.kind == Kind::Auto && !checkpoint.pinned && checkpoint.git_action.is_none()
        };
        let deletes = |checkpoint: &Checkpoint| {
            checkpoint.changes.iter().any(|change| change.status == ChangeStatus::Deleted)
        };
        n >= RECENT_UNFOLDED
            && checkpoints[n - 1..=n].iter().all(is_plain_auto)
            && !deletes(&checkpoints[n - 1])
    };
    let foldable: Vec<bool> = (0..checkpoints.len()).map(can_fold).collect();
    let mut rest = checkpoints;
    foldable.chunk_by(|a, b| *a && *b).filter_map(|run| rest.split_off(..run.len())).collect()
}

fn row(checkpoint: &Checkpoint, width: Option<usize>, with_repo: bool) -> Row {
    let fit = |text: String, share: usize| {
        width.map_or(text.clone(), |width| table::cut(&text, width / share))
    };
    // On a terminal, the time in a generated name would only repeat the WHEN column.
    let day = checkpoint.created_at.format("%Y%m%dT");
    let is_generated = checkpoint.name.starts_with(&format!("{}-{day}", checkpoint.kind));
    let name = if is_generated && width.is_some() {
        checkpoint.kind.to_string()
    } else {
        escape(&checkpoint.name)
    };
    let git = checkpoint.git.as_ref();
    let branch =
        git.and_then(|git| git.branch.as_deref().or(git.head.as_deref().map(short_commit)));
    let mut row = vec![
        (YELLOW, short(&checkpoint.id).into()),
        (PLAIN, time::ago(checkpoint.created_at)),
        (kind_style(checkpoint.kind), fit(name, 4) + if checkpoint.pinned { " *" } else { "" }),
        (CYAN, fit(escape(branch.unwrap_or("-")), 6)),
    ];
    if with_repo {
        let root = checkpoint.repo.root.to_string();
        let name = root.rsplit('/').next().unwrap_or_default();
        row.push((PLAIN, fit(format!("{} {name}", checkpoint.repo.id), 4)));
    }
    row
}

fn kind_style(kind: Kind) -> Style {
    match kind {
        Kind::Auto => PLAIN,
        Kind::TestsPassing | Kind::Verified => GREEN.bold(),
        _ => BOLD,
    }
}

/// A checkpoint's warnings, description and tags, followed by what changed.
fn changes_column(checkpoint: &Checkpoint, room: usize) -> String {
    let mut remarks = Vec::new();
    match &checkpoint.test {
        Some(test) if !test.passed => remarks.push("[tests failed]".into()),
        Some(test) if test.partial => remarks.push("[partial]".into()),
        _ => {}
    }
    match checkpoint.unstable.as_slice() {
        [] => {}
        [only] => remarks.push(format!("[unstable: {only}]")),
        [first, rest @ ..] => remarks.push(format!("[unstable: {first} and {} more]", rest.len())),
    }
    // What git did says more than the agent's command that did it.
    let Checkpoint { description, command, git_action, .. } = checkpoint;
    let is_replaced = git_action.is_some() && [command, git_action].contains(&description);
    remarks.extend(description.as_deref().filter(|_| !is_replaced).map(first_line));
    remarks.extend(git_summary(checkpoint));
    remarks.extend(checkpoint.tags.iter().map(|tag| format!("#{}", escape(tag))));
    let remarks = remarks.join(" ");
    if remarks.is_empty() {
        what_changed(checkpoint, room)
    } else if checkpoint.changes.is_empty() {
        table::cut(&remarks, room)
    } else {
        // A commit's subject matters more than the names of its files.
        let least = if git_action.is_some() { 0 } else { room / 2 };
        let rest = least.max(room.saturating_sub(remarks.width() + 2));
        if git_action.is_some() && rest < MIN_CHANGES_WIDTH {
            return table::cut(&remarks, room);
        }
        let changed = what_changed(checkpoint, rest);
        format!("{}: {changed}", table::cut(&remarks, room.saturating_sub(changed.width() + 2)))
    }
}

fn run_summary(run: &[Checkpoint], room: usize) -> String {
    let mut seen = HashSet::new();
    let mut changed: Vec<_> = run.iter().flat_map(|step| step.changes.clone()).collect();
    changed.retain(|change| !change.directory && seen.insert(change.path.path.clone()));
    changes::summary(&changed, changed.len() as u64, room)
}
