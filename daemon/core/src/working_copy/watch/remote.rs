//! Recognises network file systems.

use std::path::Path;

/// Whether `root` is on a network file system, where writes from other machines cause no events.
#[cfg(target_os = "macos")]
pub fn is_remote(root: &Path) -> bool {
    rustix::fs::statfs(root).is_ok_and(|fs| fs.f_flags & libc::MNT_LOCAL as u32 == 0)
}

/// Whether `root` is on a network file system, where writes from other machines cause no events.
#[cfg(not(target_os = "macos"))]
pub fn is_remote(root: &Path) -> bool {
    // NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph, AFS, VirtualBox, Lustre.
    const REMOTE: [u32; 10] = [
        0x6969,
        0x517B,
        0xFF53_4D42,
        0xFE53_4D42,
        0x6573_5546,
        0x0102_1997,
        0x00C3_6400,
        0x5346_414F,
        0x786F_4256,
        0x0BD0_0BD0,
    ];
    rustix::fs::statfs(root).is_ok_and(|fs| REMOTE.contains(&(fs.f_type as u32)))
}
