//! `ckptctl prune`.

use ckpt_api::text::{count, escape, size};
use ckpt_api::{Place, PruneReply, PruneRequest, Result, Verdict, endpoints};

use super::shared::consent::{Confirm, with_consent};
use crate::context::Context;
use crate::ui::plan::{Planned, item_limit, show_warnings};
use crate::ui::table::{self, Row};
use crate::ui::{BOLD, DIM, GREEN, Out, PLAIN, RED, YELLOW, short, time};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ckptctl prune --dry-run    say why each is kept or dropped")]
pub struct PruneArgs {
    /// Prune every repo
    #[arg(long)]
    all_repos: bool,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(context: &Context, PruneArgs { all_repos, confirm }: PruneArgs) -> Result<()> {
    let place = if all_repos { Place::default() } else { context.place() };
    with_consent::<PruneReply>(context, confirm, |consent, _| {
        context.send(endpoints::PRUNE, &PruneRequest { place: place.clone(), consent })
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
            .take(item_limit(in_full))
            .collect();
        for of_one_repo in shown.chunk_by(|a, b| a.repo.id == b.repo.id) {
            out.styled(BOLD, &of_one_repo[0].repo.root);
            table::print(out, &of_one_repo.iter().map(row).collect::<Vec<_>>());
        }
        let kept = self.checkpoints.len() - dropped(self);
        out.line(format!("{} to drop, {kept} to keep.", dropped(self)));
        show_warnings(out, &self.warnings);
    }

    fn show_outcome(&self, out: &mut Out) {
        let pruned = count(if self.applied { dropped(self) } else { 0 }, "checkpoint");
        out.line(format!("Pruned {pruned} and freed {}.", size(self.freed_bytes)));
    }
}
