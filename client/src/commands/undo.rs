//! `ckptctl undo`.

use ckpt_api::{Result, UndoRequest, endpoints};

use super::shared::consent::{Confirm, with_consent};
use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ckptctl undo --dry-run")]
pub struct UndoArgs {
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(context: &Context, UndoArgs { confirm }: UndoArgs) -> Result<()> {
    with_consent(context, confirm, |consent, _| {
        let request = UndoRequest { place: context.place(), consent };
        context.send_with_progress(endpoints::UNDO, &request)
    })
}
