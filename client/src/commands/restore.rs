//! `restore`, `revert` and `undo`.

use std::path::Path;

use ckpt_api::text::{count, escape, shell_word, short_commit};
use ckpt_api::{
    ChangeStatus, FileChange, RestorePlan, RestoreReply, RestoreRequest, Result, RevertFacts,
    RevertRequest, Skipped, Snag, UndoRequest, WirePath, endpoints,
};

use super::{Planned, limit, show_warnings, with_consent};
use crate::cli::{self, Confirm};
use crate::context::Context;
use crate::ui::changes::{self, section, with_reason};
use crate::ui::{Out, YELLOW, short, time};

pub fn restore(context: &Context, args: cli::Restore) -> Result<()> {
    let cli::Restore { reference, keep_index, head, force, to, confirm, paths } = args;
    // A new directory holds nothing that could be lost.
    let confirm = Confirm { yes: confirm.yes || to.is_some(), ..confirm };
    let request = RestoreRequest {
        place: context.place(),
        paths: context.all_inside(&paths),
        to: to.map(|to| (&context.absolute(&to)).into()),
        keep_index,
        head,
        force,
        ..RestoreRequest::default()
    };
    with_consent(context, confirm, |consent, approved: Option<&RestoreReply>| {
        // `latest` and `@10m` move on while the user reads the plan.
        let reference = approved.map_or(&reference, |reply| &reply.plan.target.id).clone();
        let request = RestoreRequest { consent, reference, ..request.clone() };
        context.daemon.call(endpoints::RESTORE, &request).with_progress(&request.place).send()
    })
}

pub fn revert(context: &Context, args: cli::Revert) -> Result<()> {
    let cli::Revert { reference, session, markers, confirm, paths } = args;
    with_consent(context, confirm, |consent, approved: Option<&RestoreReply>| {
        let reference = reference
            .as_ref()
            .map(|given| approved.map_or(given, |reply| &reply.plan.target.id).clone());
        let request = RevertRequest {
            place: context.place(),
            consent,
            reference,
            session: session.clone(),
            paths: context.all_inside(&paths),
            markers,
        };
        context.daemon.call(endpoints::REVERT, &request).with_progress(&request.place).send()
    })
}

pub fn undo(context: &Context, confirm: Confirm) -> Result<()> {
    with_consent::<RestoreReply>(context, confirm, |consent, _| {
        let request = UndoRequest { place: context.place(), consent };
        context.daemon.call(endpoints::UNDO, &request).with_progress(&request.place).send()
    })
}

impl Planned for RestoreReply {
    fn question(&self) -> Option<String> {
        (!self.plan.is_empty() || self.is_blocked())
            .then(|| "Go ahead? What is overwritten or deleted is saved first.".into())
    }

    fn id(&self) -> Option<String> {
        Some(self.plan.id.clone())
    }

    fn is_blocked(&self) -> bool {
        self.plan
            .revert
            .as_ref()
            .is_some_and(|revert| !revert.conflicts.is_empty() && !revert.markers)
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        let (plan, target, limit) = (&self.plan, &self.plan.target, limit(in_full));
        let named = format!(
            "{} {} ({})",
            out.paint(YELLOW, short(&target.id)),
            escape(&target.name),
            time::ago(target.created_at)
        );
        if let Some(revert) = &plan.revert {
            let session = revert.session.as_ref().map(|id| {
                format!("session {} ({})", escape(short(id)), count(revert.steps, "step"))
            });
            let verb = if self.question().is_some() {
                "Taking back"
            } else {
                "The files show nothing to take back of"
            };
            out.line(format!("{verb} {}", session.unwrap_or(named)));
            if revert.session.is_none() {
                super::log::show_cause(out, target);
            }
        } else if plan.is_empty() && plan.left_alone.iter().any(is_restored_if_named) {
            out.line(format!("Only files that are not safe to replace differ from {named}."));
        } else if plan.is_empty() {
            let except =
                if plan.left_alone.is_empty() { "" } else { ", but for what is left alone" };
            out.line(format!("The files already match {named}{except}."));
        } else {
            out.line(format!("Back to {named}, in {}", plan.into));
        }
        section(out, "Files:", &plan.changes, limit, action);
        section(
            out,
            "Edited since the restore (the safety checkpoint keeps those edits):",
            &plan.edited_since,
            limit,
            |_, path| path.to_string(),
        );
        section(
            out,
            "Git's index returns to what was staged, for:",
            &plan.index,
            limit,
            |_, path| path.to_string(),
        );
        let operation = escape(plan.operation.as_deref().unwrap_or("merge"));
        match plan.merging {
            Some(true) => out.line(format!("The {operation} that was in progress is resumed.")),
            Some(false) => out.line(format!("The {operation} in progress is set aside.")),
            None => {}
        }
        if let Some(head) = &plan.head {
            out.line(format!("HEAD moves from {} to {}.", head.from, head.to));
            for branch in &head.branches {
                let what = match (
                    branch.from.as_deref().map(short_commit),
                    branch.to.as_deref().map(short_commit),
                ) {
                    (Some(from), Some(to)) => format!(
                        "is reset from {from} to {to}; commits that only it had stay in the reflog"
                    ),
                    (_, Some(to)) => format!("is made at {to}"),
                    (_, None) => "is deleted".into(),
                };
                out.line(format!("The branch {} {what}.", escape(&branch.name)));
            }
        }
        if let Some(task) = &plan.note {
            out.line(format!("Its note and to-dos become the current ones: {}", escape(task)));
        }
        plan.revert.iter().for_each(|revert| show_snags(out, revert, limit));
        show_left_alone(out, plan, &plan.left_alone, limit);
        show_warnings(out, &plan.warnings);
    }

