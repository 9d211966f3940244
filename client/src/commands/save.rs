//! `ckptctl save`.

use ckpt_api::{Result, SaveRequest, endpoints};

use crate::context::Context;
use crate::ui::checkpoint::show_saved;
use crate::ui::{self};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptctl save\n  ckptctl save before-rewrite -m 'parser works' --tag parser"
)]
pub struct SaveArgs {
    /// A name to refer to it by
    name: Option<String>,
    /// Describe the checkpoint
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Tag it (may be repeated)
    #[arg(long = "tag", value_name = "T")]
    tags: Vec<String>,
    /// The session that it belongs to
    #[arg(long, value_name = "S")]
    session: Option<String>,
    /// Scan every file, not only those that the watcher saw change
    #[arg(long)]
    rescan: bool,
}

pub fn run(context: &Context, args: SaveArgs) -> Result<()> {
    let SaveArgs { name, message, tags, session, rescan } = args;
    let env = context.recorded_env();
    let request = SaveRequest { place: context.place(), name, message, tags, session, rescan, env };
    let saved = context.send_with_progress(endpoints::SAVE, &request)?;
    context.print(&saved, show_saved);
    ui::warn_all(&saved.warnings);
    Ok(())
}
