//! `run`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use ckpt_api::text::escape;
use ckpt_api::{Checkpoint, Code, DaemonInfo, Error, Result, RunFinish, RunReply, RunStart};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::cli;
use crate::context::Context;
use crate::ui::changes::section;
use crate::ui::{self, Out, YELLOW, short};

const TO_ANSWER: Duration = Duration::from_secs(3);
/// A first capture of a large repo takes a while.
const TO_CAPTURE: Duration = Duration::from_secs(120);
const NAMES_SHOWN: usize = 10;

pub fn run(context: &Context, cli::Run { verify, session, command }: cli::Run) -> Result<ExitCode> {
    let (place, pid) = (context.place(), std::process::id());
    let is_awake = || context.daemon.get("daemon").within(TO_ANSWER).json::<DaemonInfo>();
    let start = RunStart { place: place.clone(), pid, verify };
    let before = is_awake().and_then(|_| {
        context
            .daemon
            .post("runs/start", &start)
            .showing_progress(&place)
            .within(TO_CAPTURE)
            .json::<Checkpoint>()
    });
    if let Err(error) = &before {
        ui::warn(&format!("this run will not be recorded: {error}. {}", error.hint));
    }

    let (status, interrupted) = execute(context, &command);
    let reply = before.and_then(|before| {
        let command = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let exit_code = status.code().filter(|_| !interrupted);
        let finish = RunFinish {
            place,
            pid,
            checkpoint: before.id,
            command,
            exit_code,
            verify,
            session,
            env: context.recorded_env(),
        };
        let reply = is_awake().and_then(|_| {
            context.daemon.post("runs/finish", &finish).within(TO_CAPTURE).json::<RunReply>()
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
        // A shell ends a loop only if the command itself died of the interrupt.
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    Ok(ExitCode::from(
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    ))
}

/// Runs the command as if it had been typed. Also says whether it was told to stop.
fn execute(context: &Context, words: &[OsString]) -> (ExitStatus, bool) {
    let Some((program, arguments)) = words.split_first() else {
        return (ExitStatus::default(), true);
    };
    let mut command = Command::new(program);
    command.args(arguments).current_dir(context.dir());
    if context.json {
        command.stdout(std::io::stderr());
    }
    let mut supervise = || {
        let mut signals = SignalsInfo::<WithOrigin>::new([
            SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
        ])?;
        let (mut child, mut interrupted) = (command.spawn()?, false);
        loop {
            for origin in signals.wait().filter(|origin| origin.signal != SIGCHLD) {
                interrupted |= !matches!(origin.signal, SIGUSR1 | SIGUSR2);
                // The terminal's signals come from no process, and reach the child by themselves.
                if let Some(signal) = Signal::from_named_raw(origin.signal)
                    .filter(|_| origin.process.is_some_and(|from| from.pid > 0))
                {
                    let _ = kill_process(Pid::from_child(&child), signal);
                }
            }
            if let Some(status) = child.try_wait()? {
                return Ok((status, interrupted));
            }
        }
    };
    supervise().unwrap_or_else(|cause: std::io::Error| {
        ui::report(&Error::new(
            Code::Io,
            format!("cannot run {}: {cause}", program.display()),
            "Check its name and your PATH.",
        ));
        // What a shell exits with.
        (
            ExitStatus::from_raw(if cause.kind() == std::io::ErrorKind::NotFound {
                127 << 8
            } else {
                126 << 8
            }),
            true,
        )
    })
}

fn show(out: &mut Out, RunReply { test, checkpoint }: &RunReply) {
    let Some(checkpoint) = checkpoint else {
        return out.line(
            "ckpt: the result is recorded, but the tree that was tested is no longer there.",
        );
    };
    let id = out.paint(YELLOW, short(&checkpoint.id));
    if test.passed {
        let part = if test.partial { " (a part of the suite)" } else { "" };
        out.line(format!(
            "ckpt: passed{part}; the tree that was tested is {id} {}.",
            escape(&checkpoint.name)
        ));
    } else {
        out.line(format!(
            "ckpt: {}; the tree that was tested is {id}.",
            if test.exit_code.is_some() { "failed" } else { "cut short" }
        ));
    }
    section(
        out,
        "These changed during the run, and the checkpoint has them as they were before:",
        &test.changed_during_run,
        NAMES_SHOWN,
        |_, path| path.to_string(),
    );
}
