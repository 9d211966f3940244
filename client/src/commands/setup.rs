//! `ckptctl setup`.

use ckpt_api::text::escape;
use ckpt_api::{Result, WirePath};
use serde::Serialize;

use super::shared::consent::Confirm;
use crate::context::Context;
use crate::integrations::setup::{Action, FileEdit, Installation, MARK, project_around};
use crate::integrations::targets::Target;
use crate::ui::plan::DRY_RUN;
use crate::ui::{self, BOLD, DIM, GREEN, Out, RED};

/// How much of each diff is shown before asking. A plugin's whole source would be too much.
const LINES_SHOWN: usize = 14;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptctl setup                    offer what is installed\n  ckptctl setup claude --project\n  ckptctl setup git --remove"
)]
pub struct SetupArgs {
    /// What to connect [default: everything that is installed]
    #[arg(value_name = "TARGET", ignore_case = true, value_parser = clap::builder::PossibleValuesParser::new(Target::all().map(Target::name)))]
    targets: Vec<String>,
    /// Connect it for this repo only, not for all your repos
    #[arg(long, visible_alias = "local")]
    project: bool,
    /// Remove what setup added
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    confirm: Confirm,
}

#[derive(Serialize)]
struct Reply {
    applied: bool,
    targets: Vec<TargetPlan>,
}

#[derive(Serialize)]
struct TargetPlan {
    target: &'static str,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    #[serde(flatten)]
    path: WirePath,
    action: &'static str,
    diff: String,
}

pub fn run(context: &Context, args: SetupArgs) -> Result<()> {
    let SetupArgs { targets, project, remove, confirm } = args;
    let installation =
        Installation::new(&context.dirs, project.then(|| project_around(context.dir())))?;
    let is_wanted = |target: &Target| match targets.as_slice() {
        [] => target.is_present(context.dir()) || (remove && !matches!(target, Target::Git)),
        named => named.iter().any(|name| name.eq_ignore_ascii_case(target.name())),
    };
    // Every file is read before any is written, so that nothing changes if one is broken.
    let plans = Target::all()
        .filter(is_wanted)
        .map(|target| Ok((target, target.edits(&installation, context.dir(), !remove)?)));
    let plans: Vec<(Target, Vec<FileEdit>)> = plans.collect::<Result<_>>()?;

    let mut reply = Reply { applied: false, targets: Vec::new() };
    let mut done = Vec::new();
    for (target, edits) in &plans {
        let changes: Vec<Change> = edits.iter().map(describe).collect();
        if !context.json || !(confirm.yes || confirm.dry_run) {
            let mut out = if context.json { Out::stderr() } else { Out::stdout() };
            let limit = if confirm.dry_run { usize::MAX } else { LINES_SHOWN };
            show_plan(&mut out, *target, &changes, remove, limit);
        }
        reply.targets.push(TargetPlan { target: target.name(), changes });
        let question =
            format!("{} {}?", if remove { "Remove it from" } else { "Set up" }, target.title());
        if !edits.is_empty() && !confirm.dry_run && (confirm.yes || ui::ask(&question)?) {
            edits.iter().try_for_each(FileEdit::apply)?;
            done.push(*target);
        }
    }
    reply.applied = !done.is_empty();
    context.print(&reply, |out, _| {
        for target in &done {
            out.line(if remove {
                format!("Removed from {}.", target.title())
            } else {
                format!("{} is set up. {}", target.title(), target.after_setup())
            });
        }
        if plans.is_empty() {
            out.line("Found no agent, editor or git repo here. Name one: `ckptctl setup claude`.");
        } else if confirm.dry_run {
            out.styled(ui::DIM, DRY_RUN);
        } else if done.is_empty() && remove && !project {
            out.line(
                "Nothing was changed. To remove what was set up with --project, add --project.",
            );
        } else if done.is_empty() {
            out.line("Nothing was changed.");
        }
    });
    Ok(())
}

fn describe(edit: &FileEdit) -> Change {
    let (action, diff) = match &edit.action {
        Action::MoveTo(other) => ("move", format!("to {}", other.display())),
        Action::Rewrite { before, after, .. } => {
            let [old, new] = [before, after].map(|text| text.as_deref().unwrap_or_default());
            let diff = similar::TextDiff::from_lines(old, new);
            // No context lines: the settings around ours may hold the user's API keys.
            let diff =
                diff.unified_diff().context_radius(0).missing_newline_hint(false).to_string();
            let action = match (before, after) {
                (None, _) => "create",
                (_, None) => "remove",
                _ => "edit",
            };
            (action, diff)
        }
    };
    Change { path: (&edit.path).into(), action, diff }
}

fn show_plan(out: &mut Out, target: Target, changes: &[Change], remove: bool, limit: usize) {
    if changes.is_empty() {
        let state = if remove { "not" } else { "already" };
        return out.line(format!("{} is {state} set up.", target.title()));
    }
    for change in changes {
        out.styled(BOLD, format!("{}: {} {}", target.title(), change.action, change.path));
        // For a long file that ckpt writes whole, such as a plugin, the name is enough.
        let is_ours = change.action != "edit" && change.diff.contains(MARK);
        if is_ours && change.diff.lines().count() > limit {
            continue;
        }
        let lines: Vec<&str> = change.diff.lines().filter(|line| !line.starts_with("@@")).collect();
        for line in lines.iter().take(limit) {
            let style = if line.starts_with('-') { RED } else { GREEN };
            out.styled(style, format!("  {}", escape(line.replace('\t', "    "))));
        }
        if lines.len() > limit {
            let more = lines.len() - limit;
            out.styled(DIM, format!("  and {more} more lines, which --dry-run shows"));
        }
    }
}
