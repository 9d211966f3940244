//! `ckptctl hook`.

#[derive(clap::Args)]
#[command(after_help = "It always exits with 0, within two seconds.")]
pub struct HookArgs {
    /// claude, codex, gemini, cursor, copilot, opencode, git, bash, zsh or fish
    agent: String,
    /// The event's name, for an agent whose payloads lack it
    #[arg(long)]
    event: Option<String>,
}

/// Rarely reached: `main` handles a hook before the command line is parsed.
pub fn run(HookArgs { agent, event }: HookArgs) -> ! {
    crate::integrations::hook::run(&[agent, "--event".into(), event.unwrap_or_default()])
}
