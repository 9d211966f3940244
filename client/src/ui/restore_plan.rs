//! Shows the plan and the outcome of a restore, a revert or an undo.

use ckpt_api::text::{count, escape, short_commit};
use ckpt_api::{
    ChangeStatus, FileChange, RestorePlan, RestoreReply, RevertFacts, Skipped, Snag, WirePath,
};

use super::changes::{self, with_reason};
use super::checkpoint::{show_cause, title};
use super::plan::{Planned, item_limit, show_new_warnings, show_warnings};
use super::{Out, PLAIN, command_with_path, short, time};

impl Planned for RestoreReply {
    fn question(&self) -> Option<String> {
        // A new worktree holds nothing that could be lost.
        let replaces_files = !self.plan.is_empty() && !self.plan.makes_worktree;
        (replaces_files || self.is_blocked())
            .then(|| "Go ahead? What is overwritten or deleted is saved first.".into())
    }

    fn id(&self) -> Option<String> {
        Some(self.plan.id.clone())
    }

    fn is_blocked(&self) -> bool {
        let Some(revert) = &self.plan.revert else { return false };
        !revert.conflicts.is_empty() && !revert.markers
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        let plan = &self.plan;
        let target = title(out, &plan.target);
        if let Some(what) = &plan.undoes {
            let when = time::ago(plan.target.created_at).replace("now", "just now");
            out.line(format!("Undoing what was done {when}: {}", escape(what)));
        }
        if let Some(revert) = &plan.revert {
            let verb = if self.question().is_some() {
                "Taking back"
            } else if !revert.unattributed.is_empty() {
                "No change can safely be taken back of"
            } else {
                "There is nothing left to take back of"
            };
            out.line(format!("{verb} {}", reverted(out, plan, revert)));
            let is_one_step = revert.session.is_none() && revert.since.is_none();
            if is_one_step || (revert.turn.is_some() && revert.turn == plan.target.turn) {
                show_cause(out, &plan.target);
            }
        } else if plan.makes_worktree {
            out.line(format!("A new worktree with {target}, in {}", plan.into));
        } else if plan.is_empty() && plan.left_alone.iter().any(is_restored_if_named) {
            out.line(format!("Only files that are not safe to replace differ from {target}."));
        } else if plan.is_empty() {
            let except =
                if plan.left_alone.is_empty() { "" } else { ", except for what is left alone" };
            out.line(format!("The files already match {target}{except}."));
        } else {
            out.line(format!("Back to {target}, in {}", plan.into));
        }
        show_changes(out, plan, in_full);
    }

    fn show_differences(&self, out: &mut Out, approved: &Self) {
        let mut left_alone = self.plan.left_alone.clone();
        left_alone.retain(|left| !approved.plan.left_alone.contains(left));
        show_left_alone(out, &self.plan, &left_alone, item_limit(false));
        show_new_warnings(out, &self.plan.warnings, &approved.plan.warnings);
    }

    fn show_outcome(&self, out: &mut Out) {
        let changed = count(self.plan.changes.len(), "path");
        let left = self.plan.left_alone.iter().filter(|left| is_restored_if_named(left)).count();
        let done = match left {
            0 => format!("Done: {changed} changed."),
            _ => format!("Done, except for {} left alone: {changed} changed.", count(left, "file")),
        };
        match &self.safety {
            Some(safety) => {
                let id = out.short_id(&safety.id);
                out.line(done);
                out.line(format!("The state before is checkpoint {id}; `ckptctl undo` returns to it."));
            }
            None if self.applied && self.plan.makes_worktree => out.paragraph(
                PLAIN,
                "Done. The worktree has a detached HEAD, and is watched. `ckptctl restore ID` takes one of its checkpoints here, and `git worktree remove` deletes it.",
            ),
            None if self.applied => out.line(done),
            None if self.plan.revert.is_some() => {}
            None if self.plan.left_alone.is_empty() => out.paragraph(PLAIN, "`ckptctl restore 'latest^'` takes back the last change, and `ckptctl list` shows the earlier checkpoints."),
            None => out.line("`ckptctl cat REF PATH` and `ckptctl restore REF --to DIR` can get anything that a checkpoint holds."),
        }
    }
}

/// What a revert takes back.
fn reverted(out: &Out, plan: &RestorePlan, revert: &RevertFacts) -> String {
    match (&revert.session, &revert.since) {
        (Some(session), _) => {
            let turn = revert.turn.map(|turn| format!("turn {turn} of ")).unwrap_or_default();
            format!("{turn}session {} ({})", escape(short(session)), count(revert.steps, "step"))
        }
        (None, Some(since)) => {
            format!(
                "the steps after {}, up to {}",
                out.short_id(since),
                out.short_id(&plan.target.id)
            )
        }
        (None, None) => title(out, &plan.target),
    }
}

