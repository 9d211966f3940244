//! Reaches files through directory handles, so that no symlink is ever followed
//! and no path is too long.

pub mod attributes;
pub mod sync;
pub mod timestamps;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use crate::model::{EntryKind, RelPath, folded};

const DIR_FLAGS: OFlags =
    OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC).union(OFlags::NOFOLLOW);

/// The fields of `lstat` that show whether a file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stat {
    /// None for a socket, device or FIFO.
    pub kind: Option<EntryKind>,
    pub mode: u16,
    pub has_other_links: bool,
    pub size: u64,
    pub inode: u64,
    pub mtime_ns: i64,
    pub ctime_ns: i64,
}

impl From<rustix::fs::Stat> for Stat {
    // The fields' types differ from one platform to the next.
    #[allow(clippy::unnecessary_cast)]
    fn from(raw: rustix::fs::Stat) -> Self {
        let nanos =
            |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        let kind = match FileType::from_raw_mode(raw.st_mode) {
            FileType::RegularFile => Some(EntryKind::File),
            FileType::Symlink => Some(EntryKind::Symlink),
            FileType::Directory => Some(EntryKind::Dir),
            _ => None,
        };
        Self {
            kind,
            mode: if kind == Some(EntryKind::Symlink) { 0 } else { raw.st_mode as u16 & 0o7777 },
            has_other_links: kind == Some(EntryKind::File) && raw.st_nlink > 1,
            size: raw.st_size as u64,
            inode: raw.st_ino as u64,
            mtime_ns: nanos(raw.st_mtime as i64, raw.st_mtime_nsec as i64),
            ctime_ns: nanos(raw.st_ctime as i64, raw.st_ctime_nsec as i64),
        }
    }
}

impl Stat {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Ok(rustix::fs::fstat(file)?.into())
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.kind == Some(EntryKind::Dir)
    }
}

/// An open directory.
pub struct DirHandle(pub OwnedFd);

impl DirHandle {
    /// None if nothing, or no directory, is there.
    pub fn open_root(path: &Path) -> io::Result<Option<Self>> {
        if_present(rustix::fs::open(path, DIR_FLAGS, Mode::empty()).map(Self))
    }

    pub fn open(&self, name: &[u8]) -> io::Result<Option<Self>> {
        if_present(rustix::fs::openat(&self.0, name, DIR_FLAGS, Mode::empty()).map(Self))
    }

    pub fn descend(&self, path: &RelPath) -> io::Result<Option<Self>> {
        let mut handle = Self(self.0.try_clone()?);
        for name in path.names() {
            let Some(inner) = handle.open(name)? else { return Ok(None) };
            handle = inner;
        }
        Ok(Some(handle))
    }

    pub fn stat(&self, name: &[u8]) -> io::Result<Option<Stat>> {
        if_present(rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).map(Stat::from))
    }

    /// Opens for reading. It does not block, should a FIFO have taken the file's place.
    pub fn open_file(&self, name: &[u8]) -> io::Result<Option<std::fs::File>> {
        let flags =
            OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        if_present(rustix::fs::openat(&self.0, name, flags, Mode::empty()).map(Into::into))
    }

    pub(crate) fn read_link(&self, name: &[u8]) -> io::Result<Option<Vec<u8>>> {
        match rustix::fs::readlinkat(&self.0, name, Vec::new()) {
            Err(rustix::io::Errno::INVAL) => Ok(None),
            target => if_present(target.map(std::ffi::CString::into_bytes)),
        }
    }

    /// The names in it, sorted.
    pub fn list(&self) -> io::Result<Vec<Box<[u8]>>> {
        let mut names: Vec<Box<[u8]>> = Vec::new();
        for entry in if_present(rustix::fs::Dir::read_from(&self.0))?.into_iter().flatten() {
            match if_present(entry)? {
                Some(entry) if !matches!(entry.file_name().to_bytes(), b"." | b"..") => {
                    names.push(entry.file_name().to_bytes().into());
                }
                _ => {}
            }
        }
        names.sort_unstable();
        // A directory that changes while it is listed can show a name twice.
        names.dedup();
        Ok(names)
    }

    /// The entry of the listing `names` that opening `name` would reach. It differs from `name`
    /// only on a file system that ignores letter case or Unicode form.
    pub(crate) fn listed_as<'n>(
        &self,
        name: &[u8],
        names: &'n [Box<[u8]>],
    ) -> io::Result<Option<&'n [u8]>> {
        let Some(stat) = self.stat(name)? else { return Ok(None) };
        if let Ok(at) = names.binary_search_by(|listed| (**listed).cmp(name)) {
            return Ok(Some(&names[at]));
        }
        let key = folded(name);
        let mut candidates: Vec<&[u8]> = names.iter().map(|listed| &**listed).collect();
        // A file system may fold more than we do. Then only the inode tells.
        let is_known_folding = candidates.iter().any(|listed| folded(listed) == key);
        if is_known_folding {
            candidates.retain(|listed| folded(listed) == key);
        }
        for &listed in &candidates {
            if self.stat(listed)?.is_some_and(|found| found.inode == stat.inode) {
                return Ok(Some(listed));
            }
        }
        // Some FUSE file systems make up an inode for each spelling.
        Ok(if is_known_folding { candidates.first().copied() } else { None })
    }

    /// The name of the file that `name` reaches, if it is not `name` itself.
    pub fn other_spelling(&self, name: &[u8]) -> io::Result<Option<Vec<u8>>> {
        if self.stat(name)?.is_none() {
            return Ok(None);
        }
        let names = self.list()?;
        let listed = self.listed_as(name, &names)?;
        Ok(listed.filter(|&listed| listed != name).map(<[u8]>::to_vec))
    }

    /// Whether something is mounted on `name`. A mounted file is noticed from Linux 5.8 on.
    pub(crate) fn is_mount_point(&self, name: &[u8]) -> io::Result<bool> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{StatxAttributes, StatxFlags};
            let flags = AtFlags::SYMLINK_NOFOLLOW;
            if let Ok(found) = rustix::fs::statx(&self.0, name, flags, StatxFlags::empty())
                && found.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT)
            {
                return Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT));
            }
        }
        let found = if_present(rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW))?;
        let Some(found) = found else { return Ok(false) };
        // On an overlay, files differ in device from their directory without being mounted.
        Ok(Stat::from(found).is_dir() && found.st_dev != rustix::fs::fstat(&self.0)?.st_dev)
    }
}

/// Whether an open file or directory is on a read-only mount.
pub(crate) fn is_read_only(file: impl AsFd) -> io::Result<bool> {
    Ok(rustix::fs::fstatvfs(file)?.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY))
}

/// Turns "it is not there, or is something else now" into `None`.
fn if_present<T>(outcome: rustix::io::Result<T>) -> io::Result<Option<T>> {
    use rustix::io::Errno;
    match outcome {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        other => Ok(Some(other?)),
    }
}
