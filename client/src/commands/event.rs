//! `ckptctl event`.

use ckpt_api::{EventRequest, Kind, Result, endpoints};

use crate::context::Context;
use crate::ui::checkpoint::show_saved;
use crate::ui::{self};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  make test && ckptctl event tests-passing\n  ckptctl event pre-deploy -m v1.4"
)]
pub struct EventArgs {
    /// The kind of checkpoint to save
    #[arg(value_parser = Kind::EVENTS.map(|kind| kind.as_str()), ignore_case = true)]
    kind: String,
    /// Describe the checkpoint
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// The session that it belongs to
    #[arg(long, value_name = "S")]
    session: Option<String>,
}

pub fn run(context: &Context, EventArgs { kind, message, session }: EventArgs) -> Result<()> {
    let env = context.recorded_env();
    let request = EventRequest { place: context.place(), kind, message, session, env };
    let saved = context.send_with_progress(endpoints::EVENT, &request)?;
    context.print(&saved, show_saved);
    ui::warn_all(&saved.warnings);
    Ok(())
}
