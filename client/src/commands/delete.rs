//! `ckptctl delete`.

use ckpt_api::text::count;
use ckpt_api::{DeleteReply, DeleteRequest, Result, endpoints};

use super::shared::consent::{Confirm, with_consent};
use crate::context::Context;
use crate::ui::Out;
use crate::ui::checkpoint::title;
use crate::ui::plan::{Planned, item_limit, show_warnings};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ckptctl delete 9f3a first-try")]
pub struct DeleteArgs {
    /// The checkpoints
    #[arg(value_name = "REF", required = true)]
    refs: Vec<String>,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(context: &Context, DeleteArgs { refs, confirm }: DeleteArgs) -> Result<()> {
    with_consent(context, confirm, |consent, approved: Option<&DeleteReply>| {
        // A REF such as `latest` may mean another checkpoint by the time the user has answered.
        let refs = match approved {
            Some(plan) => plan.checkpoints.iter().map(|found| found.id.clone()).collect(),
            None => refs.clone(),
        };
        let request = DeleteRequest { place: context.place(), refs, dry_run: consent.dry_run };
        context.send(endpoints::DELETE, &request)
    })
}

impl Planned for DeleteReply {
    fn question(&self) -> Option<String> {
        Some(format!("Delete {} for good?", count(self.checkpoints.len(), "checkpoint")))
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        out.section("To delete:", &self.checkpoints, item_limit(in_full), title);
        show_warnings(out, &self.warnings);
    }

    fn show_outcome(&self, out: &mut Out) {
        out.line(format!("Deleted {}.", count(self.checkpoints.len(), "checkpoint")));
    }
}
