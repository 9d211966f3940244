//! The ckpt client. It never opens the store: it asks the daemon and prints the answer.

mod browse;
mod commands;
mod context;
mod files;
mod follow_ups;
mod http;
mod integrations;
mod mcp;
mod mirror;
mod ui;

use std::process::ExitCode;

use ckpt_api::ErrorReply;

use crate::context::Context;
use crate::integrations::hook;

fn main() -> ExitCode {
    // Before clap, which would exit with 2 on wrong usage and so block the agent's tool.
    if let Some(arguments) = hook::arguments(std::env::args_os()) {
        hook::run(&arguments);
    }
    let cli = commands::parse();
    let json = cli.global.json;
    let outcome = Context::new(cli.global).and_then(|context| commands::run(&context, cli.command));
    outcome.unwrap_or_else(|error| {
        ui::report(&error);
        if json {
            ui::print_json(&ErrorReply { error });
        }
        ExitCode::FAILURE
    })
}
