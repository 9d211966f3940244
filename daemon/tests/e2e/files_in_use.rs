//! Files that never settle, that others have open, or that belong to another program.

use std::fs;
use std::os::unix::fs::FileExt;

use serde_json::json;

use crate::background::Background;
use crate::sandbox::{Sandbox, assert_says, strings, wait_for};

/// Starts a log, and waits until the daemon reports it as busy.
fn start_busy_log(t: &Sandbox, keeps_it_open: bool) -> Background {
    let log = Background::logging_to(&t.repo.join("dev.log"), keeps_it_open);
    wait_for("status to name the log", || t.repo_status()["advice"] != json!([]));
    log
}

#[test]
fn a_busy_log_delays_no_other_files_checkpoint() {
    // If the log's edits restarted the settle timer, nothing would be saved for an hour.
    let t = Sandbox::watched_with("triggers.settle = '300ms'\ntriggers.settle_max = '1h'");
    let _log = start_busy_log(&t, true);
    for version in ["v1", "v2", "v3"] {
        t.sh(&format!("echo {version} >a"));
        wait_for("the edit to be saved", || t.sh("ckptctl cat latest a").trim() == version);
    }
}

#[test]
fn status_gives_a_line_that_excludes_a_busy_log() {
    let t = Sandbox::watched();
    let _log = start_busy_log(&t, true);
    let line = r#"capture.exclude = ["/dev.log"]"#;
    assert_says(&t.sh("ckptctl status"), &["always changing", line]);
    t.sh(&format!("echo '{line}' >.ckpt.toml; save A"));
    assert_eq!(t.paths_of("A"), ".ckpt.toml a b");
    assert_eq!(t.repo_status()["advice"], json!([]));
}

#[test]
fn hooks_do_not_reread_a_busy_log_and_its_last_lines_are_saved() {
    let t = Sandbox::watched_with("triggers.settle = '2s'\ntriggers.settle_max = '1h'");
    let log = start_busy_log(&t, true);
    t.claude_runs("s1", "true", "true");
    let files_read = || t.repo_status()["files_read"].as_u64().unwrap();
    let before = files_read();
    (0..10).for_each(|_| t.claude_runs("s1", "true", "true"));
    // On a loaded machine the writer may pause long enough to look finished, which costs a read.
    assert!(files_read() - before < 10, "20 hooks read {} files", files_read() - before);
    drop(log);
    wait_for("the whole log", || t.attempt("ckptctl cat latest dev.log | cmp - dev.log").0 == 0);
    assert_eq!(t.list()[0]["unstable"], json!([]));
}

#[test]
fn a_restore_skips_a_busy_log_however_it_is_written() {
    for (watcher, keeps_it_open) in
        [("auto", true), ("auto", false), ("poll", true), ("poll", false)]
    {
        let t = Sandbox::new();
        t.configure(&format!("capture.watcher = '{watcher}'"));
        t.sh("echo first >dev.log; save A; echo 2 >a");
        let _log = Background::logging_to(&t.repo.join("dev.log"), keeps_it_open);
        let reply = t.json("restore A --yes");
        assert_eq!(t.read("a"), "a");
        // The restore may not notice a writer that reopens the log for each line. It then replaces the
        // log, and the lines must be in the safety checkpoint.
        if keeps_it_open || reply["plan"]["left_alone"] != json!([]) {
            assert_eq!(strings(&reply["plan"]["left_alone"], "path"), ["dev.log"]);
            assert!(t.read("dev.log").starts_with("first\nline"));
        } else {
            assert_says(&t.sh("ckptctl cat pre-restore-safety dev.log"), &["line"]);
        }
    }
}

#[test]
fn a_plan_beside_a_busy_log_can_be_approved() {
    let t = Sandbox::new();
    t.sh("echo first >dev.log; save A; echo 2 >a");
    let _log = start_busy_log(&t, false);
    assert_says(
        &t.on_terminal("ckptctl restore A", "y\n"),
        &["dev.log", "Done, except for 1 file"],
    );
    assert_eq!(t.read("a"), "a");
}

