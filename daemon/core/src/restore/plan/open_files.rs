//! Finds the files that another process has open for writing. Replacing one would send all of
//! that process's later writes to a file that no longer has a name.

use std::collections::BTreeSet;
use std::path::Path;

use crate::fs::DirHandle;
use crate::model::{EntryKind, RelPath};
use crate::restore::dir_cache::DirCache;

/// Those of `paths` that are open for writing, as far as this user is allowed to see.
pub fn open_for_writing<'a>(
    root: &DirHandle,
    root_path: &Path,
    paths: impl IntoIterator<Item = &'a RelPath>,
) -> BTreeSet<RelPath> {
    let mut dir_cache = DirCache::new(root);
    let mut open = BTreeSet::new();
    let mut unknown = BTreeSet::new();
    for path in paths {
        let Ok(handle) = dir_cache.open(&path.parent()) else { continue };
        let stat = handle.stat(path.name()).ok().flatten();
        if stat.and_then(|stat| stat.kind) != Some(EntryKind::File) {
            continue;
        }
        match handle.open_file(path.name()).ok().flatten().and_then(|file| has_writer(&file)) {
            Some(true) => open.insert(path.clone()),
            Some(false) => false,
            None => unknown.insert(path.clone()),
        };
    }
    if !unknown.is_empty() {
        let written = files_being_written();
        let written = written.iter().filter_map(|file| RelPath::below(root_path, file));
        open.extend(written.filter(|path| unknown.contains(path)));
    }
    open
}

/// Asks the kernel, which refuses a read lease on a file that is open for writing. It sees every
/// process, also those of other users and in containers. None if the file is not this user's, or
/// its file system has no leases.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn has_writer(file: &std::fs::File) -> Option<bool> {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;

    // A network file system also refuses a lease for reasons of its own.
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    if crate::working_copy::watch::is_remote(path.as_ref()) {
        return None;
    }
    // SAFETY: these commands take an integer, and the descriptor stays open throughout.
    let control = |command, value: libc::c_int| match unsafe {
        libc::fcntl(file.as_raw_fd(), command, value)
    } {
        -1 => Err(std::io::Error::last_os_error()),
        _ => Ok(()),
    };
    // Opening the file for writing during the lease sends us a signal. The default, SIGIO, would kill us.
    control(F_SETSIG, libc::SIGURG).ok()?;
    match control(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(()) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|()| false),
        Err(cause) => (cause.kind() == std::io::ErrorKind::WouldBlock).then_some(true),
    }
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_: &std::fs::File) -> Option<bool> {
    None
}

/// Goes through the descriptors of every process that this user may inspect.
#[cfg(target_os = "linux")]
fn files_being_written() -> Vec<std::path::PathBuf> {
    use std::os::unix::fs::MetadataExt;
    let entries = |dir: &Path| dir.read_dir().into_iter().flatten().flatten();
    let descriptors =
        entries("/proc".as_ref()).flat_map(|process| entries(&process.path().join("fd")));
    // The permission bits of a descriptor's link show how it was opened.
    descriptors
        .filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0))
        .filter_map(|link| link.path().read_link().ok())
        .collect()
}

/// `lsof` prints each descriptor's access as `aw` or `au`, and then its path after an `n`.
#[cfg(not(target_os = "linux"))]
fn files_being_written() -> Vec<std::path::PathBuf> {
    // `-b` avoids the calls that can block.
    let listing = std::process::Command::new("/usr/sbin/lsof").args(["-bwnPF", "an"]).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let lines: Vec<&str> = listing.lines().collect();
    lines
        .array_windows()
        .filter(|[access, _]| matches!(*access, "aw" | "au"))
        .filter_map(|[_, name]| name.strip_prefix('n').map(Into::into))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_writer_is_found_and_a_reader_is_not() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let _writer = File::create(top.join("written")).unwrap();
        std::process::Command::new("touch").arg(top.join("read")).status().unwrap();
        let _reader = File::open(top.join("read")).unwrap();

        let root = DirHandle::open_root(&top).unwrap().unwrap();
        let paths = ["read", "written", "absent"].map(RelPath::new);
        assert_eq!(open_for_writing(&root, &top, &paths), [paths[1].clone()].into());
        let listed = files_being_written();
        assert!(listed.contains(&top.join("written")) && !listed.contains(&top.join("read")));
    }
}
