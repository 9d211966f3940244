//! Crashes and damage.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;

use crate::sandbox::{Sandbox, assert_says, describe, wait_for};

#[test]
fn every_acknowledged_save_survives_kill_9_and_git_is_untouched() {
    let t = Sandbox::new();
    t.sh("git init -q sub; echo 1 >sub/x");
    let git_dirs = || [".git", "sub/.git"].map(|dir| describe(&t.repo.join(dir)));
    let (before, mut acknowledged) = (git_dirs(), Vec::new());
    for round in 1..=6 {
        t.sh("rm -f ../stop; ckptctl daemon start");
        let pid = t.pid();
        let saves = format!(
            "i=0; while [ ! -e ../stop ]; do i=$((i+1)); echo {round}.$i >a; if save {round}.$i >/dev/null 2>&1; then echo {round}.$i; fi; done"
        );
        let mut saver = t.script(&saves).stdout(Stdio::piped()).spawn().unwrap();
        let mut names = BufReader::new(saver.stdout.take().unwrap()).lines().map(Result::unwrap);
        acknowledged.extend(names.by_ref().take(round));
        t.sh("touch ../stop");
        rustix::process::kill_process(pid, Signal::KILL).unwrap();
        acknowledged.extend(names);
        assert!(saver.wait().unwrap().success());
        wait_for("a new daemon", || t.attempt("ckptctl daemon start").0 == 0 && t.pid() != pid);
        assert_eq!(git_dirs(), before);
    }
    for name in acknowledged {
        assert_eq!(t.sh(&format!("ckptctl cat {name} a")).trim(), name);
    }
    assert_eq!(t.sql("PRAGMA integrity_check"), ["ok"]);
}

#[test]
fn a_damaged_object_blocks_a_restore_until_its_content_is_saved_again() {
    let t = Sandbox::new();
    t.sh("echo u >a; save A; echo v >a; echo v >b");
    t.damage("u\n");
    assert_says(&t.fails("restore A"), &["nothing was changed", ": a: ", "damaged"]);
    assert_eq!([t.read("a"), t.read("b")], ["v", "v"]);
    assert_says(&t.sh("ckptctl daemon restart; ckptctl status"), &["1 damaged object"]);
    t.sh("echo u >elsewhere; save; restore A");
    assert_eq!((t.read("a"), &t.json("status")["problems"]), ("u".into(), &serde_json::json!([])));
}

#[test]
fn a_safety_checkpoint_never_reuses_a_damaged_object() {
    let t = Sandbox::new();
    t.sh("save A; echo precious >a; save B");
    t.damage("precious\n");
    t.sh("restore A; undo");
    assert_eq!(t.read("a"), "precious");
}

#[test]
fn a_restore_cut_short_by_a_crash_can_be_finished_or_undone() {
    for finish in ["restore A; undo", "undo"] {
        let t = Sandbox::new();
        t.sh("mkdir d; for n in $(seq 20); do echo old >d/$n; done; save A; rm d/1*; echo new >d/2; echo new >extra");
        let before = t.files();
        t.sh("ckptctl daemon stop; CKPT_TEST_ABORT=restore-file:3 ckptctl daemon start");
        assert_says(&t.fails("restore A"), &["lost the daemon"]);
        assert!(t.sh("ls -A d").contains(".ckpt-tmp") && t.files() != before);
        assert_says(&t.sh("ckptctl status"), &["restore was interrupted"]);
        assert!(!t.sh("ls -A d").contains(".ckpt-tmp"));
        t.sh(finish);
        assert_eq!((t.files(), &t.repo_status()["problems"]), (before, &serde_json::json!([])));
    }
}

#[test]
fn a_store_from_a_newer_release_is_neither_opened_nor_salvaged() {
    let t = Sandbox::new();
    let store = t.ckpt_home.join("ckpt.db");
    t.sh("save A; ckptctl daemon stop");
    t.sql("INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (9999, '', 1, x'', 0)");
    let newer = std::fs::read(&store).unwrap();
    assert_says(&t.fails("save"), &["newer release", "Upgrade"]);
    for command in ["ckptctl check --repair", "ckptd --salvage"] {
        assert_says(&t.fails(command), &["newer release"]);
    }
    assert!(std::fs::read(&store).unwrap() == newer);
}

#[test]
fn a_store_that_is_not_a_database_is_left_as_it_is() {
    let t = Sandbox::new();
    let store = t.ckpt_home.join("ckpt.db");
    t.sh("save A; ckptctl daemon stop");
    let junk = "no database ".repeat(500);
    std::fs::write(&store, &junk).unwrap();
    assert_says(&t.fails("save"), &["not a database", "left as it is"]);
    assert_eq!(std::fs::read_to_string(&store).unwrap(), junk);
}
