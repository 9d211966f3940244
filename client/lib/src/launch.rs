//! Connects to the daemon's socket, and starts the daemon if none is running.

use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ckpt_api::{Code, Dirs, Error, IoContext, Result};
use tokio::net::UnixStream;

use crate::program::{daemon_program, git_config_variables};
use crate::service::ServiceManager;

/// Long enough for the previous daemon to stop, or for a new one to migrate its store.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The same on Linux and macOS.
const EPERM: i32 = 1;

pub async fn connect(dirs: &Dirs, start_daemon: bool) -> Result<UnixStream> {
    let socket = dirs.socket();
    let began = Instant::now();
    let mut child: Option<Child> = None;
    let mut is_first_try = true;
    loop {
        if let Some(stream) = try_connect(&socket).await? {
            return Ok(stream);
        }
        if !is_running(dirs) {
            if !start_daemon {
                return Err(not_running());
            }
            if let Some(exited) = child.take_if(|child| !matches!(child.try_wait(), Ok(None)))
                && let Some(error) = startup_failure(exited)
            {
                return Err(error);
            }
            if is_first_try && ServiceManager::NATIVE.start(dirs) {
                // launchd returns before the daemon has taken its lock. If there is still no daemon
                // after this pause, the next round starts one directly.
                tokio::time::sleep(Duration::from_millis(200)).await;
            } else if child.is_none() {
                child = Some(spawn(dirs)?);
            }
            is_first_try = false;
        }
        if began.elapsed() > START_TIMEOUT {
            let message = format!("a daemon runs, but does not listen on {}", socket.display());
            let hint = format!(
                "If it is finishing a restore before it stops, wait. Otherwise read {}, and end that ckptd.",
                dirs.log().display()
            );
            return Err(Error::new(Code::Timeout, message, hint));
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub fn not_running() -> Error {
    Error::new(Code::Unreachable, "the daemon is not running", "Run `ckptctl daemon start`.")
}

/// Returns `None` if nothing is accepting connections on the socket.
pub async fn try_connect(socket: &Path) -> Result<Option<UnixStream>> {
    use io::ErrorKind::{ConnectionRefused, NotADirectory, NotFound, WouldBlock};
    match UnixStream::connect(socket).await {
        Ok(stream) if ckpt_api::is_peer_own_user(&stream) => Ok(Some(stream)),
        Ok(_) => Err(Error::new(
            Code::Forbidden,
            format!("{} belongs to another user", socket.display()),
            "Set CKPT_HOME to a directory of your own.",
        )),
        Err(cause) => match cause.kind() {
            NotFound | NotADirectory | ConnectionRefused | WouldBlock => Ok(None),
            // A file's permissions would give EACCES.
            _ if cause.raw_os_error() == Some(EPERM) => Err(blocked_by_sandbox(socket)),
            _ => Err(cause).cannot("connect to", socket),
        },
    }
}

fn blocked_by_sandbox(socket: &Path) -> Error {
    let message = format!("a sandbox keeps this command from reaching {}", socket.display());
    let hint = "Use ckpt's MCP tools, which run outside the agent's sandbox (`ckptctl setup` installs them), or run this command outside it. Hooks still save checkpoints.";
    Error::new(Code::Forbidden, message, hint)
}

/// Whether a daemon holds the store's lock, which it takes before it listens and keeps until it exits.
pub fn is_running(dirs: &Dirs) -> bool {
    std::fs::File::open(dirs.lock())
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)))
}

fn spawn(dirs: &Dirs) -> Result<Child> {
    let program = daemon_program()?;
    let mut command = Command::new(&program);
    command
        .arg("--detached")
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    // Inside a git hook, `GIT_*` would point the daemon at that one repo for as long as it runs.
    // Inside a service, the next three would make it act as that service.
    // A shell's hook has the text of a command in the last three.
    let must_not_inherit = |name: &[u8]| {
        let prefixes = [
            "GIT_",
            "WATCHDOG_",
            "NOTIFY_SOCKET",
            "XPC_SERVICE_NAME",
            "CKPT_COMMAND",
            "CKPT_EXPANDED",
            "CKPT_TRACED",
        ];
        prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| must_not_inherit(name.as_bytes())) {
        command.env_remove(name);
    }
    command.envs(git_config_variables());
    command.envs(dirs.ckpt_home.iter().map(|home| ("CKPT_HOME", home)));
    command.spawn().cannot("start", &program)
}

/// Reads from its stderr why `ckptd` exited as it started. Returns `None` if it only found that
/// another daemon had started first.
pub fn startup_failure(mut exited: Child) -> Option<Error> {
    let mut output = String::new();
    if let Some(mut stderr) = exited.stderr.take() {
        let _ = stderr.read_to_string(&mut output);
    }
    let line_after = |prefix| output.lines().find_map(|line| line.strip_prefix(prefix));
    let status = exited.wait().ok()?;
    let cause = match line_after("error: ") {
        Some(cause) if cause.starts_with("another ckptd") => return None,
        Some(cause) => cause.to_owned(),
        None => format!("it ended as soon as it started ({status})"),
    };
    let hint = line_after("hint: ").unwrap_or("Run `ckptd` to see more.");
    let code = if hint.contains("check --repair") { Code::Damaged } else { Code::Unreachable };
    Some(Error::new(code, format!("the daemon cannot start: {cause}"), hint))
}
