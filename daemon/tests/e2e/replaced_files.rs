//! What a file keeps when a restore replaces it: owner, attributes, ACL and hard links.
//!
//! Only root can give a file away, so the tests of owners need root.

use std::os::unix::fs::{MetadataExt, lchown};

use crate::sandbox::{Sandbox, assert_says, require_root};

const OTHER: u32 = 4242;

fn facts(t: &Sandbox, path: &str) -> std::fs::Metadata {
    t.repo.join(path).symlink_metadata().unwrap()
}

fn owner(t: &Sandbox, path: &str) -> (u32, u32) {
    (facts(t, path).uid(), facts(t, path).gid())
}

fn give_away(t: &Sandbox, path: &str) {
    lchown(t.repo.join(path), Some(OTHER), Some(OTHER)).unwrap();
}

fn are_linked(t: &Sandbox, one: &str, other: &str) -> bool {
    facts(t, one).ino() == facts(t, other).ino()
}

fn set_attribute(t: &Sandbox, path: &str, name: &str, value: &[u8]) {
    rustix::fs::setxattr(t.repo.join(path), name, value, rustix::fs::XattrFlags::empty()).unwrap();
}

fn attribute(t: &Sandbox, path: &str, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    let size = rustix::fs::getxattr(t.repo.join(path), name, &mut value).ok()?;
    Some(value[..size].to_vec())
}

/// Has git's part of a restore fail, which comes after the files have been written.
fn restore_and_roll_back(t: &Sandbox) {
    t.sh("echo staged >b; git add b; chmod 555 .git");
    assert_says(&t.fails("restore A"), &["was rolled back"]);
}

#[test]
fn a_read_only_file_keeps_its_extended_attributes() {
    let t = Sandbox::as_ordinary_user();
    t.sh("chmod 444 a; save A; chmod 644 a; echo 2 >a");
    set_attribute(&t, "a", "user.tag", b"red");
    set_attribute(&t, "a", "user.empty", b"");
    t.sh("restore A");
    assert_eq!((t.read("a"), facts(&t, "a").mode() & 0o777), ("a".into(), 0o444));
    assert_eq!(attribute(&t, "a", "user.tag").unwrap(), b"red");
    assert_eq!(attribute(&t, "a", "user.empty").unwrap(), b"");
}

#[test]
fn a_rollback_returns_deleted_paths_with_their_attributes() {
    let t = Sandbox::as_ordinary_user();
    t.sh("save A; echo 2 >a; mkdir d; echo 2 >d/new");
    let paths = ["a", "d", "d/new"];
    for path in paths {
        set_attribute(&t, path, "user.tag", path.as_bytes());
    }
    restore_and_roll_back(&t);
    for path in paths {
        assert_eq!(attribute(&t, path, "user.tag").unwrap(), path.as_bytes());
    }
}

#[test]
#[ignore = "needs root"]
fn files_and_symlinks_keep_their_owner_and_setuid_bit() {
    require_root();
    let t = Sandbox::new();
    t.sh("chmod 4755 a; ln -s a link; save A; echo 2 >a; ln -sf b link");
    give_away(&t, "a");
    give_away(&t, "link");
    t.sh("restore A");
    assert_eq!([owner(&t, "a"), owner(&t, "link")], [(OTHER, OTHER); 2]);
    assert_eq!((t.read("link"), facts(&t, "a").mode() & 0o7777), ("a".into(), 0o4755));
}

#[test]
#[ignore = "needs root"]
fn what_root_creates_belongs_to_the_owner_of_its_directory() {
    require_root();
    let t = Sandbox::new();
    t.sh("mkdir -p d/e; echo 1 >d/e/f; ln -s f d/e/link; save A; rm -r d/e");
    give_away(&t, "d");
    t.sh("restore A");
    assert_eq!(["d/e", "d/e/f", "d/e/link"].map(|path| owner(&t, path)), [(OTHER, OTHER); 3]);
}

#[test]
#[ignore = "needs root"]
fn another_users_writable_file_is_written_in_place() {
    require_root();
    let t = Sandbox::as_ordinary_user();
    t.sh("chmod 666 a; ln a twin; save A; echo longer >a");
    give_away(&t, "a");
    assert_eq!(t.json("restore A --yes")["plan"]["warnings"], serde_json::json!([]));
    assert_eq!((t.read("twin"), owner(&t, "a")), ("a".into(), (OTHER, OTHER)));
    t.sh("undo");
    restore_and_roll_back(&t);
    assert_eq!((t.read("twin"), owner(&t, "a")), ("longer".into(), (OTHER, OTHER)));
}

