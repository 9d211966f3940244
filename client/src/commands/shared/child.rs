//! Runs the user's command as if it had been typed.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::path::Path;
use std::process::{Command, ExitStatus};

use ckpt_api::{Code, Error};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

pub fn command(words: &[OsString], dir: &Path) -> Command {
    let mut command = Command::new(words.first().cloned().unwrap_or_default());
    command.args(words.iter().skip(1)).current_dir(dir);
    command
}

pub fn words(command: &[OsString]) -> Vec<String> {
    command.iter().map(|word| word.to_string_lossy().into_owned()).collect()
}

pub fn cannot_run(command: &Command, cause: &io::Error) -> Error {
    let message = format!("cannot run {}: {cause}", command.get_program().display());
    Error::new(Code::Io, message, "Check its name and your PATH.")
}

/// Once one exists, a signal no longer ends this process. It is passed on to the child instead.
pub struct Supervisor {
    signals: SignalsInfo<WithOrigin>,
    /// Gets a byte for each signal. `signals` has a socket for that, but Codex's sandbox denies
    /// sending on it.
    wakeups: PipeReader,
    is_interrupted: bool,
}

fn asks_to_stop(signal: i32) -> bool {
    !matches!(signal, SIGCHLD | SIGUSR1 | SIGUSR2)
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        let handled = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
        let signals = SignalsInfo::<WithOrigin>::new(handled)?;
        let (wakeups, writer) = io::pipe()?;
        for signal in handled {
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        Ok(Self { signals, wakeups, is_interrupted: false })
    }

    pub fn is_interrupted(&mut self) -> bool {
        self.is_interrupted |= self.signals.pending().any(|origin| asks_to_stop(origin.signal));
        self.is_interrupted
    }

    /// Runs the command to its end. Also returns whether a signal has asked this process to stop.
    pub fn run(&mut self, command: &mut Command) -> io::Result<(ExitStatus, bool)> {
        let mut child = command.spawn()?;
        loop {
            self.wakeups.read_exact(&mut [0])?;
            for origin in self.signals.pending().filter(|origin| origin.signal != SIGCHLD) {
                self.is_interrupted |= asks_to_stop(origin.signal);
                // The terminal sends its signals to the child too, so those are not passed on.
                let was_sent_by_a_process = origin.process.is_some_and(|from| from.pid > 0);
                if was_sent_by_a_process && let Some(signal) = Signal::from_named_raw(origin.signal)
                {
                    let _ = kill_process(Pid::from_child(&child), signal);
                }
            }
            if let Some(status) = child.try_wait()? {
                return Ok((status, self.is_interrupted));
            }
        }
    }
}
