//! `ckptctl completions`.

use ckpt_api::Result;

use crate::context::Context;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ckptctl completions bash > ~/.local/share/bash-completion/completions/ckptctl"
)]
pub struct CompletionsArgs {
    /// The shell to complete for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(context: &Context, args: CompletionsArgs, mut definition: clap::Command) -> Result<()> {
    let CompletionsArgs { shell } = args;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition, "ckptctl", &mut script);
    let reply =
        serde_json::json!({"shell": shell.to_string(), "script": String::from_utf8_lossy(&script)});
    context.print(&reply, |out, _| out.bytes(&script));
    Ok(())
}
