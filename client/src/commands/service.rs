//! `ckptctl service`.

use ckpt_api::{IoContext, Problem, Result, WirePath};
use ckpt_client::ServiceManager;
use serde::Serialize;

use super::shared::consent::Confirm;
use crate::context::Context;
use crate::ui;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ckptctl service install")]
pub struct ServiceArgs {
    #[command(subcommand)]
    pub action: ServiceAction,
    /// The service manager [default: this platform's]
    #[arg(long, global = true)]
    manager: Option<Manager>,
}

#[derive(clap::Subcommand, Clone, Copy)]
pub enum ServiceAction {
    /// Write the service file and start the service
    Install(Confirm),
    /// Stop the service and remove its file
    Uninstall(Confirm),
    /// Say whether it is installed and running
    Status,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
}

#[derive(Serialize)]
struct Reply {
    manager: ServiceManager,
    #[serde(flatten)]
    file: WirePath,
    installed: bool,
    active: bool,
    /// The service file, in a dry run of `install`.
    content: Option<String>,
    warnings: Vec<String>,
}

/// Never asks for confirmation, since only ckpt's own file is changed.
pub fn run(context: &Context, ServiceArgs { action, manager }: ServiceArgs) -> Result<()> {
    let manager = match manager {
        Some(Manager::Systemd) => ServiceManager::Systemd,
        Some(Manager::Launchd) => ServiceManager::Launchd,
        None => ServiceManager::NATIVE,
    };
    let file = manager.file()?;
    let mut content = None;
    // If the manager fails, the file is still written or removed, with a warning.
    let mut manager_result = Ok(());
    match action {
        ServiceAction::Install(confirm) if confirm.dry_run => {
            content = Some(manager.render(&context.dirs)?)
        }
        ServiceAction::Install(_) => {
            manager.write_file(&context.dirs)?;
            // A daemon that was started by hand holds the lock that the service needs.
            manager_result = manager
                .reload()
                .and_then(|()| context.daemon.stop_daemon())
                .and_then(|()| manager.enable());
            if context.dirs.mirror().exists() {
                manager_result = manager_result.and(manager.schedule_mirror_push(&context.dirs));
            }
        }
        ServiceAction::Uninstall(confirm)
            if !confirm.dry_run && manager.installed_file().is_some() =>
        {
            manager_result = manager.unschedule_mirror_push().and(manager.disable());
            // A package's unit is only disabled.
            if file.exists() {
                std::fs::remove_file(&file).cannot("remove", &file)?;
            }
        }
        ServiceAction::Uninstall(_) | ServiceAction::Status => {}
    }

    let installed_file = manager.installed_file();
    let installed = installed_file.is_some();
    let file = installed_file.unwrap_or(file);
    let warnings =
        manager_result.err().map(|error| Problem::from(error).to_string()).into_iter().collect();
    let active = installed && manager.is_active();
    let reply = Reply { manager, file: (&file).into(), installed, active, content, warnings };
    context.print(&reply, |out, reply| match (&reply.content, reply.installed) {
        (Some(content), _) => out.bytes(content.as_bytes()),
        (None, false) => {
            out.line("The service is not installed. `ckptctl service install` installs it.")
        }
        (None, true) => {
            let state = if active { "active" } else { "not active" };
            out.line(format!("The service is installed in {}, and {state}.", reply.file))
        }
    });
    ui::warn_all(&reply.warnings);
    Ok(())
}
