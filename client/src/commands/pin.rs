//! `ckptctl pin` and `ckptctl unpin`.

use ckpt_api::{PinRequest, Result, endpoints};

use crate::context::Context;
use crate::ui::checkpoint::title;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl pin tests-passing\n  ckptctl unpin 9f3a")]
pub struct PinArgs {
    /// The checkpoint
    #[arg(value_name = "REF")]
    reference: String,
}

pub fn run(context: &Context, PinArgs { reference }: PinArgs, pinned: bool) -> Result<()> {
    let request = PinRequest { place: context.place(), reference, pinned };
    let verb = if pinned { "Pinned" } else { "Unpinned" };
    context.print(&context.send(endpoints::PIN, &request)?, |out, checkpoint| {
        out.line(format!("{verb} {}.", title(out, checkpoint)));
    });
    Ok(())
}
