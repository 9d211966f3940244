//! A file's owner, attributes and hard links from before the restore. Its replacement gets them,
//! and so does the file itself after a rollback.

use std::collections::HashMap;
use std::io;

use rustix::fs::AtFlags;
use rustix::io::Errno;

use crate::fs::attributes::{Attributes, Owner};
use crate::fs::{DirHandle, Stat};
use crate::model::{EntryKind, RelPath};

/// The same for all the hard links of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    // The fields' types differ from one platform to the next.
    #[allow(clippy::unnecessary_cast)]
    pub fn of(stat: &rustix::fs::Stat) -> Self {
        Self { device: stat.st_dev as u64, inode: stat.st_ino as u64 }
    }

    pub fn device(self) -> u64 {
        self.device
    }
}

/// What was at the paths that earlier restores deleted or split, kept for an undo.
#[derive(Default)]
pub struct Originals(pub(super) HashMap<RelPath, Original>);

pub(super) struct Original {
    pub kind: Option<EntryKind>,
    pub owner: Owner,
    /// None for a symlink.
    pub attributes: Option<Attributes>,
    /// Set for a file that has other hard links.
    pub linked_as: Option<FileId>,
    pub is_mount_point: bool,
}

impl Original {
    /// Whether a new file would differ from it in more than what a checkpoint holds.
    pub fn is_worth_remembering(&self) -> bool {
        self.linked_as.is_some()
            || self.owner != Owner::of_this_process()
            || self.attributes.as_ref().is_some_and(|attributes| !attributes.is_empty())
    }

    /// None if nothing is there.
    pub fn read(handle: &DirHandle, name: &[u8]) -> io::Result<Option<Self>> {
        let raw = match rustix::fs::statat(&handle.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(None),
            other => other?,
        };
        let stat = Stat::from(raw);
        let attributes = match stat.kind {
            Some(EntryKind::File | EntryKind::Dir) => match handle.open_file(name) {
                Ok(file) => file.as_ref().map(Attributes::read),
                Err(cause) => Some(Attributes::unreadable(&cause)),
            },
            _ => None,
        };
        let is_mount_point = handle.is_mount_point(name)?;
        Ok(Some(Self {
            kind: stat.kind,
            owner: Owner::of(&raw),
            attributes,
            linked_as: (stat.has_other_links && !is_mount_point).then(|| FileId::of(&raw)),
            is_mount_point,
        }))
    }
}
