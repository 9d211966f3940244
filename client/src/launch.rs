//! Reaches the daemon, and starts one if none runs.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ckpt_api::{Code, Dirs, Error, IoContext, Result};
use tokio::net::UnixStream;

use crate::service;

/// Covers a daemon that is still stopping, and one that has a store to migrate.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn connect(dirs: &Dirs, start: bool) -> Result<UnixStream> {
    let (socket, began) = (dirs.socket(), Instant::now());
    let (mut child, mut is_first_try): (Option<Child>, bool) = (None, true);
    loop {
        use io::ErrorKind::{ConnectionRefused, NotADirectory, NotFound, WouldBlock};
        match UnixStream::connect(&socket).await {
            Ok(stream)
                if stream.peer_cred().is_ok_and(|peer| peer.uid() == ckpt_api::own_uid()) =>
            {
                return Ok(stream);
            }
            Ok(_) => {
                let message = format!("{} belongs to another user", socket.display());
                return Err(Error::new(
                    Code::Forbidden,
                    message,
                    "Set CKPT_HOME to a directory of your own.",
                ));
            }
            Err(cause)
                if matches!(
                    cause.kind(),
                    NotFound | NotADirectory | ConnectionRefused | WouldBlock
                ) => {}
            Err(cause) => return Err(cause).cannot("connect to", &socket),
        }
        if !is_running(dirs) {
            if !start {
                return Err(Error::new(
                    Code::Unreachable,
                    "the daemon is not running",
                    "Run `ckptctl daemon start`.",
                ));
            }
            if let Some(ended) = child.take_if(|child| !matches!(child.try_wait(), Ok(None))) {
                startup_failure(ended).map_or(Ok(()), Err)?;
            }
            // launchd returns before the daemon has its lock. If the service brings none, start one here.
            if std::mem::take(&mut is_first_try) && service::start(dirs) {
                tokio::time::sleep(Duration::from_millis(200)).await;
            } else if child.is_none() {
                child = Some(spawn(dirs)?);
            }
        }
        if began.elapsed() > PATIENCE {
            let message = format!("a daemon runs, but does not listen on {}", socket.display());
            return Err(Error::new(
                Code::Timeout,
                message,
                format!(
                    "If it is finishing a restore before it stops, wait. Otherwise read {}, and end that ckptd.",
                    dirs.log().display()
                ),
            ));
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Whether a daemon holds the store's lock. It does from before it listens until after it stops.
pub fn is_running(dirs: &Dirs) -> bool {
    std::fs::File::open(dirs.lock())
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)))
}

/// Finds `ckptd` beside this program, or else on `PATH`.
pub fn daemon_program() -> Result<PathBuf> {
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name("ckptd"));
    beside.filter(|program| program.is_file()).or_else(|| on_path("ckptd")).ok_or_else(|| {
        Error::new(
            Code::Unreachable,
            "cannot find ckptd beside ckptctl or on PATH",
            "Install both programs, as the README shows.",
        )
    })
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    // A relative entry would mean the current directory, which may be a stranger's repo.
    let dirs = std::env::split_paths(&std::env::var_os("PATH")?)
        .filter(|dir| dir.is_absolute())
        .collect::<Vec<_>>();
    dirs.into_iter().map(|dir| dir.join(program)).find(|program| program.is_file())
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
    // A git hook's variables would point the daemon at one repo for life, and a service's at another's manager.
    let is_foreign = |name: &[u8]| {
        name.starts_with(b"GIT_") || name.starts_with(b"WATCHDOG_") || name == b"NOTIFY_SOCKET"
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_foreign(name.as_bytes())) {
        command.env_remove(name);
    }
    command.envs(git_config_variables());
    command.envs(dirs.ckpt_home.iter().map(|home| ("CKPT_HOME", home)));
    command.spawn().cannot("start", &program)
}

/// The variables that choose git's configuration files, and so the user's ignore rules. Paths are
/// made absolute, since the daemon runs in `/`.
pub fn git_config_variables() -> Vec<(&'static str, OsString)> {
    let mut variables = Vec::new();
    for name in ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"] {
        if let Some(path) = std::env::var_os(name) {
            // An empty value means no file, and stays empty.
            variables.push((name, std::path::absolute(&path).map_or(path, OsString::from)));
        }
    }
    if let Some(value) = std::env::var_os("GIT_CONFIG_NOSYSTEM") {
        variables.push(("GIT_CONFIG_NOSYSTEM", value));
    }
    variables
}

/// Why a daemon ended as it started. Losing a race against another is no failure.
pub fn startup_failure(mut ended: Child) -> Option<Error> {
    let mut said = String::new();
    let _ = ended.stderr.take().map(|mut stderr| stderr.read_to_string(&mut said));
    let line = |prefix| said.lines().find_map(|line| line.strip_prefix(prefix));
    let status = ended.wait().ok()?;
    let cause = line("error: ")
        .map_or_else(|| format!("it ended as soon as it started ({status})"), String::from);
    let hint = line("hint: ").unwrap_or("Run `ckptd` to see more.");
    let code = if hint.contains("check --repair") { Code::Damaged } else { Code::Unreachable };
    let is_harmless = cause.starts_with("another ckptd");
    (!is_harmless).then(|| Error::new(code, format!("the daemon cannot start: {cause}"), hint))
}
