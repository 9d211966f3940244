//! `daemon`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use ckpt_api::text::escape;
use ckpt_api::{Code, DaemonInfo, Error, Result, is_alive};

use crate::cli::DaemonAction;
use crate::context::Context;
use crate::launch;
use crate::ui::time;

const TO_ANSWER: Duration = Duration::from_secs(10);
/// A daemon finishes a restore before it stops.
const TO_STOP: Duration = ckpt_api::MAX_STOP_TIME.saturating_add(Duration::from_secs(10));

pub fn run(context: &Context, action: DaemonAction) -> Result<ExitCode> {
    let info = match action {
        DaemonAction::Start => Some(context.daemon.get("daemon").json()?),
        DaemonAction::Restart => {
            stop(context).and_then(|()| context.daemon.get("daemon").json()).map(Some)?
        }
        DaemonAction::Stop => stop(context).map(|()| None)?,
        DaemonAction::Status => {
            if_running(context.daemon.get("daemon").only_if_running().within(TO_ANSWER).json())?
        }
    };
    let Some(info) = info else {
        let reply = serde_json::json!({"running": false, "pid": null, "socket": context.dirs.socket().display().to_string()});
        let state = if matches!(action, DaemonAction::Stop) { "stopped" } else { "not running" };
        context.print(&reply, |out, _| {
            out.line(format!(
                "The daemon is {state}. Nothing is watched until a command or a hook starts it."
            ))
        });
        return Ok(if matches!(action, DaemonAction::Stop) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        });
    };
    context.print(&info, |out, info: &DaemonInfo| {
        out.line(format!(
            "ckptd {} is running: pid {}, started {}.",
            info.version,
            info.pid,
            time::ago(info.started_at)
        ));
        for (label, path) in
            [("socket", &info.socket), ("store ", &info.store), ("log   ", &info.log)]
        {
            out.line(format!("  {label} {}", escape(path)));
        }
    });
    Ok(ExitCode::SUCCESS)
}

fn if_running(outcome: Result<DaemonInfo>) -> Result<Option<DaemonInfo>> {
    match outcome {
        Err(error) if error.code == Code::Unreachable => Ok(None),
        other => other.map(Some),
    }
}

/// Returns once the daemon has let go of the store.
pub fn stop(context: &Context) -> Result<()> {
    let Some(info) = if_running(
        context.daemon.post("daemon/stop", &()).only_if_running().within(TO_ANSWER).json(),
    )?
    else {
        return Ok(());
    };
    let began = Instant::now();
    // Another client may start the next daemon at once, and that one holds the lock too.
    let has_successor = || {
        std::os::unix::net::UnixStream::connect(context.dirs.socket()).is_ok()
            && !is_alive(info.pid)
    };
    while launch::is_running(&context.dirs) && !has_successor() {
        if began.elapsed() > TO_STOP {
            return Err(Error::new(
                Code::Timeout,
                "the daemon has not stopped",
                format!("Wait, or end it: `kill -9 {}`.", info.pid),
            ));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
