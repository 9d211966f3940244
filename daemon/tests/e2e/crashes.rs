//! A crash after every durable step, and at random moments.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, quick_or_long, wait_for};

/// Crashes the daemon at its first abort point, then at its second and so on, until `command`
/// succeeds. `check` runs after each attempt, with a new daemon. Returns the number of crashes.
pub fn crash_at_every_step<T>(
    prepare: impl Fn(&Sandbox) -> T,
    command: &str,
    check: impl Fn(&Sandbox, T),
) -> usize {
    let survived = |n: &usize| {
        let t = Sandbox::new();
        let before = prepare(&t);
        t.sh("ckptctl daemon stop");
        // Started directly, so that a daemon that a client starts later does not inherit the abort point.
        let mut daemon = t
            .command("ckptd")
            .env("CKPT_TEST_ABORT", format!("any:{n}"))
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        wait_for("the daemon", || {
            daemon.try_wait().unwrap().is_some() || t.attempt("ckptctl daemon status").0 == 0
        });
        let is_done = daemon.try_wait().unwrap().is_none() && t.attempt(command).0 == 0;
        let has_survived = is_done && daemon.try_wait().unwrap().is_none();
        daemon.kill().and_then(|()| daemon.wait()).unwrap();
        t.sh("ckptctl check --deep; git fsck --no-dangling");
        check(&t, before);
        has_survived
    };
    let crashes = (1..200).position(|n| survived(&n)).unwrap();
    println!("figure: {crashes} abort points in `{command}`");
    crashes
}

#[test]
fn a_save_is_whole_or_absent() {
    let prepare = |t: &Sandbox| {
        t.sh("save A; ckptctl daemon stop");
        let first = t.files();
        t.sh("mkdir d; for n in $(seq 600); do echo $n >d/$n; done; git add d/1");
        first
    };
    let crashes = crash_at_every_step(prepare, "save B && touch ../acknowledged", |t, first| {
        assert_eq!(t.files_of("A"), first);
        if t.has("../acknowledged") || t.attempt("ckptctl show B").0 == 0 {
            assert_eq!(t.files_of("B"), t.files());
        }
    });
    assert!(crashes > 3);
}

#[test]
fn a_restore_tears_no_file_and_can_be_finished_or_undone() {
    let prepare = |t: &Sandbox| {
        t.sh("mkdir d; echo 1 >d/x; echo 1 >a; git add a; save A");
        let old = t.files();
        t.sh("rm -r d; echo 2 >d; echo 2 >a; git add a");
        (old, t.files())
    };
    let crashes = crash_at_every_step(prepare, "restore A", |t, (old, new)| {
        let found = t.files();
        let is_whole = |(path, what): (_, &String)| {
            [&old, &new].iter().any(|state| state.get(path) == Some(what)) || what.starts_with('4')
        };
        assert!(found.iter().all(is_whole), "{found:?}");
        if found != new {
            t.sh("undo");
            assert_eq!((t.files(), t.sh("git show :a")), (new.clone(), "2\n".into()));
        }
        t.sh("restore A");
        assert_eq!((t.files(), t.sh("git show :a")), (old, "1\n".into()));
        t.sh("undo");
        assert_eq!(t.files(), new);
    });
    assert!(crashes > 10);
}

#[test]
fn a_prune_loses_nothing_that_it_keeps() {
    let prepare = |t: &Sandbox| {
        t.sh("save A; for n in 1 2 3; do seq ${n}00 | split -l1 - x$n; ckptctl event auto; rm x*; done; echo 2 >a; save B");
        ["A", "B"].map(|name| t.files_of(name))
    };
    let prune = "echo retention.max_auto = 0 >>$CKPT_HOME/config.toml; ckptctl prune --yes";
    let crashes = crash_at_every_step(prepare, prune, |t, kept| {
        assert_eq!(["A", "B"].map(|name| t.files_of(name)), kept)
    });
    assert!(crashes > 5);
}

#[test]
fn a_purge_has_either_not_begun_or_is_finished_at_the_next_start() {
    let prepare =
        |t: &Sandbox| drop(t.sh("echo SECRET >key; save A; echo 2 >a; save B; rm key; save C"));
    let crashes = crash_at_every_step(prepare, "ckptctl purge key --yes", |t, ()| {
        let held = [t.paths_of("A"), t.paths_of("B")];
        if held != ["a b key"; 2] {
            assert_eq!(held, ["a b"; 2]);
            wait_for("the wipe", || !t.store_has("SECRET"));
        }
    });
    assert!(crashes > 5);
}

#[test]
fn an_interrupted_migration_is_resumed() {
    let oldest = |t: &Sandbox| {
        t.sh("save A; ckptctl daemon stop");
        let later = t.sql("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN \
            ('objects', 'damaged_objects', 'repos', 'checkpoints', 'restores', '_sqlx_migrations', 'sqlite_sequence')");
        later.iter().for_each(|table| drop(t.sql(&format!("DROP TABLE {table}"))));
        t.sql("DROP INDEX checkpoints_by_session");
        for column in ["refs", "needed_by_session", "machine"] {
            t.sql(&format!("ALTER TABLE checkpoints DROP COLUMN {column}"));
        }
        t.sql("DELETE FROM _sqlx_migrations WHERE version > 1");
    };
    assert!(
        crash_at_every_step(oldest, "ckptctl list", |t, ()| assert_eq!(t.files_of("A"), t.files()))
            >= 4
    );
}

