use std::path::PathBuf;
use std::process::ExitCode;

use ckpt_api::text::escape;
use clap::{CommandFactory, Parser};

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
    /// Copy what can be read of a damaged store into a new one, and exit; `ckptctl check --repair` does this
    #[arg(long, exclusive = true)]
    salvage: bool,
    /// Print the manual page, and exit
    #[arg(long, exclusive = true)]
    man: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if args.man {
        let printed = clap_mangen::Man::new(Args::command()).render(&mut std::io::stdout());
        return printed.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let mut options = ckptd::Options::default();
    (options.watch, options.detached) = (args.watch, args.detached);
    let salvage = || ckptd::salvage().map(|salvaged| println!("{}", serde_json::json!(salvaged)));
    match if args.salvage { salvage() } else { ckptd::run(options) } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}\nhint: {}", escape(&error.message), escape(&error.hint));
            ExitCode::FAILURE
        }
    }
}
