//! `ckptctl daemon`.

use std::process::ExitCode;

use ckpt_api::text::escape;
use ckpt_api::{DaemonInfo, Result, endpoints};

use crate::context::Context;
use crate::ui::time;

#[derive(clap::Subcommand, Clone, Copy)]
pub enum DaemonAction {
    /// Start the daemon, unless it is running
    Start,
    /// Stop the daemon, once it has saved any pending changes
    Stop,
    /// Stop the daemon and start it again, for example after an upgrade
    Restart,
    /// Say whether the daemon is running; exits with 1 if not
    Status,
}

pub fn run(context: &Context, action: DaemonAction) -> Result<ExitCode> {
    if matches!(action, DaemonAction::Stop | DaemonAction::Restart) {
        context.daemon.stop_daemon()?;
    }
    let info = match action {
        DaemonAction::Start | DaemonAction::Restart => {
            Some(context.send(endpoints::DAEMON_INFO, &())?)
        }
        DaemonAction::Stop => None,
        DaemonAction::Status => context.daemon.running_daemon()?,
    };
    let Some(info) = info else {
        let reply = serde_json::json!({"running": false, "pid": null, "socket": context.dirs.socket().display().to_string()});
        let was_stopped = matches!(action, DaemonAction::Stop);
        let state = if was_stopped { "stopped" } else { "not running" };
        context.print(&reply, |out, _| {
            out.line(format!(
                "The daemon is {state}. Nothing is watched until a command or a hook starts it."
            ))
        });
        return Ok(if was_stopped { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    };
    context.print(&info, |out, DaemonInfo { version, pid, started_at, .. }| {
        let started = time::ago(*started_at);
        out.line(format!("ckptd {version} is running: pid {pid}, started {started}."));
        out.line(format!("  socket {}", escape(&info.socket)));
        out.line(format!("  store  {}", escape(&info.store)));
        out.line(format!("  log    {}", escape(&info.log)));
    });
    Ok(ExitCode::SUCCESS)
}
