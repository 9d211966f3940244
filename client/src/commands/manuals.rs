//! `completions` and `man`.

use std::path::Path;

use ckpt_api::{IoContext, Result, WirePath};

use crate::cli;
use crate::context::Context;

pub fn completions(context: &Context, shell: clap_complete::Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli::command(), "ckptctl", &mut script);
    let reply =
        serde_json::json!({"shell": shell.to_string(), "script": String::from_utf8_lossy(&script)});
    context.print(&reply, |out, _| out.bytes(&script));
}

pub fn man(context: &Context, dir: &Path) -> Result<()> {
    let dir = context.absolute(dir);
    std::fs::create_dir_all(&dir)
        .and_then(|()| clap_mangen::generate_to(cli::command(), &dir))
        .cannot("write into", &dir)?;
    context.print(&WirePath::from(&dir), |out, dir| {
        out.line(format!("The manual pages are in {dir}."))
    });
    Ok(())
}
