//! `mirror init`, `mirror leave`, and what `status` and `doctor` say.

use super::PASSPHRASE;
use crate::sandbox::{Sandbox, assert_says, describe};

#[test]
fn init_says_what_is_at_stake_and_status_says_how_old_the_last_push_is() {
    let t = Sandbox::watched();
    assert_says(&t.fails("ckptctl mirror push"), &["has no mirror", "mirror init URL"]);
    let said = t.join(&t.mirror_url()).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_says(&said, &["Created", "cannot be recovered", "leave this machine", "stay here"]);
    assert_says(&t.sh("ckptctl status"), &["nothing has been pushed yet"]);

    assert_says(&t.sh("ckptctl mirror push"), &["Pushed 1 checkpoint"]);
    for command in ["status", "doctor", "mirror status"] {
        assert_says(&t.attempt(&format!("ckptctl {command}")).1, &["the last push was"]);
    }
    assert!(!t.store_has(&format!("'{PASSPHRASE}'")));
    assert_eq!(t.sh("find $CKPT_HOME/mirror -perm -004"), "");
}

#[test]
fn a_wrong_passphrase_or_url_is_refused_and_changes_nothing() {
    let laptop = Sandbox::laptop();
    let before = describe(&laptop.mirror_dir());
    let (t, url) = (Sandbox::watched(), laptop.mirror_url());
    for (command, cause) in [
        (format!("CKPT_MIRROR_PASSPHRASE=wrong ckptctl mirror init {url}"), "passphrase is wrong"),
        (format!("CKPT_MIRROR_PASSPHRASE= ckptctl mirror init {url}"), "passphrase is empty"),
        (format!("ckptctl mirror init {url}"), "CKPT_MIRROR_PASSPHRASE"),
        ("ckptctl mirror init backup".into(), "not the URL of a mirror"),
        ("ckptctl mirror init file://$PWD/backup".into(), "inside the watched repo"),
        ("ckptctl mirror init s3://bucket".into(), "no keys for the bucket"),
    ] {
        assert_says(&t.fails(&command), &[cause]);
    }
    assert_says(&t.fails("ckptctl mirror status"), &["has no mirror"]);
    assert_eq!(describe(&laptop.mirror_dir()), before);

    let from_a_file = format!("CKPT_MIRROR_PASSPHRASE=\"$(printf '{PASSPHRASE}\\r')\"");
    assert_says(&t.sh(&format!("{from_a_file} ckptctl mirror init {url}")), &["Joined"]);
}

#[test]
fn a_disk_that_is_not_mounted_is_not_written_to_and_the_failure_is_shown_until_a_push_works() {
    let t = Sandbox::laptop();
    t.sh("ckptctl mirror push; mv ../mirror ../elsewhere; echo 2 >a");
    assert_says(&t.fails("ckptctl mirror push"), &["there is no mirror at", "mount"]);
    assert!(!t.mirror_dir().exists());
    for command in ["status", "doctor"] {
        let said = t.attempt(&format!("ckptctl {command} 2>&1")).1;
        assert_says(&said, &["the last push to the mirror failed"]);
    }
    t.sh("mv ../elsewhere ../mirror; ckptctl mirror push");
    assert!(!t.sh("ckptctl status 2>&1").contains("failed"));
}

#[test]
fn a_mirror_with_another_key_or_a_newer_format_is_left_alone() {
    let (t, other) = (Sandbox::laptop(), Sandbox::laptop());
    t.sh(&format!("mv ../mirror ../ours; cp -R {} ../mirror", other.mirror_dir().display()));
    assert_says(&t.fails("ckptctl mirror push"), &["has another key"]);
    assert_eq!(describe(&t.mirror_dir()), describe(&other.mirror_dir()));

    t.sh("rm -r ../mirror; mv ../ours ../mirror; echo 'ckpt mirror 2' >../mirror/format");
    assert_says(&t.fails("ckptctl mirror push"), &["format 2", "Upgrade"]);
}

#[test]
fn leaving_forgets_the_key_and_keeps_the_mirror() {
    let t = Sandbox::laptop();
    t.sh("ckptctl mirror push");
    let before = describe(&t.mirror_dir());
    t.sh("ckptctl mirror leave");
    assert!(!t.store_has("AGE-SECRET-KEY"));
    assert_says(&t.fails("ckptctl mirror push"), &["has no mirror"]);
    t.join(&t.mirror_url());
    assert_says(&t.sh("ckptctl mirror push"), &["Nothing new"]);
    assert_eq!(describe(&t.mirror_dir()), before);
}