    fn show_surprises(&self, out: &mut Out, approved: &Self) {
        let mut left_alone = self.plan.left_alone.clone();
        left_alone.retain(|left| !approved.plan.left_alone.contains(left));
        show_left_alone(out, &self.plan, &left_alone, limit(false));
        let mut warnings = self.plan.warnings.clone();
        warnings.retain(|warning| !approved.plan.warnings.contains(warning));
        show_warnings(out, &warnings);
    }

    fn show_outcome(&self, out: &mut Out) {
        let changed = count(self.plan.changes.len(), "path");
        let done =
            match self.plan.left_alone.iter().filter(|left| is_restored_if_named(left)).count() {
                0 => format!("Done: {changed} changed."),
                left => {
                    format!("Done, but for {} left alone: {changed} changed.", count(left, "file"))
                }
            };
        match &self.safety {
            Some(safety) => {
                let id = out.paint(YELLOW, short(&safety.id));
                out.line(format!(
                    "{done} The state before is checkpoint {id}; `ckptctl undo` returns to it."
                ));
            }
            None if self.applied => out.line(done),
            None if self.plan.revert.is_some() => {}
            None if self.plan.left_alone.is_empty() => out.line("`ckptctl list` shows the earlier checkpoints."),
            None => out.line("`ckptctl cat REF PATH` and `ckptctl restore REF --to DIR` reach all that a checkpoint holds."),
        }
    }
}

fn show_left_alone(out: &mut Out, plan: &RestorePlan, paths: &[Skipped], limit: usize) {
    let (in_use, by_rule): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(is_restored_if_named);
    section(out, "Left alone:", &by_rule, limit, with_reason);
    section(out, "Not safe to replace, and left alone:", &in_use, limit, |out, skipped| {
        let command = command_to_force(plan, &skipped.path);
        format!("{}\n    To do it anyway: {command}", with_reason(out, skipped))
    });
}

fn is_restored_if_named(skipped: &Skipped) -> bool {
    skipped.reason.is_restored_if_named()
}

/// The command that does for one path what the plan left undone, as typed in the current directory.
fn command_to_force(plan: &RestorePlan, path: &WirePath) -> String {
    let root = Path::new(&plan.target.repo.root.path);
    let file = root.join(&path.path);
    let cwd = std::env::current_dir().unwrap_or_default();
    let mut words = vec!["ckptctl"];
    if !cwd.starts_with(root) {
        words.extend(["-C", &plan.target.repo.root.path]);
    }
    match &plan.revert {
        Some(RevertFacts { session: Some(id), .. }) => words.extend(["revert", "--session", id]),
        Some(_) => words.extend(["revert", short(&plan.target.id)]),
        None => words.extend(["restore", short(&plan.target.id)]),
    }
    if plan.into != plan.target.repo.root {
        words.extend(["--to", "NEW_DIR"]);
    }
    let file = file.strip_prefix(&cwd).ok().filter(|_| cwd.starts_with(root)).unwrap_or(&file);
    let file = file.to_string_lossy();
    words.extend(["--", &file]);
    escape(words.into_iter().map(shell_word).collect::<Vec<_>>().join(" "))
}

fn action(out: &Out, change: &FileChange) -> String {
    let verb = match change.status {
        ChangeStatus::Added => "create ",
        ChangeStatus::Deleted => "delete ",
        ChangeStatus::ModeChanged => "chmod  ",
        _ => "replace",
    };
    format!("{} {}", out.paint(changes::style(change.status), verb), changes::path(change))
}

fn show_snags(out: &mut Out, revert: &RevertFacts, limit: usize) {
    let line = |_: &Out, snag: &Snag| format!("{}: {}", snag.path, escape(&snag.why));
    let heading = match revert.markers {
        true => "Conflicts (lines get markers; any other file stays as it is):",
        false => "Conflicts, so nothing is written without --markers:",
    };
    section(out, heading, &revert.conflicts, limit, line);
    section(
        out,
        "Not known to be this session's, and left as they are:",
        &revert.unattributed,
        limit,
        line,
    );
}
