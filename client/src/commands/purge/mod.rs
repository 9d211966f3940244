//! `ckptctl purge`.

mod path;
mod text;

use std::path::PathBuf;

use ckpt_api::Result;

use super::shared::consent::Confirm;
use crate::context::Context;

const QUESTION: &str = "Erase it for good? This cannot be undone.";

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptctl purge config/secrets.yml\n  ckptctl purge --text - --yes <leaked.txt"
)]
pub struct PurgeArgs {
    /// A file or a directory
    #[arg(required_unless_present = "text", conflicts_with = "text")]
    path: Option<PathBuf>,
    /// Erase this text from every repo's journals, descriptions and notes, and list the files that hold it; - reads it from stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(context: &Context, PurgeArgs { path, text, confirm }: PurgeArgs) -> Result<()> {
    match text {
        Some(text) => text::purge_text(context, text, confirm),
        None => path::purge_path(context, &path.unwrap_or_default(), confirm),
    }
}
