use std::path::PathBuf;
use std::process::ExitCode;

use ckpt_api::text::escape;
use clap::{CommandFactory, Parser};

/// Watches repos and checkpoints them automatically. `ckptctl` lists, compares and restores.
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
    if args.detached {
        close_inherited_files();
    }
    let outcome = if args.salvage {
        ckptd::salvage().map(|salvaged| println!("{}", serde_json::json!(salvaged)))
    } else {
        let mut options = ckptd::Options::default();
        options.watch = args.watch;
        options.detached = args.detached;
        ckptd::run(options)
    };
    if let Err(error) = outcome {
        eprintln!("error: {}\nhint: {}", escape(&error.message), escape(&error.hint));
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Whoever waits for the end of an inherited pipe would otherwise wait for as long as the daemon
/// runs. Call it before any thread starts or any file is opened.
#[allow(unsafe_code)]
fn close_inherited_files() {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
}
