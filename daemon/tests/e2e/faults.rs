//! Faults of the machine. Full disks need a mount, so they are in `scripts/integration`.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, quick_or_long, strings, wait_for};

#[test]
fn a_read_only_store_refuses_with_its_cause_and_loses_nothing() {
    let t = Sandbox::as_ordinary_user();
    t.sh("save A; ckptctl daemon stop; chmod a-w $CKPT_HOME/ckpt.db; echo 2 >a");
    for command in ["save B", "restore A", "ckptctl check --repair"] {
        assert_says(&t.fails(command), &["ckpt.db", "Permission denied"]);
    }
    assert_eq!(t.sh("cat a; chmod u+w $CKPT_HOME/ckpt.db; ckptctl cat A a"), "2\na\n");
}

#[test]
fn an_unreadable_directory_is_neither_lost_nor_overwritten() {
    let t = Sandbox::as_ordinary_user();
    t.sh("mkdir d; echo 1 >d/x; save A; echo 2 >d/x; echo 2 >a; chmod 000 d; save B");
    assert_eq!(t.json("show B")["skipped"], json!([{"path": "d", "reason": "unreadable"}]));
    assert_says(&t.fails("restore A"), &["in the way", "nothing was changed"]);
    assert_eq!(
        t.sh("chmod 755 d; restore B >/dev/null; save C >/dev/null; ckptctl cat C d/x"),
        "2\n"
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs inotify")]
fn an_overflow_of_the_event_queue_loses_no_edit() {
    let t = Sandbox::watched();
    let queue: usize = t.read("/proc/sys/fs/inotify/max_queued_events").parse().unwrap();
    let pid = t.pid();
    kill_process(pid, Signal::STOP).unwrap();
    for n in 0..=queue {
        std::fs::write(t.repo.join(["a", "b"][n % 2]), "").unwrap();
    }
    t.sh("mkdir -p new/deep; echo 1 >new/deep/x");
    kill_process(pid, Signal::CONT).unwrap();
    for name in ["A", "B"] {
        t.sh(&format!("save {name}"));
        assert_eq!(t.files_of(name), t.files());
        t.sh("echo 2 >new/deep/x");
    }
}

#[test]
fn an_ignored_tree_takes_no_watches_and_a_repo_over_the_limit_is_polled() {
    let t = Sandbox::new();
    let count = quick_or_long(500, 20_000);
    t.sh(&format!("echo node_modules >.gitignore; mkdir node_modules src; cd node_modules; seq {count} | xargs mkdir; cd ..; ckptctl watch"));
    assert!(t.repo_status()["watches"].as_u64().unwrap() <= 2);
    t.configure(
        "capture.max_watches = 1\ncapture.poll_interval = '20ms'\ntriggers.settle = '10ms'",
    );
    t.sh("save; echo 2 >src/x");
    wait_for("a polled edit", || t.attempt("ckptctl cat latest src/x").0 == 0);
    assert_eq!(t.repo_status()["watcher"], if cfg!(target_os = "linux") { "poll" } else { "walk" });
}

#[test]
fn a_root_that_is_deleted_moved_or_replaced_never_gives_a_stale_tree() {
    for change in [
        "mv repo away; cp -a away repo",
        "cp -a repo copy; rm -rf repo; mv copy repo",
        "mv repo away; ckptctl status; mv away repo",
    ] {
        let t = Sandbox::watched();
        t.sh(&format!(
            "save A; cd ..; {change}; cd repo; mkdir d; echo 2 >d/x; save B; echo 3 >d/x; save C"
        ));
        assert_eq!((t.files_of("C"), t.paths_of("A")), (t.files(), "a b".into()), "{change}");
    }
}

#[test]
fn a_deleted_repo_cannot_be_saved_but_can_be_restored() {
    let t = Sandbox::new();
    t.sh("echo 2 >a; git add a; save A");
    let files = t.files();
    assert_says(&t.fails("cd ..; rm -rf repo; ckptctl -C repo save"), &["is gone"]);
    assert_eq!(
        t.sh("ckptctl -C repo restore A --yes >/dev/null; ckptctl -C repo cat A repo/a --staged"),
        "2\n"
    );
    assert_eq!(t.files(), files);
}

#[test]
fn a_clock_jump_neither_reorders_checkpoints_nor_prunes_protected_ones() {
    let t = Sandbox::new();
    for (n, days) in [0, -400, 400, 0].into_iter().enumerate() {
        t.move_clock(days);
        t.sh(&format!(
            "echo {n} >a; save S{n}; echo auto{n} >b; ckptctl event auto; ckptctl prune --yes"
        ));
        assert_eq!(t.sh("ckptctl cat latest b; ckptctl cat manual a"), format!("auto{n}\n{n}\n"));
    }
    assert_eq!(
        strings(&t.json("list --kind manual")["checkpoints"], "name"),
        ["S3", "S2", "S1", "S0"]
    );
    t.move_clock(-400);
    assert_eq!(
        t.sh("restore S1 >/dev/null; ckptctl prune --yes >/dev/null; undo >/dev/null; cat a"),
        "3\n"
    );
}

#[test]
fn a_broken_repo_does_not_affect_the_others() {
    let t = Sandbox::watched();
    t.sh("for name in damaged fifo gone config; do git init -q ../$name; mkdir ../$name/d; echo $name >../$name/d/$name; ckptctl -C ../$name save; done
        rm -rf ../gone ../damaged/d ../fifo/.git/HEAD; mkfifo ../fifo/.git/HEAD ../fifo/.git/index; echo '[' >../config/.ckpt.toml; ckptctl daemon stop");
    assert_eq!(t.sql("UPDATE objects SET data = x'21' WHERE substr(data, 1, 10) = x'01010764616d61676564' RETURNING ''").len(), 1);
    t.sql("UPDATE checkpoints SET details = '{' WHERE seq = 2 RETURNING ''");
    assert_says(&t.sh("ckptctl -C ../fifo save 2>&1"), &["only files are saved"]);
    t.sh("ckptctl prune --all-repos --yes; head -c 4M /dev/urandom >big; save big; rm big; save A; ckptctl delete big --yes; ckptctl prune --all-repos --yes");
    assert!(t.json("status")["store_bytes"].as_u64().unwrap() < 1 << 20);
    assert_eq!(
        t.sh("echo 2 >a; restore A >/dev/null; ckptctl list --all-repos >/dev/null; cat a"),
        "a\n"
    );
}
