//! The ckpt client. It never opens the store: it asks the daemon and prints the answer.

mod cli;
mod commands;
mod connection;
mod context;
mod launch;
mod service;
mod ui;

use std::process::ExitCode;

use ckpt_api::ErrorReply;

fn main() -> ExitCode {
    let cli = cli::parse();
    let json = cli.global.json;
    match context::Context::new(cli.global).and_then(|context| commands::run(&context, cli.command))
    {
        Ok(code) => code,
        Err(error) => {
            ui::report(&error);
            if json {
                ui::print_json(&ErrorReply { error });
            }
            ExitCode::FAILURE
        }
    }
}