#[test]
fn the_command_that_a_restore_prints_replaces_an_open_file() {
    let t = Sandbox::new();
    t.sh("mkdir d; echo first >'d/my log'; save A; echo 2 >a");
    let _log = Background::logging_to(&t.repo.join("d/my log"), true);
    let said = t.sh("cd d; restore A");
    assert_says(&said, &["d/my log: open for writing", "Done, except for 1 file"]);
    let command = said.lines().find_map(|line| line.split_once("anyway: ")).unwrap().1;
    assert_says(
        &t.on_terminal(&format!("cd d; {command}"), "y\n"),
        &["although it is open", "restart"],
    );
    assert_eq!(t.read("d/my log"), "first");
}

#[test]
fn a_file_that_is_only_being_read_is_no_obstacle() {
    let t = Sandbox::new();
    t.sh("save A; echo 2 >a");
    let _viewer = fs::File::open(t.repo.join("a")).unwrap();
    t.sh("restore A");
    assert_eq!(t.read("a"), "a");
}

#[test]
fn an_open_file_keeps_its_directory_from_being_deleted_or_replaced() {
    let t = Sandbox::new();
    t.sh("save A; rm a; mkdir a new; echo x >new/other; echo 2 >b");
    let _writers = ["a/log", "new/log"].map(|path| fs::File::create(t.repo.join(path)).unwrap());
    t.sh("restore A");
    assert!(t.has("a/log") && t.has("new/log") && !t.has("new/other") && t.read("b") == "b");
}

#[test]
fn a_revert_skips_a_log_that_the_session_wrote_to() {
    let t = Sandbox::watched();
    let _log = Background::logging_to(&t.repo.join("dev.log"), true);
    t.claude_runs("s1", "edit", "echo 2 >a; echo agent >>dev.log");
    t.sh("echo later >>dev.log");
    assert_says(&t.sh("ckptctl revert --session s1 --yes"), &["dev.log: open for writing"]);
    assert_eq!(t.read("a"), "a");
}

#[test]
fn an_unstable_copy_is_shown_and_restored_only_by_name() {
    let t = Sandbox::watched();
    let data = fs::File::create(t.repo.join("data")).unwrap();
    data.set_len(8 << 20).unwrap();
    let writer = Background::repeat(move || data.write_all_at(&[fastrand::u8(..)], 0).unwrap());
    wait_for("a torn copy", || t.json("save torn")["unstable"] != json!([]));
    drop(writer);
    t.sh("echo good >data; echo 2 >a");
    assert_says(&t.sh("ckptctl list"), &["[unstable: data]"]);
    assert_says(&t.sh("restore torn"), &["data: saved while it was changing"]);
    assert_eq!([t.read("a"), t.read("data")], ["a", "good"]);
    assert_says(&t.sh("restore torn --to ../copy"), &["data: saved while", "--to NEW_DIR -- data"]);
    assert!(t.has("../copy/a") && !t.has("../copy/data"));
    t.sh("restore torn -- data");
    assert_eq!(t.repo.join("data").metadata().unwrap().len(), 8 << 20);
}

#[test]
fn editors_swap_lock_and_backup_files_are_saved_only_if_tracked() {
    let t = Sandbox::new();
    t.sh("echo .env* >.gitignore; touch .a.swp .env.swp a~ '#a#' '.~lock.a#' tracked~; ln -s me@host .#a
          git add tracked~; save A");
    assert_eq!(t.paths_of("A"), ".gitignore a b tracked~");
    assert_says(&t.attempt("ckptctl why .a.swp").1, &["swap, lock or backup"]);
    t.sh("touch .b.swp; restore A");
    assert!(t.has(".b.swp"));
}

#[test]
fn another_version_control_systems_directory_is_neither_saved_nor_restored() {
    for dir in [".jj", ".hg", ".svn", ".sl"] {
        let t = Sandbox::empty();
        t.sh(&format!("mkdir {dir}; echo 1 >{dir}/log; echo 1 >f; save A; echo 2 >{dir}/log; echo 2 >f; restore A"));
        assert_eq!([t.paths_of("A"), t.read("f"), t.read(&format!("{dir}/log"))], ["f", "1", "2"]);
        assert_says(&t.sh(&format!("rm -r {dir} f; restore A")), &[&format!("{dir} is gone")]);
    }
}
