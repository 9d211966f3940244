//! Runs the daemon as a user service of systemd or launchd, so that it starts at login.

mod files;
mod mirror;

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ckpt_api::{Code, Dirs, Error, IoContext, Result};

use crate::program::{daemon_program, git_config_variables};

const UNIT: &str = "ckptd.service";
const LABEL: &str = "dev.ckpt.ckptd";
/// In the order in which systemd searches them.
const PACKAGED_UNIT_DIRS: [&str; 3] =
    ["/etc/systemd/user", "/usr/local/lib/systemd/user", "/usr/lib/systemd/user"];
const BOOTSTRAP_TIMEOUT: Duration = Duration::from_secs(15);

/// A service manager that can run the daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ServiceManager {
    Systemd,
    Launchd,
}

impl ServiceManager {
    /// The manager of this operating system.
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    /// Where the service file is installed.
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

    /// The content of the service file for this installation.
    pub fn render(self, dirs: &Dirs) -> Result<String> {
        let program = printable(daemon_program()?)?;
        let env = environment(dirs)?;
        Ok(match self {
            Self::Systemd => files::unit(files::DAEMON_UNIT, &program, &env),
            Self::Launchd => files::plist(files::DAEMON_PLIST, &program, &env),
        })
    }

    /// Writes the service file. Follow it with [`Self::reload`] and [`Self::enable`].
    pub fn write_file(self, dirs: &Dirs) -> Result<()> {
        write_service_file(&self.file()?, &self.render(dirs)?)
    }

    /// The service file in force: the user's own, or else a package's unit that is enabled or running.
    pub fn installed_file(self) -> Option<PathBuf> {
        self.file().ok().filter(|file| file.exists()).or_else(|| {
            let mut units = PACKAGED_UNIT_DIRS.iter().map(|dir| Path::new(dir).join(UNIT));
            let unit = units.find(|unit| self == Self::Systemd && unit.exists())?;
            (self.run(&["is-enabled", UNIT]).is_ok() || self.is_active()).then_some(unit)
        })
    }

    /// Whether the service is installed, and uses the same `CKPT_HOME` as `dirs`.
    pub fn is_installed_for(self, dirs: &Dirs) -> bool {
        let Some(installed) = self.installed_file().and_then(|it| std::fs::read_to_string(it).ok())
        else {
            return false;
        };
        let Some(home) = &dirs.ckpt_home else { return !installed.contains("CKPT_HOME") };
        home.to_str().is_some_and(|home| {
            installed.contains(&match self {
                Self::Systemd => files::unit_variable("CKPT_HOME", home),
                Self::Launchd => files::plist_variable("CKPT_HOME", home),
            })
        })
    }

    /// Makes the manager forget any earlier service file. Fails if the manager cannot be reached.
    pub fn reload(self) -> Result<()> {
        match self {
            Self::Systemd => self.run(&["daemon-reload"]),
            Self::Launchd => {
                self.run(&["print", &launchd_domain()])?;
                // This fails if no earlier version is loaded.
                let _ = self.disable();
                Ok(())
            }
        }
    }

    /// Starts the service, now and at every login.
    pub fn enable(self) -> Result<()> {
        match self {
            Self::Systemd => self.run(&["enable", "--now", UNIT]),
            Self::Launchd => self.bootstrap(&self.file()?),
        }
    }

    /// `bootout` returns before the job is gone, and until then `bootstrap` fails.
    fn bootstrap(self, file: &Path) -> Result<()> {
        let began = Instant::now();
        loop {
            match self.run(&["bootstrap", &launchd_domain(), &printable(file)?]) {
                Err(_) if began.elapsed() < BOOTSTRAP_TIMEOUT => {
                    std::thread::sleep(Duration::from_millis(250));
                }
                outcome => return outcome,
            }
        }
    }

    /// Stops the service, and undoes [`Self::enable`].
    pub fn disable(self) -> Result<()> {
        match self {
            Self::Systemd => self.run(&["disable", "--now", UNIT]),
            Self::Launchd => self.run(&["bootout", &launchd_job()]),
        }
    }

    pub fn is_active(self) -> bool {
        match self {
            Self::Systemd => self.run(&["is-active", UNIT]).is_ok(),
            Self::Launchd => self.run(&["print", &launchd_job()]).is_ok(),
        }
    }

    /// Starts the daemon through its service, if one is installed. Returns whether that worked.
    pub(crate) fn start(self, dirs: &Dirs) -> bool {
        self.is_installed_for(dirs)
            && match self {
                Self::Systemd => self.run(&["start", UNIT]).is_ok(),
                Self::Launchd => self.run(&["kickstart", &launchd_job()]).is_ok(),
            }
    }

    fn run(self, args: &[&str]) -> Result<()> {
        let line = match self {
            Self::Systemd => [&["systemctl", "--user"], args].concat(),
            Self::Launchd => [&["launchctl"], args].concat(),
        };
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

/// The variables that a service must have too.
fn environment(dirs: &Dirs) -> Result<Vec<(&'static str, String)>> {
    let mut env = Vec::new();
    // A manager's own PATH is short, and git may not be on it.
    for name in ["PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME"] {
        if let Some(value) = std::env::var_os(name) {
            env.push((name, printable(value)?));
        }
    }
    for (name, value) in git_config_variables() {
        env.push((name, printable(value)?));
    }
    if let Some(home) = &dirs.ckpt_home {
        env.push(("CKPT_HOME", printable(home)?));
    }
    Ok(env)
}

fn write_service_file(file: &Path, content: &str) -> Result<()> {
    if let Some(dir) = file.parent() {
        std::fs::create_dir_all(dir).cannot("make the directory of", file)?;
    }
    std::fs::write(file, content).cannot("write", file)?;
    // launchd refuses a file that others can write.
    std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o644))
        .cannot("set the mode of", file)
}

fn launchd_domain() -> String {
    format!("gui/{}", ckpt_api::own_uid())
}

fn launchd_job() -> String {
    format!("{}/{LABEL}", launchd_domain())
}

/// Converts a value for a service file, which can hold only printable UTF-8.
fn printable(value: impl Into<OsString>) -> Result<String> {
    let value = value.into();
    match value.to_str() {
        Some(text) if !text.contains(char::is_control) => Ok(text.into()),
        _ => Err(Error::new(
            Code::Service,
            format!("a service file cannot hold {value:?}"),
            "Use paths of printable UTF-8 text.",
        )),
    }
}
