//! `ckptctl mirror push`.

use ckpt_api::Result;
use ckpt_api::text::{count, size};

use crate::context::Context;
use crate::mirror::push::push;
use crate::ui;

pub fn run(context: &Context) -> Result<()> {
    let pushed = push(context)?;
    context.print(&pushed, |out, pushed| {
        let repos = count(pushed.projects, "repo");
        let written = size(pushed.bytes_written);
        out.line(match (pushed.bytes_written, pushed.checkpoints) {
            (0, _) if pushed.projects == 0 => {
                "There is nothing to push. `ckptctl watch` starts watching a repo.".into()
            }
            (0, _) => format!("Nothing new. The mirror has the history of {repos}."),
            (_, 0) => {
                format!("Brought the mirror up to date ({written}). It has the history of {repos}.")
            }
            (_, new) => format!(
                "Pushed {} ({written}). The mirror has the history of {repos}.",
                count(new, "checkpoint")
            ),
        })
    });
    ui::warn_all(&pushed.warnings);
    Ok(())
}
