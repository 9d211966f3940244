//! `ckptctl watch`.

use std::path::PathBuf;

use ckpt_api::text::count;
use ckpt_api::{Result, WatchReply, WatchRequest, endpoints};

use crate::context::Context;
use crate::ui::checkpoint::show_incomplete;
use crate::ui::{self};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl watch\n  ckptctl watch ~/src/project")]
pub struct WatchArgs {
    /// The repo [default: the one that holds the current directory]
    #[arg(id = "path", value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Allow watching your home directory or /
    #[arg(long)]
    force: bool,
}

pub fn run(context: &Context, WatchArgs { dir, force }: WatchArgs) -> Result<()> {
    let request = WatchRequest { place: context.place_of(dir.as_deref()), force };
    let reply =
        context.daemon.call(endpoints::WATCH, &request).with_progress(&request.place).send()?;
    context.print(&reply, |out, WatchReply { repo, already_watched, checkpoint, .. }| {
        let verb = if *already_watched { "Already watching" } else { "Watching" };
        let id = out.short_id(&checkpoint.id);
        let files = count(checkpoint.files, "file");
        out.line(format!("{verb} {}: checkpoint {id} holds {files}.", repo.root));
        show_incomplete(out, checkpoint);
    });
    ui::warn_all(&reply.warnings);
    Ok(())
}
