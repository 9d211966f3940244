//! Reads one file or symlink into the store.

use std::io::{self, Read};
use std::time::Duration;

use ckpt_api::Reason;

use super::live_tree::{File, Node};
use crate::error::{IoContext, Result};
use crate::fs::{DirHandle, Stat};
use crate::model::{Entry, EntryKind, RelPath};
use crate::store::Batch;
use crate::working_copy::watch::dirty::now_ns;

/// Linux stamps files from a clock that ticks every 10 ms at worst.
pub const CLOCK_TICK: Duration = Duration::from_millis(25);
const ATTEMPTS: usize = 3;
const SECOND: i64 = 1_000_000_000;

/// Reads `path`, which is directly inside `folder`. A file that changes meanwhile is read again,
/// and after the last attempt flagged as unstable. None if no file or symlink is there.
pub(crate) fn read_node(
    batch: &Batch<'_>,
    folder: &DirHandle,
    path: &RelPath,
    mut stat: Stat,
    limit: u64,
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
                Ok(Some(target)) => batch.put_stream(target.as_slice(), stat.size)?.map(Some),
                other => other.map(|_| None),
            },
            _ => match folder.open_file(path.name()) {
                // No further than the size that was seen: a file can grow faster than it is read.
                Ok(Some(file)) => batch.put_stream(file.take(stat.size), stat.size)?.map(Some),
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

/// Whether a later write could leave the same timestamps, having fallen in the
/// same tick of the file system's clock.
fn is_racy(stat: &Stat, read_at: i64) -> bool {
    // Whole seconds mean a coarse clock, such as FAT's, which ticks every two seconds.
    let tick =
        |stamp: i64| if stamp % SECOND == 0 { 2 * SECOND } else { CLOCK_TICK.as_nanos() as i64 };
    let is_recent = |stamp: i64| stamp > read_at - tick(stamp);
    // An mtime can be set to any time. One far in the future is not from a write, and the next
    // write will change it.
    is_recent(stat.ctime_ns) || (is_recent(stat.mtime_ns) && stat.mtime_ns < read_at + 60 * SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stamp_within_one_tick_of_the_read_is_racy() {
        let read_at = 1000 * SECOND + SECOND / 2;
        let racy = |mtime_ns, ctime_ns| {
            let stat = Stat {
                kind: None,
                mode: 0,
                has_other_links: false,
                size: 0,
                inode: 0,
                mtime_ns,
                ctime_ns,
            };
            is_racy(&stat, read_at)
        };
        assert!(racy(1, read_at - 1_000_000), "an mtime that was put back hides nothing");
        assert!(racy(999 * SECOND, 999 * SECOND), "whole seconds mean a coarse clock");
        assert!(!racy(read_at - SECOND / 10, read_at - SECOND / 10));
        assert!(!racy(9999 * SECOND, 1));
    }
}
