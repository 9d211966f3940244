//! `ckptctl setup`.

use std::path::PathBuf;

use ckpt_api::text::escape;
use ckpt_api::{Result, WirePath};
use serde::Serialize;

use super::shared::consent::Confirm;
use crate::context::Context;
use crate::integrations::setup::{
    Action, FileEdit, Installation, MARK, ManualStep, project_around,
};
use crate::integrations::targets::Target;
use crate::integrations::vscode::{ExtensionChange, Package};
use crate::ui::plan::DRY_RUN;
use crate::ui::{self, BOLD, DIM, GREEN, Out, RED};

/// How much of each diff is shown before asking. A plugin's whole source would be too much.
const LINES_SHOWN: usize = 14;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptctl setup                    offer what is installed\n  ckptctl setup claude --project\n  ckptctl setup zsh\n  ckptctl setup git --remove"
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
    /// Only write the VS Code extension to this file, for any machine
    #[arg(long, value_name = "FILE", conflicts_with_all = ["project", "remove", "dry_run"])]
    vsix: Option<PathBuf>,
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
    /// What setup leaves to the user.
    manual: Vec<Manual>,
}

#[derive(Serialize)]
struct Manual {
    #[serde(flatten)]
    path: WirePath,
    reason: String,
    lines: String,
}

#[derive(Serialize)]
struct Change {
    #[serde(flatten)]
    path: WirePath,
    action: &'static str,
    diff: String,
}

pub fn run(context: &Context, args: SetupArgs) -> Result<()> {
    let SetupArgs { targets, project, remove, vsix, confirm } = args;
    if let Some(file) = vsix.map(|file| context.dir().join(file)) {
        Package::portable().write(&file)?;
        context.print(&WirePath::from(&file), |out, file| out.line(format!("Wrote {file}.")));
        return Ok(());
    }
    let installation =
        Installation::new(&context.dirs, project.then(|| project_around(context.dir())))?;
    let is_wanted = |target: &Target| match targets.as_slice() {
        [] if project && matches!(target, Target::Shell(_) | Target::VsCode) => false,
        [] => target.is_present(context.dir()) || (remove && !matches!(target, Target::Git)),
        named => named.iter().any(|name| name.eq_ignore_ascii_case(target.name())),
    };
    let wanted: Vec<Target> = Target::all().filter(is_wanted).collect();
    let plan_for = |target: &Target| target.plan(&installation, context.dir(), !remove);
    // Every file is read before any is written, so that nothing changes if one is broken.
    wanted.iter().try_for_each(|target| plan_for(target).map(drop))?;

    let mut reply = Reply { applied: false, targets: Vec::new() };
    let mut done = Vec::new();
    for target in &wanted {
        // It is planned again, because two agents may share a file.
        let plan = plan_for(target)?;
        let changes: Vec<Change> = plan.edits.iter().map(describe).collect();
        if !context.json || !(confirm.yes || confirm.dry_run) {
            let mut out = if context.json { Out::stderr() } else { Out::stdout() };
            let limit = if confirm.dry_run { usize::MAX } else { LINES_SHOWN };
            if plan.is_empty() {
                let state = if remove { "not" } else { "already" };
                out.line(format!("{} is {state} set up.", target.title()));
            }
            show_changes(&mut out, *target, &changes, limit);
            plan.manual.iter().for_each(|step| show_manual(&mut out, *target, step, remove));
        }
        let question =
            format!("{} {}?", if remove { "Remove it from" } else { "Set up" }, target.title());
        if !confirm.dry_run && (plan.edits.is_empty() || confirm.yes || ui::ask(&question)?) {
            plan.edits.iter().try_for_each(FileEdit::apply)?;
            let is_installed = !remove && (plan.manual.is_empty() || !plan.edits.is_empty());
            target.receipt(&context.dirs, &installation, context.dir())?.set(is_installed)?;
            done.extend((!plan.edits.is_empty()).then_some((*target, plan.manual.is_empty())));
        }
        let manual = plan.manual.into_iter().map(|ManualStep { file, reason, lines }| Manual {
            path: (&file).into(),
            reason,
            lines,
        });
        reply.targets.push(TargetPlan { target: target.name(), changes, manual: manual.collect() });
    }
    reply.applied = !done.is_empty();
    context.print(&reply, |out, _| {
        for (target, is_complete) in &done {
            let (title, advice) = (target.title(), target.after_setup());
            let rest = if *is_complete { "" } else { ", apart from the lines above" };
            out.line(if remove {
                format!("Removed from {title}{rest}.")
            } else {
                format!("{title} is set up{rest}. {advice}")
            });
        }
        if wanted.is_empty() {
            out.line(
                "Found no agent, editor, shell or git repo here. Name one: `ckptctl setup claude`.",
            );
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
        Action::Extension(ExtensionChange::Install(..)) => ("install", String::new()),
        Action::Extension(ExtensionChange::Uninstall) => ("uninstall", String::new()),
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

fn show_manual(out: &mut Out, target: Target, step: &ManualStep, remove: bool) {
    let (verb, file) =
        (if remove { "remove this from" } else { "add this to" }, step.file.display());
    out.styled(BOLD, escape(format!("{}: {verb} {file} yourself", target.title())));
    step.lines.lines().for_each(|line| out.line(format!("  {}", escape(line))));
    out.styled(DIM, format!("Setup leaves that to you, because {}.", step.reason));
}

fn show_changes(out: &mut Out, target: Target, changes: &[Change], limit: usize) {
    for change in changes {
        let object = if change.action.ends_with("install") { " the extension, with" } else { "" };
        out.styled(BOLD, format!("{}: {}{object} {}", target.title(), change.action, change.path));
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
