//! Stops root from running ckpt on another user's files, which would leave them owned by root.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::{Code, Dirs, Error, Result, home_dir, own_uid};

/// Fails if this process runs as root and ckpt's own files would go into another user's directory.
/// Under sudo it also fails if HOME or one of `work_dirs` belongs to another user. Without sudo
/// that is allowed, because root in a container often works on a repo that the host's user owns.
pub fn refuse_root_for_another_user(dirs: &Dirs, work_dirs: &[&Path]) -> Result<()> {
    if own_uid() != 0 {
        return Ok(());
    }
    let is_sudo = std::env::var_os("SUDO_UID").is_some_and(|uid| uid != "0");
    let home = home_dir().ok().filter(|_| is_sudo);
    for dir in home.iter().chain([&dirs.state]) {
        let hint = "Run it without sudo. To work as root, point HOME and CKPT_HOME at root's own directories, as `sudo -H` does.";
        require_owned_by_root(dir, hint)?;
    }
    if is_sudo {
        for dir in work_dirs {
            let git_top = dir.ancestors().find(|dir| dir.join(".git").exists());
            for dir in git_top.into_iter().chain([*dir]) {
                let hint = "Run it without sudo. If root already owns some files there, change their owner with `sudo chown -R`.";
                require_owned_by_root(dir, hint)?;
            }
        }
    }
    Ok(())
}

/// A directory that does not exist yet belongs to whoever owns the nearest one that does.
fn require_owned_by_root(dir: &Path, hint: &str) -> Result<()> {
    const STICKY: u32 = 0o1000;

    let Some(metadata) = dir.ancestors().find_map(|dir| dir.metadata().ok()) else { return Ok(()) };
    // A sticky directory such as `/tmp` is shared by all users. In a user namespace it does not
    // appear to be owned by root.
    if metadata.uid() == 0 || metadata.mode() & STICKY != 0 {
        return Ok(());
    }
    let message = format!(
        "this runs as root, and would create files owned by root in {}, which belongs to user {}",
        dir.display(),
        metadata.uid()
    );
    Err(Error::new(Code::Forbidden, message, hint))
}
