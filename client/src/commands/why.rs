//! `ckptctl why`.

use std::path::PathBuf;

use ckpt_api::text::{escape, escape_lines};
use ckpt_api::{Place, Result, endpoints};

use crate::context::Context;
use crate::ui::{BOLD, GREEN, RED};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ckptctl why notes/plan.md")]
pub struct WhyArgs {
    /// A file or a directory
    path: PathBuf,
}

pub fn run(context: &Context, WhyArgs { path }: WhyArgs) -> Result<()> {
    let place = Place::at(&context.absolute(&context.resolve_in_repo(&path)));
    let reply = context.daemon.call(endpoints::WHY, &place).with_progress(&place).send()?;
    context.print(&reply, |out, reply| {
        let (style, verdict) =
            if reply.protected { (GREEN, "protected") } else { (RED, "not protected") };
        let verdict = out.paint(style, verdict);
        let path = if reply.path.path.is_empty() { ".".into() } else { reply.path.to_string() };
        let path = out.paint(BOLD, path);
        out.line(format!("{path} is {verdict}: {}.", escape(&reply.explanation)));
        if let Some(hint) = &reply.hint {
            out.line(escape_lines(hint));
        }
    });
    Ok(())
}