#[test]
#[ignore = "needs root"]
fn a_file_in_another_users_directory_is_written_in_place() {
    require_root();
    let t = Sandbox::as_ordinary_user();
    t.sh("mkdir d; echo 1 >d/x; save A; echo 2 >d/x");
    give_away(&t, "d");
    t.sh("restore A");
    assert_eq!(t.read("d/x"), "1");
}

#[test]
#[ignore = "needs root"]
fn an_owner_that_cannot_be_kept_is_reported() {
    require_root();
    // The first may not be written, and writing the second would change a file outside.
    for prepare in ["chmod 644 a", "chmod 666 a; ln a ../outside"] {
        let t = Sandbox::as_ordinary_user();
        t.sh(&format!("{prepare}; save A; echo 2 >a; test -e ../outside || cp a ../outside"));
        give_away(&t, "a");
        assert_says(&t.sh("restore A 2>&1"), &["a was written, but without", "owner 4242"]);
        assert_eq!([t.read("a"), t.read("../outside")], ["a", "2"]);
    }
}

#[test]
fn a_rollback_links_again_what_was_split_or_deleted() {
    let t = Sandbox::as_ordinary_user();
    t.sh("echo c >c; save A; echo 2 >a; ln -f a c; ln a new");
    restore_and_roll_back(&t);
    assert!(t.read("a") == "2" && are_linked(&t, "a", "c") && are_linked(&t, "a", "new"));
}

#[cfg(target_os = "linux")]
mod linux {
    use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

    use super::*;

    const ACCESS_ACL: &str = "system.posix_acl_access";

    /// In the kernel's format: `user::rw-, user:4242:rw-, group::r--, mask::MASK, other::r--`.
    fn acl(mask: u16) -> Vec<u8> {
        let nobody = u32::MAX;
        let entries: [(u16, u16, u32); 5] =
            [(1, 6, nobody), (2, 6, OTHER), (4, 4, nobody), (16, mask, nobody), (32, 4, nobody)];
        let mut bytes = 2_u32.to_le_bytes().to_vec();
        for (tag, permissions, id) in entries {
            bytes.extend(tag.to_le_bytes());
            bytes.extend(permissions.to_le_bytes());
            bytes.extend(id.to_le_bytes());
        }
        bytes
    }

    #[test]
    fn an_acl_is_kept_with_the_mask_that_the_checkpoint_has() {
        let t = Sandbox::as_ordinary_user();
        set_attribute(&t, "a", ACCESS_ACL, &acl(6));
        t.sh("save A; echo 2 >a; chmod g-w a; restore A");
        assert_eq!(attribute(&t, "a", ACCESS_ACL), Some(acl(6)));
        t.sh("undo");
        assert_eq!(attribute(&t, "a", ACCESS_ACL), Some(acl(4)));
    }

    #[test]
    fn only_a_new_file_inherits_its_directorys_acl() {
        let t = Sandbox::as_ordinary_user();
        t.sh("save A; echo 2 >a; rm b");
        set_attribute(&t, ".", "system.posix_acl_default", &acl(6));
        t.sh("restore A");
        assert_eq!(attribute(&t, "a", ACCESS_ACL), None);
        assert_eq!(attribute(&t, "b", ACCESS_ACL), Some(acl(4)));
    }

    #[test]
    #[ignore = "needs root"]
    fn a_capability_outlives_the_change_of_owner() {
        require_root();
        // Revision 2, with `cap_net_bind_service` permitted.
        let capability = [0x0200_0000_u32, 1 << 10, 0, 0, 0].map(u32::to_le_bytes).concat();
        let t = Sandbox::new();
        t.sh("save A; echo 2 >a");
        give_away(&t, "a");
        set_attribute(&t, "a", "security.capability", &capability);
        t.sh("restore A");
        assert_eq!(attribute(&t, "a", "security.capability"), Some(capability));
    }

    #[test]
    fn the_nodump_flag_is_kept() {
        let t = Sandbox::new();
        t.sh("save A; echo 2 >a");
        let open = || std::fs::File::open(t.repo.join("a")).unwrap();
        match ioctl_getflags(open()) {
            // A container's file system may have no flags.
            Err(rustix::io::Errno::NOTTY | rustix::io::Errno::NOTSUP) => {
                // Unlike `eprintln!`, this is shown for a test that passes.
                let notice = b"the_nodump_flag_is_kept is skipped: TMPDIR has no inode flags\n";
                std::io::Write::write_all(&mut std::io::stderr(), notice).unwrap();
                return;
            }
            flags => ioctl_setflags(open(), flags.unwrap() | IFlags::NODUMP).unwrap(),
        }
        t.sh("restore A");
        assert!(t.read("a") == "a" && ioctl_getflags(open()).unwrap().contains(IFlags::NODUMP));
    }
}
