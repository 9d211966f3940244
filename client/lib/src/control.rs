//! Operations on the daemon's process: see whether it runs, stop it, and salvage its store.

use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ckpt_api::endpoints::{self, Endpoint};
use ckpt_api::{Code, DaemonInfo, Error, IoContext, Result, Salvaged, is_alive};

use crate::call::Client;
use crate::{launch, program};

const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// A daemon finishes a restore before it stops.
const STOP_TIMEOUT: Duration = ckpt_api::MAX_STOP_TIME.saturating_add(Duration::from_secs(10));

impl Client {
    /// Describes the daemon if one is running. Never starts one.
    pub fn running_daemon(&self) -> Result<Option<DaemonInfo>> {
        self.call_if_running(endpoints::DAEMON_INFO)
    }

    /// Stops the daemon if one is running, and waits until it has released the store.
    pub fn stop_daemon(&self) -> Result<()> {
        let Some(daemon) = self.call_if_running(endpoints::DAEMON_STOP)? else { return Ok(()) };
        let began = Instant::now();
        // Another client may start a new daemon at once, so that the lock is never seen free.
        let is_replaced =
            || UnixStream::connect(self.dirs.socket()).is_ok() && !is_alive(daemon.pid);
        while launch::is_running(&self.dirs) && !is_replaced() {
            if began.elapsed() > STOP_TIMEOUT {
                let hint = format!("Wait, or end it: `kill -9 {}`.", daemon.pid);
                return Err(Error::new(Code::Timeout, "the daemon has not stopped", hint));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// Stops the daemon and runs `ckptd --salvage`, which copies what can still be read of a
    /// damaged database into a new one.
    pub fn salvage_store(&self) -> Result<Salvaged> {
        self.stop_daemon()?;
        let program = program::daemon_program()?;
        let mut child = Command::new(&program)
            .arg("--salvage")
            .envs(self.dirs.ckpt_home.iter().map(|home| ("CKPT_HOME", home)))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .cannot("run", &program)?;
        if let Some(output) = child.stdout.take()
            && let Ok(salvaged) = serde_json::from_reader(output)
        {
            return Ok(salvaged);
        }
        let error = launch::startup_failure(child).unwrap_or_else(|| {
            let message = "something started the daemon again";
            let hint = "Close your agents and editors, then try again.";
            Error::new(Code::AlreadyRunning, message, hint)
        });
        Err(error.within("nothing was salvaged"))
    }

    fn call_if_running(&self, endpoint: Endpoint<(), DaemonInfo>) -> Result<Option<DaemonInfo>> {
        match self.call(endpoint, &()).only_if_running().timeout(REPLY_TIMEOUT).send() {
            Err(error) if error.code == Code::Unreachable => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
