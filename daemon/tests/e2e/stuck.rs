//! A hung repo, a slow reader or a panicking thread must not block anything else.

use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, wait_for};

#[test]
fn a_hung_git_in_one_repo_holds_up_no_delete_prune_or_check_in_another() {
    let t = Sandbox::new();
    t.wrap_git(
        "case $PWD in */stuck) while [ -e ../hang ]; do touch ../hung; sleep 0.1; done;; esac",
    );
    // Only git's own plumbing reads a split index.
    t.sh("save old; echo 2 >a; save; git clone -q . ../stuck; cd ../stuck
          git update-index --split-index; save; echo new >new; git add new; touch ../hang");
    let mut hung = t.script("cd ../stuck; save hung").stdout(Stdio::null()).spawn().unwrap();
    wait_for("git to hang", || t.has("../hung"));

    t.sh("ckptctl delete old --yes; ckptctl check");
    assert_says(&t.sh("ckptctl prune --all-repos --yes"), &["space is not freed yet"]);
    assert!(hung.try_wait().unwrap().is_none(), "they waited for the stuck repo");
    t.sh("rm ../hang");
    assert!(hung.wait().unwrap().success());
}

#[test]
fn a_slow_reader_outlasts_a_prune_and_does_not_keep_it_from_freeing_space() {
    for reader in ["cat A big", "diff A B"] {
        let t = Sandbox::new();
        t.sh(
            "for f in big big2 big3; do seq 400000 | sed s/$/$f/ >$f; done; save A; rm big*; save B
              head -c 2000000 /dev/urandom >junk; save junk; rm junk; save",
        );
        let whole = t.sh(&format!("ckptctl {reader}"));
        let mut slow =
            t.script(&format!("ckptctl {reader}")).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = slow.stdout.take().unwrap();
        let mut first = [0];
        output.read_exact(&mut first).unwrap();

        let before = t.json("status")["store_bytes"].as_u64().unwrap();
        t.sh("ckptctl delete A junk --yes; ckptctl prune --yes");
        assert!(t.json("status")["store_bytes"].as_u64().unwrap() < before - 1_000_000);
        let mut rest = String::new();
        output.read_to_string(&mut rest).unwrap();
        assert!(slow.wait().unwrap().success() && rest == whole[1..], "{reader}");
        assert_eq!(t.json("status")["problems"], json!([]));
    }
}

#[test]
fn an_absent_object_is_reported_as_missing_and_not_as_damaged() {
    let t = Sandbox::new();
    t.sh("echo unique >c; save A; rm c; save B");
    t.sql(&format!("DELETE FROM objects WHERE hash = x'{}'", blake3::hash(b"unique\n")));
    let said = t.fails("ckptctl cat A c");
    assert!(said.contains("is missing") && !said.contains("damaged"), "{said}");
    assert_eq!(t.attempt("ckptctl check").0, 1);
    let status = t.sh("ckptctl status");
    assert!(status.contains("1 missing object") && !status.contains("damaged"), "{status}");
}

#[test]
fn a_repos_timer_and_the_maintenance_thread_go_on_after_a_panic() {
    let t = Sandbox::new();
    t.configure("triggers.settle = '20ms'\nretention.interval = '50ms'\nretention.max_auto = 1");
    t.sh("ckptctl watch; touch $CKPT_HOME/panic-timer $CKPT_HOME/panic-maintenance; echo 2 >a");
    wait_for("both panics", || t.read("../ckpt/ckptd.log").matches("thread panicked").count() == 2);
    t.sh("echo 3 >a");
    wait_for("a checkpoint and a prune", || t.every_version("a") == ["3"]);
}
