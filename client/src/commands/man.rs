//! `ckptctl man`.

use std::path::PathBuf;

use ckpt_api::{IoContext, Result, WirePath};

use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ckptctl man ~/.local/share/man/man1")]
pub struct ManArgs {
    /// Where to write them
    #[arg(id = "into", value_name = "DIR")]
    dir: PathBuf,
}

pub fn run(context: &Context, ManArgs { dir }: ManArgs, definition: clap::Command) -> Result<()> {
    let dir = context.absolute(&dir);
    std::fs::create_dir_all(&dir)
        .and_then(|()| clap_mangen::generate_to(definition, &dir))
        .cannot("write into", &dir)?;
    context.print(&WirePath::from(&dir), |out, dir| {
        out.line(format!("The manual pages are in {dir}."))
    });
    Ok(())
}
