//! Reads one file or symlink into the store.

use std::io::{self, Read};

use ckpt_api::Reason;

use super::live_tree::{File, Node};
use crate::error::{IoContext, Result};
use crate::fs::timestamps::{is_racy, now_ns};
use crate::fs::{DirHandle, Stat};
use crate::model::{Entry, EntryKind, ObjectId, RelPath};
use crate::store::Batch;

const ATTEMPTS: usize = 3;

/// Reads `path`, which is directly inside `folder`. A file that changes meanwhile is read again,
/// and after the last attempt flagged as unstable. None if no file or symlink is there.
pub(crate) fn read_node(
    batch: &Batch<'_>,
    folder: &DirHandle,
    path: &RelPath,
    mut stat: Stat,
    limit: u64,
    previous: Option<ObjectId>,
) -> Result<Option<Node>> {
    for attempt in 1..=ATTEMPTS {
        let kind = match stat.kind {
            None => return Ok(Some(Node::Omitted(Reason::SpecialFile))),
            Some(EntryKind::Dir) => return Ok(None),
            Some(EntryKind::File) if stat.size > limit => {
                return Ok(Some(Node::Omitted(Reason::TooLarge)));
            }
            Some(kind) => kind,
        };
        let began = now_ns();
        // The outer error is the store's, and the inner one is this file's.
        let stored = match kind {
            EntryKind::Symlink => match folder.read_link(path.name()) {
                Ok(Some(target)) => batch.put_stream(target.as_slice(), stat.size, None)?.map(Some),
                other => other.map(|_| None),
            },
            _ => match folder.open_file(path.name()) {
                // No further than the size that was seen: a file can grow faster than it is read.
                Ok(Some(file)) => {
                    batch.put_stream(file.take(stat.size), stat.size, previous)?.map(Some)
                }
                other => other.map(|_| None),
            },
        };
        let with_stat = stored.and_then(|stored| Ok((stored, folder.stat(path.name())?)));
        let (stored, after) = match with_stat {
            Ok((_, None)) => return Ok(None),
            Ok((stored, Some(after))) => (stored, after),
            Err(cause) => return omit_as_unreadable(cause, path).map(Some),
        };
        let unstable = after != stat;
        if let Some((id, size)) = stored.filter(|_| !unstable || attempt == ATTEMPTS) {
            let entry = Entry { kind, mode: stat.mode, rescued: false, size, id };
            let racy = unstable || is_racy(&stat, began);
            return Ok(Some(Node::File(File { entry, stat, racy, unstable, is_observed: false })));
        }
        stat = after;
    }
    Ok(Some(Node::Omitted(Reason::Unreadable)))
}

/// Omits a path that cannot be read. If the process is out of descriptors or memory, the whole
/// capture fails instead, so that a brief shortage leaves no holes in a checkpoint.
pub(super) fn omit_as_unreadable(cause: io::Error, path: &RelPath) -> Result<Node> {
    if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) {
        return Err(cause).cannot("read", path.to_string());
    }
    Ok(Node::Omitted(Reason::Unreadable))
}
