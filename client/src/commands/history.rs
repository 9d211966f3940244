//! `pin`, `unpin`, `delete`, `prune` and `unwatch`.

use std::path::Path;

use ckpt_api::text::{count, escape, size};
use ckpt_api::{
    Checkpoint, DeleteReply, DeleteRequest, PinRequest, Place, PruneReply, PruneRequest, Result,
    UnwatchReply, UnwatchRequest, Verdict, endpoints,
};

use super::{Planned, limit, show_warnings, with_consent};
use crate::cli::Confirm;
use crate::context::Context;
use crate::ui::changes::section;
use crate::ui::table::{self, Row};
use crate::ui::{BOLD, DIM, GREEN, Out, PLAIN, RED, YELLOW, short, time};

pub fn pin(context: &Context, reference: String, pinned: bool) -> Result<()> {
    let checkpoint = context
        .daemon
        .call(endpoints::PIN, &PinRequest { place: context.place(), reference, pinned })
        .send()?;
    context.print(&checkpoint, |out, checkpoint| {
        out.line(format!(
            "{} {}.",
            if pinned { "Pinned" } else { "Unpinned" },
            named(out, checkpoint)
        ));
    });
    Ok(())
}

fn named(out: &Out, checkpoint: &Checkpoint) -> String {
    format!(
        "{} {} ({})",
        out.paint(YELLOW, short(&checkpoint.id)),
        escape(&checkpoint.name),
        time::ago(checkpoint.created_at)
    )
}

pub fn delete(context: &Context, refs: Vec<String>, confirm: Confirm) -> Result<()> {
    with_consent(context, confirm, |consent, approved: Option<&DeleteReply>| {
        let refs = approved.map_or_else(
            || refs.clone(),
            |plan| plan.checkpoints.iter().map(|found| found.id.clone()).collect(),
        );
        context
            .daemon
            .call(
                endpoints::DELETE,
                &DeleteRequest { place: context.place(), refs, dry_run: consent.dry_run },
            )
            .send()
    })
}

impl Planned for DeleteReply {
    fn question(&self) -> Option<String> {
        Some(format!("Delete {} for good?", count(self.checkpoints.len(), "checkpoint")))
    }

    fn id(&self) -> Option<String> {
        None
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        section(out, "To delete:", &self.checkpoints, limit(in_full), named);
        show_warnings(out, &self.warnings);
    }

    fn show_outcome(&self, out: &mut Out) {
        out.line(format!("Deleted {}.", count(self.checkpoints.len(), "checkpoint")));
    }
}

pub fn prune(context: &Context, all_repos: bool, confirm: Confirm) -> Result<()> {
    let place = if all_repos { Place::default() } else { context.place() };
    with_consent::<PruneReply>(context, confirm, |consent, _| {
        context
            .daemon
            .call(endpoints::PRUNE, &PruneRequest { place: place.clone(), consent })
            .send()
    })
}

fn dropped(reply: &PruneReply) -> usize {
    reply.checkpoints.iter().filter(|verdict| !verdict.keep).count()
}

impl Planned for PruneReply {
    fn question(&self) -> Option<String> {
        (dropped(self) > 0)
            .then(|| format!("Delete {} for good?", count(dropped(self), "checkpoint")))
    }

    fn id(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        let row = |verdict: &&Verdict| -> Row {
            vec![
                if verdict.keep { (GREEN, "keep".into()) } else { (RED, "drop".into()) },
                (YELLOW, short(&verdict.id).into()),
                (PLAIN, time::ago(verdict.created_at)),
                (PLAIN, escape(&verdict.name)),
                (DIM, verdict.reason.describe().into()),
            ]
        };
        let shown: Vec<&Verdict> = self
            .checkpoints
            .iter()
            .filter(|verdict| in_full || !verdict.keep)
            .take(limit(in_full))
            .collect();
        for of_one_repo in shown.chunk_by(|a, b| a.repo.id == b.repo.id) {
            out.styled(BOLD, &of_one_repo[0].repo.root);
            table::print(out, &of_one_repo.iter().map(row).collect::<Vec<_>>());
        }
        out.line(format!(
            "{} to drop, {} to keep.",
            dropped(self),
            self.checkpoints.len() - dropped(self)
        ));
        show_warnings(out, &self.warnings);
    }

    fn show_outcome(&self, out: &mut Out) {
        let pruned = if self.applied { dropped(self) } else { 0 };
        out.line(format!(
            "Pruned {} and freed {}.",
            count(pruned, "checkpoint"),
            size(self.freed_bytes)
        ));
    }
}

pub fn unwatch(
    context: &Context,
    dir: Option<&Path>,
    forget: bool,
    confirm: Confirm,
) -> Result<()> {
    with_consent::<UnwatchReply>(context, confirm, |consent, _| {
        context
            .daemon
            .call(
                endpoints::UNWATCH,
                &UnwatchRequest { place: context.place_of(dir), forget, dry_run: consent.dry_run },
            )
            .send()
    })
}

impl Planned for UnwatchReply {
    fn question(&self) -> Option<String> {
        self.forget.then(|| format!("Delete {} for good?", count(self.checkpoints, "checkpoint")))
    }

    fn id(&self) -> Option<String> {
        None
    }

    fn show_plan(&self, out: &mut Out, _: bool) {
        if !self.applied {
            let history = if self.forget { "deleted, pinned ones too" } else { "kept" };
            out.line(format!(
                "{} will not be watched. Its {} will be {history}.",
                self.repo.root,
                count(self.checkpoints, "checkpoint")
            ));
        }
    }

    fn show_outcome(&self, out: &mut Out) {
        let verb = if self.was_watched { "Stopped watching" } else { "Was not watching" };
        let history = if self.forget { "Deleted" } else { "Kept" };
        out.line(format!(
            "{verb} {}. {history} its {}.",
            self.repo.root,
            count(self.checkpoints, "checkpoint")
        ));
    }
}
