//! What a file has that no checkpoint holds: its owner, extended attributes, ACL and inode flags.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use ckpt_api::text::escape;
use rustix::fs::{AtFlags, Gid, Uid, XattrFlags};
use rustix::io::Errno;

use super::DirHandle;

/// Linux keeps ACLs as extended attributes. A new file inherits them from its directory.
const ACLS: [&[u8]; 2] = [b"system.posix_acl_access", b"system.posix_acl_default"];
/// These sign the old contents, so they would be wrong for the new.
const SIGNATURES: [&[u8]; 2] = [b"security.ima", b"security.evm"];

/// What could not be kept, each worded to follow "without".
pub type Losses = Vec<String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    user: u32,
    group: u32,
}

impl Owner {
    pub(crate) fn of(stat: &rustix::fs::Stat) -> Self {
        Self { user: stat.st_uid, group: stat.st_gid }
    }

    pub(crate) fn of_this_process() -> Self {
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        Self { user: user.as_raw(), group: group.as_raw() }
    }

    /// Sets the owner of `name`, without following a symlink. That clears setuid bits and
    /// capabilities, so it has to come before those are set.
    pub(crate) fn apply(self, handle: &DirHandle, name: &[u8]) -> io::Result<Losses> {
        let flags = AtFlags::SYMLINK_NOFOLLOW;
        let current = Self::of(&rustix::fs::statat(&handle.0, name, flags)?);
        let chown = |user, group| rustix::fs::chownat(&handle.0, name, user, group, flags);
        let mut losses = Losses::new();
        // One at a time, since an ordinary user may be allowed the group alone.
        if current.group != self.group
            && let Err(cause) = chown(None, Some(Gid::from_raw(self.group)))
        {
            losses.push(format!("group {} ({})", self.group, io::Error::from(cause)));
        }
        if current.user != self.user
            && let Err(cause) = chown(Some(Uid::from_raw(self.user)), None)
        {
            losses.push(format!("owner {} ({})", self.user, io::Error::from(cause)));
        }
        Ok(losses)
    }
}

/// The extended attributes, ACL and inode flags of a file or directory.
#[derive(Clone, Default)]
pub struct Attributes {
    extended: Vec<(Vec<u8>, Vec<u8>)>,
    /// None where the file system has no flags.
    flags: Option<u32>,
    unreadable: Losses,
}

impl Attributes {
    pub(crate) fn read(file: &File) -> Self {
        let names = match list_names(file) {
            Ok(names) => names,
            Err(cause) => return Self::unreadable(&cause),
        };
        let mut attributes = Self { flags: flags::read(file), ..Self::default() };
        for name in names {
            if SIGNATURES.contains(&name.as_slice()) {
                continue;
            }
            match read_value(file, &name) {
                Ok(value) => attributes.extended.push((name, value)),
                Err(cause) => attributes.unreadable.push(describe(&name, cause)),
            }
        }
        // An ACL can take away the write permission that setting the others needs.
        attributes.extended.sort_by_key(|(name, _)| ACLS.contains(&name.as_slice()));
        attributes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.extended.is_empty() && self.flags.unwrap_or(0) == 0
    }

    pub(crate) fn unreadable(cause: &io::Error) -> Self {
        Self { unreadable: vec![format!("any extended attributes ({cause})")], ..Self::default() }
    }

    /// Call it while the file is empty: some flags have no effect later.
    pub(crate) fn apply_flags(&self, file: impl AsFd) -> Losses {
        if let Some(wanted) = self.flags
            && let Err(cause) = flags::write(file, wanted)
        {
            return vec![format!("inode flags ({cause})")];
        }
        Losses::new()
    }

    /// Call it after writing, which clears capabilities, and before setting the mode, which an
    /// ACL overwrites. The mode's group bits then become the ACL's mask, as they were when saved.
    pub(crate) fn apply_extended(&self, file: impl AsFd) -> io::Result<Losses> {
        let mut losses = self.unreadable.clone();
        let present = list_names(&file)?;
        for name in &present {
            let is_inherited = ACLS.contains(&name.as_slice())
                && self.extended.iter().all(|(wanted, _)| wanted != name);
            if is_inherited && let Err(cause) = rustix::fs::fremovexattr(&file, name.as_slice()) {
                let cause = io::Error::from(cause);
                losses.push(format!("removing the ACL that it inherited ({cause})"));
            }
        }
        for (name, value) in &self.extended {
            // Setting a security label may be forbidden even where it would change nothing.
            if present.contains(name) && read_value(&file, name).as_ref() == Ok(value) {
                continue;
            }
            let set = rustix::fs::fsetxattr(&file, name.as_slice(), value, XattrFlags::empty());
            if let Err(cause) = set {
                losses.push(describe(name, cause));
            }
        }
        Ok(losses)
    }
}

fn describe(name: &[u8], cause: Errno) -> String {
    let cause = io::Error::from(cause);
    if ACLS.contains(&name) {
        format!("the ACL ({cause})")
    } else {
        format!("the attribute {} ({cause})", escape(name))
    }
}

fn list_names(file: impl AsFd) -> io::Result<Vec<Vec<u8>>> {
    let size = match rustix::fs::flistxattr_query(&file) {
        Ok(0) | Err(Errno::NOTSUP | Errno::NOSYS) => return Ok(Vec::new()),
        other => other?,
    };
    let mut list = vec![0; size];
    let size = rustix::fs::flistxattr(&file, list.as_mut_slice())?;
    list.truncate(size);
    let names = list.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    Ok(names.map(<[u8]>::to_vec).collect())
}

fn read_value(file: impl AsFd, name: &[u8]) -> rustix::io::Result<Vec<u8>> {
    let mut value = vec![0; rustix::fs::fgetxattr_query(&file, name)?];
    if !value.is_empty() {
        let size = rustix::fs::fgetxattr(&file, name, value.as_mut_slice())?;
        value.truncate(size);
    }
    Ok(value)
}

#[cfg(target_os = "linux")]
mod flags {
    use std::io;
    use std::os::fd::AsFd;

    use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

    /// The flags that an owner sets with `chattr`. The rest describe how the data is laid out,
    /// or forbid replacing the file at all.
    const KEPT: IFlags = IFlags::NODUMP
        .union(IFlags::NOATIME)
        .union(IFlags::SYNC)
        .union(IFlags::DIRSYNC)
        .union(IFlags::COMPRESSED)
        .union(IFlags::NOCOW)
        .union(IFlags::SECURE_REMOVAL)
        .union(IFlags::UNRM);

    pub fn read(file: impl AsFd) -> Option<u32> {
        let flags = ioctl_getflags(file).ok()?;
        Some((flags & KEPT).bits())
    }

    pub fn write(file: impl AsFd, kept: u32) -> io::Result<()> {
        let current = ioctl_getflags(&file)?;
        let wanted = current.difference(KEPT) | IFlags::from_bits_retain(kept);
        if wanted.bits() != current.bits() {
            ioctl_setflags(&file, wanted)?;
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod flags {
    use std::io;
    use std::os::fd::AsFd;

    pub fn read(_file: impl AsFd) -> Option<u32> {
        None
    }

    pub fn write(_file: impl AsFd, _kept: u32) -> io::Result<()> {
        Ok(())
    }
}
