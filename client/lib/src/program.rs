//! Finds the `ckptd` program, and the environment that it must inherit.

use std::ffi::OsString;
use std::path::PathBuf;

use ckpt_api::{Code, Error, Result};

/// Finds `ckptd` beside the running program, or else on `PATH`.
pub fn daemon_program() -> Result<PathBuf> {
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name("ckptd"));
    beside.filter(|program| program.is_file()).or_else(|| find_on_path("ckptd")).ok_or_else(|| {
        let message = "cannot find ckptd beside ckptctl or on PATH";
        let hint = "Install both programs, as the README shows.";
        Error::new(Code::Unreachable, message, hint)
    })
}

/// Finds a program on `PATH`. Relative entries are skipped: they point into the current directory,
/// which may be an untrusted repo.
pub fn find_on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .filter(|dir| dir.is_absolute())
        .map(|dir| dir.join(program))
        .find(|program| program.is_file())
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
