//! `ckptctl cat`.

use std::path::PathBuf;

use base64::Engine;
use ckpt_api::{FileRequest, Result, WirePath, endpoints};

use crate::context::Context;
use crate::ui::{self, Out};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptctl cat @1h src/main.rs\n  ckptctl cat 9f3a notes.md --staged"
)]
pub struct CatArgs {
    /// The checkpoint
    #[arg(value_name = "REF")]
    reference: String,
    /// The file
    path: PathBuf,
    /// Print what was staged instead of what was in the work tree
    #[arg(long)]
    staged: bool,
}

pub fn run(context: &Context, CatArgs { reference, path, staged }: CatArgs) -> Result<()> {
    let request =
        FileRequest { place: context.place(), reference, file: context.wire_path(&path), staged };
    let call = context.daemon.call(endpoints::FILE, &request);
    if !context.json {
        let mut out = Out::stdout();
        return call.stream(|piece| out.bytes(piece));
    }
    let mut bytes = Vec::new();
    call.stream(|piece| bytes.extend(piece))?;
    let mut reply = serde_json::json!(WirePath::from(&path));
    reply["size"] = bytes.len().into();
    reply["content"] = String::from_utf8_lossy(&bytes).into();
    if str::from_utf8(&bytes).is_err() {
        reply["content_b64"] = base64::engine::general_purpose::STANDARD.encode(&bytes).into();
    }
    ui::print_json(&reply);
    Ok(())
}