/// None if the daemon died before it had answered.
fn try_post(t: &Sandbox, route: &str, mut body: Value) -> Option<Value> {
    body["path"] = t.repo.to_str().into();
    let body = body.to_string();
    let mut stream = UnixStream::connect(t.ckpt_home.join("ckptd.sock")).ok()?;
    let request = format!(
        "POST /v1/{route} HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).ok()?;
    let reply = std::io::read_to_string(stream).ok()?;
    let reply: Value = serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()?;
    assert!(reply["error"].is_null() || reply["error"]["code"] == "plan-changed", "{reply}");
    Some(reply)
}

#[test]
fn random_kills_under_load_lose_no_acknowledged_checkpoint_and_tear_no_file() {
    let (kills, mut acknowledged) = (quick_or_long(10, 1000), 0);
    let content = |n: u32| format!("{n:08}\n").repeat(2000);
    for round in 0..kills / 10 {
        let t = Sandbox::watched();
        let mut random = fastrand::Rng::with_seed(round);
        let mut saved = Vec::<(String, u32)>::new();
        t.configure(
            "retention.max_auto = 2\nretention.max_checkpoints = 2\ntriggers.settle = '10ms'",
        );
        for _ in 0..10 {
            let (pid, is_over) = (t.pid(), AtomicBool::new(false));
            let moment = std::time::Duration::from_micros(random.u64(..150_000));
            let mut choice = random.fork();
            std::thread::scope(|threads| {
                threads.spawn(|| {
                    while try_post(&t, "prune", json!({})).is_some() && !is_over.load(SeqCst) {}
                });
                threads.spawn(|| {
                    loop {
                        let n = choice.u32(..99_999_999);
                        ["a", "b"].iter().for_each(|name| {
                            std::fs::write(t.repo.join(name), content(n)).unwrap()
                        });
                        let Some(reply) = try_post(&t, "checkpoints", json!({})) else { break };
                        saved.push((reply["id"].as_str().unwrap().into(), n));
                        let (id, _) = &saved[choice.usize(..saved.len())];
                        if try_post(&t, "restore", json!({"ref": id})).is_none() {
                            break;
                        }
                    }
                });
                // This sleep picks the random moment of the kill.
                std::thread::sleep(moment);
                t.end_daemon(pid, Signal::KILL);
                is_over.store(true, SeqCst);
            });
            t.sh("ckptctl daemon start");
            assert_eq!(t.files().len(), 2);
            for text in ["a", "b"].map(|name| t.read(name) + "\n") {
                assert!(text == content(text[..8].parse().unwrap()), "a file is torn");
            }
        }
        t.sh("ckptctl check --deep");
        for (id, n) in &saved {
            assert!(
                t.sh(&format!("ckptctl cat {id} a; ckptctl cat {id} b")) == content(*n).repeat(2)
            );
        }
        acknowledged += saved.len();
    }
    println!("figure: {kills} kills, {acknowledged} acknowledged saves");
}

/// Kills the daemon after a restore of `A` has put back `a` and before it has put back `b`.
fn interrupt_a_restore() -> Sandbox {
    let t = Sandbox::new();
    t.sh("echo c >c; save A; for f in a b; do echo 2 >$f; done; save B; ckptctl daemon stop
          CKPT_TEST_ABORT=restore-file:1 ckptctl daemon start; ! restore A");
    t
}

#[test]
fn a_restore_of_other_paths_does_not_finish_an_interrupted_one() {
    let t = interrupt_a_restore();
    for other in ["restore A -- c", "echo 2 >c; restore A -- c; ckptctl daemon restart"] {
        assert_says(&t.sh(other), &["still unfinished"]);
        assert_says(&t.sh("ckptctl status"), &["a restore was interrupted"]);
    }
    t.sh("restore A");
    assert_eq!(t.repo_status()["problems"], json!([]));
}

#[test]
fn an_unreadable_restore_journal_is_reported_until_a_full_restore() {
    let t = interrupt_a_restore();
    t.sql("UPDATE restores SET journal = '{}'");
    assert_says(&t.sh("ckptctl status"), &["interrupted", "cannot be read", "pre-restore-safety"]);
    t.sh("restore pre-restore-safety");
    assert_eq!([t.read("a"), t.read("b")], ["2", "2"]);
    assert_eq!(t.repo_status()["problems"], json!([]));
}

#[test]
fn after_a_reboot_the_files_that_changed_shortly_before_it_are_read_again() {
    let t = Sandbox::new();
    let files_read_after = |boot: &str| {
        t.sh(&format!("ckptctl daemon stop; CKPT_TEST_BOOT={boot} ckptctl daemon start; save"));
        t.repo_status()["files_read"].clone()
    };
    t.sh("CKPT_TEST_BOOT=first ckptctl watch");
    assert_eq!(files_read_after("first"), 0);
    assert_eq!(files_read_after("second"), 2);
}
