//! Where ckpt keeps its own files.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use crate::{Code, Error, IoContext, Result};

/// The longest socket path that both Linux and macOS accept.
const MAX_SOCKET_PATH: usize = 103;

#[derive(Clone, Debug)]
pub struct Dirs {
    /// The absolute path of `CKPT_HOME`, if that variable is set.
    pub ckpt_home: Option<PathBuf>,
    pub config: PathBuf,
    /// Holds the store, the log, the lock and the socket.
    pub state: PathBuf,
}

impl Dirs {
    pub fn from_env() -> Result<Self> {
        if let Some(home) = std::env::var_os("CKPT_HOME").filter(|home| !home.is_empty()) {
            let home = real_path(&std::path::absolute(&home).cannot("find CKPT_HOME", &home)?);
            return Ok(Self { ckpt_home: Some(home.clone()), config: home.clone(), state: home });
        }
        let project = directories::ProjectDirs::from("", "", "ckpt").ok_or_else(no_home)?;
        let state = project.state_dir().unwrap_or(project.data_local_dir());
        Ok(Self {
            ckpt_home: None,
            config: real_path(project.config_dir()),
            state: real_path(state),
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// A copy of the last valid `config.toml`. Given a repo's id, a copy of that repo's last valid
    /// `.ckpt.toml`.
    pub fn last_good_config(&self, repo: Option<&str>) -> PathBuf {
        self.state.join(format!("last-good/{}.toml", repo.unwrap_or("config")))
    }

    pub fn store(&self) -> PathBuf {
        self.state.join("ckpt.db")
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("ckptd.log")
    }

    /// The directory in which hooks keep session-end events until the daemon has received them.
    pub fn spool(&self) -> PathBuf {
        self.state.join("spool")
    }

    /// The file with the error message of the last hook that failed.
    pub fn missed_hook(&self) -> PathBuf {
        self.state.join("missed-hook")
    }

    /// The file that lists the watched directories, one on each line. Shells read it, so that they
    /// need to start no program anywhere else.
    pub fn watched_roots(&self) -> PathBuf {
        self.state.join("watched-roots")
    }

    /// The directory with the mirror's key and address, and what the client remembers of it.
    pub fn mirror(&self) -> PathBuf {
        self.state.join("mirror")
    }

    pub fn lock(&self) -> PathBuf {
        self.state.join("ckptd.lock")
    }

    /// The daemon's socket. If the usual path is too long for a socket, it is under `/tmp`.
    /// `TMPDIR` is not used, because a hook and the daemon may see different values.
    pub fn socket(&self) -> PathBuf {
        let usual = self.state.join("ckptd.sock");
        if usual.as_os_str().len() <= MAX_SOCKET_PATH {
            return usual;
        }
        let digest = blake3::hash(self.state.as_os_str().as_bytes()).to_hex();
        format!("/tmp/ckpt-{}/{}.sock", own_uid(), &digest[..16]).into()
    }
}

pub fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Whether a process with this id exists and the current user may signal it.
pub fn is_alive(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(rustix::process::Pid::from_raw);
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
}

pub fn home_dir() -> Result<PathBuf> {
    directories::BaseDirs::new().map(|base| base.home_dir().to_owned()).ok_or_else(no_home)
}

fn no_home() -> Error {
    Error::new(Code::Io, "cannot find your home directory", "Set HOME or CKPT_HOME.")
}

/// Creates a directory that only its owner can enter. Fails if it exists and is a symlink,
/// belongs to another user, or has the sticky bit, which marks a shared directory such as `/tmp`.
pub fn create_private_dir(dir: &Path) -> Result<()> {
    if let Some(parent) = dir.parent() {
        fs::create_dir_all(parent).cannot("create", parent)?;
    }
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).cannot("create", dir)?;
    let metadata = fs::symlink_metadata(dir).cannot("inspect", dir)?;
    let is_sticky = metadata.mode() & 0o1000 != 0;
    if !metadata.is_dir() || metadata.uid() != own_uid() || is_sticky {
        return Err(Error::new(
            Code::Forbidden,
            format!("{} is not a directory of your own", dir.display()),
            "Set CKPT_HOME to a directory that only you use.",
        ));
    }
    if metadata.mode() & 0o077 != 0 {
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700)).cannot("restrict", dir)?;
    }
    Ok(())
}

/// Resolves the symlinks in an absolute path, as far as the path exists.
pub fn real_path(path: &Path) -> PathBuf {
    for ancestor in path.ancestors() {
        if let (Ok(real), Ok(rest)) = (ancestor.canonicalize(), path.strip_prefix(ancestor)) {
            return without_dots(&real.join(rest));
        }
    }
    without_dots(path)
}

/// Resolves `.` and `..` in an absolute path without looking at the disk.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(clean.pop()),
            other => clean.push(other),
        }
    }
    clean
}
