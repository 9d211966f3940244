//! Keeps root from working for another user, which would leave that user's files to root.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::{Code, Dirs, Error, Result, home_dir, own_uid};

/// Fails if this process is root's, and ckpt's own files would go into another user's directory.
/// Under sudo it also fails if HOME or one of `work_dirs` is another user's. Without sudo those
/// may be: in a container, root works on a repo that belongs to the host's user.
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
                let hint = "Run it without sudo. If some files there are root's already, give them back with `sudo chown -R`.";
                require_owned_by_root(dir, hint)?;
            }
        }
    }
    Ok(())
}

/// A directory that does not exist yet belongs to whoever owns the nearest one that does.
fn require_owned_by_root(dir: &Path, hint: &str) -> Result<()> {
    const STICKY: u32 = 0o1000;

    let Some(found) = dir.ancestors().find_map(|dir| dir.metadata().ok()) else { return Ok(()) };
    // `/tmp` is everybody's, though in a user namespace it does not show as root's.
    if found.uid() == 0 || found.mode() & STICKY != 0 {
        return Ok(());
    }
    let message = format!(
        "this runs as root, and would leave files to root in {}, which belongs to user {}",
        dir.display(),
        found.uid()
    );
    Err(Error::new(Code::Forbidden, message, hint))
}
