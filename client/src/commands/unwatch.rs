//! `ckptctl unwatch`.

use std::path::PathBuf;

use ckpt_api::text::count;
use ckpt_api::{Result, UnwatchReply, UnwatchRequest, endpoints};

use super::shared::consent::{Confirm, with_consent};
use crate::context::Context;
use crate::ui::Out;
use crate::ui::plan::Planned;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl unwatch\n  ckptctl unwatch ~/src/old --forget")]
pub struct UnwatchArgs {
    /// The repo [default: the one that holds the current directory]
    #[arg(id = "path", value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Delete its history too
    #[arg(long)]
    forget: bool,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(context: &Context, UnwatchArgs { dir, forget, confirm }: UnwatchArgs) -> Result<()> {
    with_consent(context, confirm, |consent, _| {
        let place = context.place_of(dir.as_deref());
        let request = UnwatchRequest { place, forget, dry_run: consent.dry_run };
        context.send(endpoints::UNWATCH, &request)
    })
}

impl Planned for UnwatchReply {
    fn question(&self) -> Option<String> {
        self.forget.then(|| format!("Delete {} for good?", count(self.checkpoints, "checkpoint")))
    }

    fn show_plan(&self, out: &mut Out, _: bool) {
        if !self.applied {
            let history = if self.forget { "deleted, pinned ones too" } else { "kept" };
            let checkpoints = count(self.checkpoints, "checkpoint");
            let root = &self.repo.root;
            out.line(format!("{root} will not be watched. Its {checkpoints} will be {history}."));
        }
    }

    fn show_outcome(&self, out: &mut Out) {
        let verb = if self.was_watched { "Stopped watching" } else { "Was not watching" };
        let history = if self.forget { "Deleted" } else { "Kept" };
        let checkpoints = count(self.checkpoints, "checkpoint");
        out.line(format!("{verb} {}. {history} its {checkpoints}.", self.repo.root));
    }
}
