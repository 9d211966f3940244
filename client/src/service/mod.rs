//! The service managers that can run the daemon from login.

mod files;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use ckpt_api::{Code, Dirs, Error, Result};

const UNIT: &str = "ckptd.service";
const LABEL: &str = "dev.ckpt.ckptd";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    pub fn file(self) -> Result<PathBuf> {
        let home = ckpt_api::home_dir()?;
        let config =
            std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        Ok(match self {
            Self::Systemd => {
                config.unwrap_or_else(|| home.join(".config")).join("systemd/user").join(UNIT)
            }
            Self::Launchd => home.join(format!("Library/LaunchAgents/{LABEL}.plist")),
        })
    }

    /// The service file for this installation.
    pub fn render(self, dirs: &Dirs) -> Result<String> {
        let program = text(crate::launch::daemon_program()?.into())?;
        // A manager's own PATH is short, and git may not be on it.
        let inherited = ["PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME"]
            .map(|name| Some((name, std::env::var_os(name)?)));
        let env = inherited
            .into_iter()
            .flatten()
            .chain(crate::launch::git_config_variables())
            .chain(dirs.ckpt_home.clone().map(|home| ("CKPT_HOME", home.into())));
        let env: Vec<_> =
            env.map(|(name, value)| Ok((name, text(value)?))).collect::<Result<_>>()?;
        Ok(match self {
            Self::Systemd => files::unit(&program, &env),
            Self::Launchd => files::plist(&program, &env),
        })
    }

    /// Whether the service is installed, and for the store that this client uses.
    pub fn serves(self, dirs: &Dirs) -> bool {
        let Some(installed) = self.file().ok().and_then(|file| std::fs::read_to_string(file).ok())
        else {
            return false;
        };
        match (dirs.ckpt_home.as_ref().and_then(|home| home.to_str()), self) {
            (None, _) => dirs.ckpt_home.is_none() && !installed.contains("CKPT_HOME"),
            (Some(home), Self::Systemd) => {
                installed.contains(&files::unit_variable("CKPT_HOME", home))
            }
            (Some(home), Self::Launchd) => {
                installed.contains(&files::plist_variable("CKPT_HOME", home))
            }
        }
    }

    /// Has the manager read a new file, which also shows that there is a manager to talk to.
    pub fn prepare(self) -> Result<()> {
        match self {
            Self::Systemd => self.ask(&["daemon-reload"]),
            Self::Launchd => self.ask(&["print", &domain()]).inspect(|()| drop(self.disable())),
        }
    }

    pub fn enable(self) -> Result<()> {
        match self {
            Self::Systemd => self.ask(&["enable", "--now", UNIT]),
            Self::Launchd => self.ask(&["bootstrap", &domain(), &text(self.file()?.into())?]),
        }
    }

    pub fn disable(self) -> Result<()> {
        match self {
            Self::Systemd => self.ask(&["disable", "--now", UNIT]),
            Self::Launchd => self.ask(&["bootout", &job()]),
        }
    }

    pub fn is_active(self) -> bool {
        match self {
            Self::Systemd => self.ask(&["is-active", UNIT]).is_ok(),
            Self::Launchd => self.ask(&["print", &job()]).is_ok(),
        }
    }

    fn ask(self, args: &[&str]) -> Result<()> {
        let line = [
            if self == Self::Systemd { &["systemctl", "--user"][..] } else { &["launchctl"] },
            args,
        ]
        .concat();
        let cause = match Command::new(line[0]).args(&line[1..]).stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(cause) => cause.to_string(),
        };
        let hint =
            "Run it again in a login session. Until then, any ckptctl command starts the daemon.";
        Err(Error::new(Code::Service, format!("`{}` failed: {cause}", line.join(" ")), hint))
    }
}

/// Starts the daemon through its service, if it has one. Says whether that worked.
pub fn start(dirs: &Dirs) -> bool {
    let manager = Manager::NATIVE;
    manager.serves(dirs)
        && match manager {
            Manager::Systemd => manager.ask(&["start", UNIT]).is_ok(),
            Manager::Launchd => manager.ask(&["kickstart", &job()]).is_ok(),
        }
}

fn domain() -> String {
    format!("gui/{}", ckpt_api::own_uid())
}

fn job() -> String {
    format!("{}/{LABEL}", domain())
}

fn text(value: OsString) -> Result<String> {
    value.to_str().filter(|text| !text.contains(char::is_control)).map(String::from).ok_or_else(
        || {
            Error::new(
                Code::Service,
                format!("a service file cannot hold {value:?}"),
                "Use paths of printable UTF-8 text.",
            )
        },
    )
}
