//! Notices a mount inside a repo. It changes what a path holds, and causes no inotify event.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const MOUNT_TABLE: &str = "/proc/self/mountinfo";

/// The mounts inside one repo, as they were at the last look.
pub struct Mounts {
    table: Arc<[u8]>,
    inside: Vec<Vec<u8>>,
}

impl Mounts {
    pub fn read(root: &Path) -> Self {
        let table = current_table();
        Self { inside: lines_inside(&table, root), table }
    }

    /// Returns whether they have changed.
    pub fn refresh(&mut self, root: &Path) -> bool {
        if Arc::ptr_eq(&self.table, &current_table()) {
            return false;
        }
        let before = std::mem::replace(self, Self::read(root));
        before.inside != self.inside
    }
}

/// It is read again only when the kernel says that it has changed. Without `/proc` it is empty.
fn current_table() -> Arc<[u8]> {
    static FILE: LazyLock<Option<File>> = LazyLock::new(|| File::open(MOUNT_TABLE).ok());
    static TABLE: Mutex<Option<Arc<[u8]>>> = Mutex::new(None);

    let mut table = TABLE.lock();
    let has_changed = |file: &File| {
        poll(&mut [PollFd::new(file, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0)
    };
    if FILE.as_ref().is_some_and(has_changed) {
        *table = None;
    }
    table.get_or_insert_with(|| std::fs::read(MOUNT_TABLE).unwrap_or_default().into()).clone()
}

fn lines_inside(table: &[u8], root: &Path) -> Vec<Vec<u8>> {
    // The table writes these characters in octal.
    let escapes = [("\\", r"\134"), (" ", r"\040"), ("\t", r"\011"), ("\n", r"\012")];
    let mut prefix = root.join("").as_os_str().as_bytes().to_vec();
    for (character, escape) in escapes {
        prefix = prefix.replace(character, escape);
    }
    let is_inside = |line: &&[u8]| {
        line.split_str(" ").nth(4).is_some_and(|mount_point| mount_point.starts_with(&prefix))
    };
    table.lines().filter(is_inside).map(Vec::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mount_point_below_the_root_counts() {
        let inside = r"31 1 8:1 /host /my\040repo/a rw - ext4 /dev/sda1 rw";
        let beside = r"32 1 8:1 /my\040repo/b /my\040repo2/b rw - ext4 /dev/sda1 rw";
        let table = format!("{inside}\n{beside}\n");
        assert_eq!(lines_inside(table.as_bytes(), Path::new("/my repo")), [inside.as_bytes()]);
    }
}