/// All of a plan below its heading.
pub(super) fn show_changes(out: &mut Out, plan: &RestorePlan, in_full: bool) {
    let limit = item_limit(in_full);
    if !plan.makes_worktree {
        out.section("Files:", &plan.changes, limit, change_line);
    }
    let heading = "Edited since the restore (the safety checkpoint keeps those edits):";
    out.list(heading, &plan.edited_since, limit);
    out.list("Git's index returns to what was staged, for:", &plan.index, limit);
    let operation = escape(plan.operation.as_deref().unwrap_or("merge"));
    match plan.merging {
        Some(true) => out.line(format!("The {operation} that was in progress is resumed.")),
        Some(false) => out.line(format!("The {operation} in progress is set aside.")),
        None => {}
    }
    if let Some(head) = &plan.head {
        out.line(format!("HEAD moves from {} to {}.", head.from, head.to));
        for branch in &head.branches {
            let from = branch.from.as_deref().map(short_commit);
            let to = branch.to.as_deref().map(short_commit);
            let what = match (from, to) {
                (Some(from), Some(to)) => format!(
                    "is reset from {from} to {to}; commits that only it had stay in the reflog"
                ),
                (_, Some(to)) => format!("is created at {to}"),
                (_, None) => "is deleted".into(),
            };
            out.line(format!("The branch {} {what}.", escape(&branch.name)));
        }
    }
    for repo in &plan.rebuilt {
        let dir = if repo.path.path == "." { String::new() } else { format!("{}/", repo.path) };
        out.line(format!(
            "{dir}.git is rebuilt with its branches, tags and stashes, on {}.",
            repo.git
        ));
    }
    if let Some(task) = &plan.note {
        out.line(format!("Its note and to-dos become the current ones: {}", escape(task)));
    }
    if let Some(revert) = &plan.revert {
        show_conflicts(out, revert, limit);
    }
    show_left_alone(out, plan, &plan.left_alone, limit);
    show_warnings(out, &plan.warnings);
}

fn show_left_alone(out: &mut Out, plan: &RestorePlan, paths: &[Skipped], limit: usize) {
    let (in_use, excluded): (Vec<_>, Vec<_>) =
        paths.iter().cloned().partition(is_restored_if_named);
    out.section("Left alone:", &excluded, limit, with_reason);
    out.section("Not safe to replace, and left alone:", &in_use, limit, |out, skipped| {
        let command = command_to_force(plan, &skipped.path);
        format!("{}\n    To do it anyway: {command}", with_reason(out, skipped))
    });
}

fn is_restored_if_named(skipped: &Skipped) -> bool {
    skipped.reason.is_restored_if_named()
}

/// The command that restores a path which the plan left alone, to be run in the current directory.
fn command_to_force(plan: &RestorePlan, path: &WirePath) -> String {
    let facts = plan.revert.clone().unwrap_or_default();
    let turn = facts.turn.map(|turn| turn.to_string());
    let range = format!("{}..{}", short(&facts.since.unwrap_or_default()), short(&plan.target.id));
    let mut words = Vec::new();
    match &plan.revert {
        Some(RevertFacts { session: Some(id), .. }) => {
            words.extend(["revert", "--session", id]);
            words.extend(turn.iter().flat_map(|turn| ["--turn", turn]));
        }
        Some(RevertFacts { since: Some(_), .. }) => words.extend(["revert", &range]),
        Some(_) => words.extend(["revert", short(&plan.target.id)]),
        None => words.extend(["restore", short(&plan.target.id)]),
    }
    if plan.into != plan.target.repo.root {
        words.extend(["--to", "NEW_DIR"]);
    }
    command_with_path(&plan.target.repo.root, &words, path)
}

fn change_line(out: &Out, change: &FileChange) -> String {
    let verb = match change.status {
        ChangeStatus::Added => "create ",
        ChangeStatus::Deleted => "delete ",
        ChangeStatus::ModeChanged => "chmod  ",
        _ => "replace",
    };
    format!("{} {}", out.paint(changes::style(change.status), verb), changes::path(change))
}

fn show_conflicts(out: &mut Out, revert: &RevertFacts, limit: usize) {
    let line = |_: &Out, snag: &Snag| format!("{}: {}", snag.path, escape(&snag.why));
    let heading = match revert.markers {
        true => "Conflicts (text gets conflict markers; other files stay as they are):",
        false => "Conflicts, so nothing is written without --markers:",
    };
    out.section(heading, &revert.conflicts, limit, line);
    let heading = "Changed perhaps by this session, but that is not known, so left as they are:";
    out.section(heading, &revert.unattributed, limit, line);
    if !revert.unattributed.is_empty() {
        out.line("`ckptctl revert ID -- PATH` takes one of those back.");
    }
}
