use std::path::PathBuf;
use std::process::ExitCode;

use ckpt_api::text::escape;
use clap::Parser;

/// Watches repos and checkpoints them unasked. `ckptctl` lists, compares and restores.
///
/// Runs in the foreground and logs each checkpoint. Repos that were watched before are watched again.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Start watching this repo (may be repeated)
    #[arg(long, value_name = "DIR")]
    watch: Vec<PathBuf>,

    /// Leave the terminal's session and log to the file only, as when ckptctl starts the daemon
    #[arg(long)]
    detached: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let mut options = ckptd::Options::default();
    (options.watch, options.detached) = (args.watch, args.detached);
    match ckptd::run(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}\nhint: {}", escape(&error.message), escape(&error.hint));
            ExitCode::FAILURE
        }
    }
}
