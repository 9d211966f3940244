//! `ckptctl run`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use ckpt_api::text::escape;
use ckpt_api::{Result, RunFinish, RunReply, RunStart, endpoints};

use super::shared::child::{self, Supervisor};
use crate::context::Context;
use crate::ui::{self, Out};

const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// A first capture of a large repo takes a while.
const CAPTURE_TIMEOUT: Duration = Duration::from_secs(120);
const NAMES_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(
    after_help = "The command's terminal, signals and exit status pass through.\n\nExamples:\n  ckptctl run -- cargo test\n  ckptctl run --verify -- make ci"
)]
pub struct RunArgs {
    /// Scan every file first, and label the tree `verified`
    #[arg(long)]
    verify: bool,
    /// The session that it belongs to
    #[arg(long, value_name = "S")]
    session: Option<String>,
    /// The test command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(context: &Context, RunArgs { verify, session, command }: RunArgs) -> Result<ExitCode> {
    let place = context.place();
    let pid = std::process::id();
    // A stuck daemon fails this quickly, and so cannot delay the user's tests for long.
    let ping = || context.daemon.call(endpoints::DAEMON_INFO, &()).timeout(PING_TIMEOUT).send();
    let start = RunStart { place: place.clone(), pid, verify };
    let before = ping().and_then(|_| {
        let call = context.daemon.call(endpoints::RUN_START, &start);
        call.with_progress(&place).timeout(CAPTURE_TIMEOUT).send()
    });
    if let Err(error) = &before {
        ui::warn(&format!("this run will not be recorded: {error}. {}", error.hint));
    }

    let mut child = child::command(&command, context.dir());
    if context.json {
        child.stdout(std::io::stderr());
    }
    let outcome = Supervisor::new().and_then(|mut supervisor| supervisor.run(&mut child));
    let (status, interrupted) = outcome.unwrap_or_else(|cause| {
        ui::report(&child::cannot_run(&child, &cause));
        // The statuses that a shell uses for a command that it cannot find, or cannot run.
        let code = if cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 };
        (ExitStatus::from_raw(code << 8), true)
    });
    let reply = before.and_then(|before| {
        let command = child::words(&command);
        let exit_code = status.code().filter(|_| !interrupted);
        let checkpoint = before.id;
        let mut env = context.recorded_env();
        env.extend(ckpt_api::shell::runner_variables());
        let finish = RunFinish { place, pid, checkpoint, command, exit_code, verify, session, env };
        let reply = ping().and_then(|_| {
            context.daemon.call(endpoints::RUN_FINISH, &finish).timeout(CAPTURE_TIMEOUT).send()
        });
        reply.inspect_err(|error| {
            ui::warn(&format!("this run was not recorded: {error}. {}", error.hint))
        })
    });
    match reply {
        Ok(reply) if context.json => ui::print_json(&reply),
        Ok(reply) => show(&mut Out::stderr(), &reply),
        Err(error) if context.json => ui::print_json(&ckpt_api::ErrorReply { error }),
        Err(_) => {}
    }
    if let Some(signal) = status.signal() {
        // Die of the same signal: a shell stops a loop on Ctrl-C only if the command died of it.
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    Ok(ExitCode::from(code as u8))
}

fn show(out: &mut Out, RunReply { test, checkpoint, inconclusive }: &RunReply) {
    if let Some(reason) = inconclusive {
        return out.line(format!("ckpt: nothing is labelled, because {}.", escape(reason)));
    }
    let Some(checkpoint) = checkpoint else {
        return out.line(
            "ckpt: the result is recorded, but the tree that was tested is no longer there.",
        );
    };
    let id = out.short_id(&checkpoint.id);
    if test.passed {
        let part = if test.partial { " (a part of the suite)" } else { "" };
        let name = escape(&checkpoint.name);
        out.line(format!("ckpt: passed{part}; the tree that was tested is {id} {name}."));
    } else {
        let result = if test.exit_code.is_some() { "failed" } else { "cut short" };
        out.line(format!("ckpt: {result}; the tree that was tested is {id}."));
    }
    let heading = "These changed during the run, and the checkpoint has them as they were before:";
    out.list(heading, &test.changed_during_run, NAMES_SHOWN);
}
