//! A SQLite database and its log and journal are saved and restored as one.

use std::fs;
use std::path::Path;

use serde_json::json;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use crate::background::Background;
use crate::hooks::bash_call;
use crate::sandbox::{Sandbox, assert_says, strings};

const THREE_ROWS: &str =
    "PRAGMA journal_mode = wal; CREATE TABLE t (v); INSERT INTO t VALUES (1), (2), (3)";

/// An app's connection to its database.
struct App {
    runtime: tokio::runtime::Runtime,
    db: Option<SqliteConnection>,
}

impl App {
    fn open(path: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
        let db = runtime.block_on(SqliteConnection::connect_with(&options)).unwrap();
        Self { runtime, db: Some(db) }
    }

    fn run(&mut self, sql: &str) {
        let query = sqlx::raw_sql(AssertSqlSafe(sql)).execute(self.db.as_mut().unwrap());
        self.runtime.block_on(query).unwrap();
    }

    /// The number of rows, and the result of SQLite's integrity check.
    fn rows(&mut self) -> String {
        let sql =
            "SELECT (SELECT count(*) FROM t) || ' ' || integrity_check FROM pragma_integrity_check";
        self.runtime.block_on(sqlx::query_scalar(sql).fetch_one(self.db.as_mut().unwrap())).unwrap()
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.runtime.block_on(self.db.take().unwrap().close()).unwrap();
    }
}

fn open_app(t: &Sandbox) -> App {
    App::open(&t.repo.join("app.db"))
}

/// Runs SQL, and leaves the files as they would be if the app were then killed.
fn crash_after(t: &Sandbox, sql: &str) {
    let mut app = open_app(t);
    app.run(sql);
    t.sh("mkdir ../crash; cp app.db* ../crash");
    drop(app);
    t.sh("mv ../crash/* .; rmdir ../crash; test -s app.db-wal");
}

#[test]
fn a_stale_log_goes_into_the_safety_checkpoint_even_if_ignored() {
    let t = Sandbox::new();
    t.sh("echo 'app.db-*' >.gitignore");
    open_app(&t).run(THREE_ROWS);
    t.sh("save good");
    crash_after(&t, "CREATE TABLE u (v); PRAGMA wal_checkpoint(truncate); DELETE FROM t");
    t.sh("restore good");
    assert_eq!(open_app(&t).rows(), "3 ok");
    t.sh("undo");
    assert_eq!(open_app(&t).rows(), "0 ok");
}

#[test]
fn commits_that_are_only_in_an_ignored_log_return_with_their_database() {
    let t = Sandbox::new();
    t.sh("echo 'app.db-*' >.gitignore");
    crash_after(&t, THREE_ROWS);
    t.sh("save good");
    for restore in ["restore good", "restore good -- app.db", "restore good -- app.db-wal"] {
        open_app(&t).run("DELETE FROM t");
        t.sh(restore);
        assert_eq!(open_app(&t).rows(), "3 ok", "{restore}");
    }
    t.sh("restore good --to ../copy -- app.db");
    assert_eq!(App::open(&t.top.join("copy/app.db")).rows(), "3 ok");
}

#[test]
fn the_log_of_an_ignored_database_is_neither_saved_nor_deleted() {
    let t = Sandbox::new();
    t.sh("echo '*.db' >.gitignore; save before");
    crash_after(&t, THREE_ROWS);
    t.sh("save after; echo 2 >a; restore before");
    assert_eq!(t.paths_of("after"), ".gitignore a b");
    assert_eq!(open_app(&t).rows(), "3 ok");
}

#[test]
fn a_file_that_is_only_named_like_a_log_is_an_ordinary_file() {
    let t = Sandbox::new();
    t.sh("echo a-wal >.gitignore; echo 1 >a-journal; echo 1 >a-wal; save A; echo 2 >a; echo 2 >a-journal; restore A -- a");
    assert_eq!([t.paths_of("A"), t.read("a-journal")], [".gitignore a a-journal b", "2"]);
}

#[test]
fn a_running_apps_database_is_left_alone_and_keeps_its_commits() {
    for mode in ["wal", "delete"] {
        let t = Sandbox::new();
        let mut app = open_app(&t);
        app.run(&THREE_ROWS.replace("wal", mode));
        t.sh("save first");
        app.run("INSERT INTO t VALUES (4)");
        let reply = t.json("restore first --yes");
        assert_eq!(
            reply["plan"]["left_alone"],
            json!([{"path": "app.db", "reason": "open-for-writing"}])
        );
        app.run("INSERT INTO t VALUES (5)");
        drop(app);
        assert_eq!(open_app(&t).rows(), "5 ok", "{mode}");
    }
}

#[test]
fn a_copy_of_a_busy_database_is_intact_or_else_is_marked_unstable_and_not_restored() {
    for mode in ["wal", "delete"] {
        let t = Sandbox::watched();
        let mut app = open_app(&t);
        app.run(&THREE_ROWS.replace("wal", mode));
        app.run(
            "PRAGMA synchronous = off; PRAGMA wal_autocheckpoint = 20; CREATE INDEX i ON t (v)",
        );
        let writer = Background::repeat(move || {
            app.run("INSERT INTO t VALUES (randomblob(3000)); DELETE FROM t WHERE rowid < last_insert_rowid() - 99");
            // Pauses of many lengths give saves that meet no write, one, or several.
            std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(..30)));
        });
        let saves: Vec<_> = (0..15).map(|_| t.json("save")).collect();
        drop(writer);
        for saved in saves {
            let copy = t.top.join("copy");
            let _ = fs::remove_dir_all(&copy);
            let said = t.sh(&format!("restore {} --to ../copy", saved["id"]));
            if strings(&saved["unstable"], "path").is_empty() {
                assert_says(&App::open(&copy.join("app.db")).rows(), &[" ok"]);
            } else {
                assert_says(&said, &["app.db: saved while it was changing"]);
                assert_eq!(copy.read_dir().unwrap().count(), 2, "only a and b");
            }
        }
    }
}

#[test]
fn a_revert_takes_a_database_back_whole_if_nothing_has_changed_it_since() {
    let t = Sandbox::new();
    open_app(&t).run(THREE_ROWS);
    t.sh("save");
    crash_after(&t, "INSERT INTO t VALUES (4)");
    t.sh("save step; echo 2 >a; ckptctl revert step --yes");
    assert_eq!([open_app(&t).rows(), t.read("a")], ["3 ok", "2"]);
}

#[test]
fn any_later_change_to_a_database_is_a_conflict_for_a_revert() {
    let later_changes: [fn(&Sandbox); 4] = [
        |t| open_app(t).run("INSERT INTO t VALUES (5)"),
        |t| crash_after(t, "INSERT INTO t VALUES (5)"),
        |t| drop(open_app(t).rows()),
        |t| drop(t.sh("for f in app.db*; do mv $f new${f#app}; done")),
    ];
    for later_change in later_changes {
        let t = Sandbox::new();
        open_app(&t).run(THREE_ROWS);
        t.sh("save");
        crash_after(&t, "INSERT INTO t VALUES (4)");
        t.sh("save step");
        later_change(&t);
        let files = t.files();
        assert_says(
            &t.fails("ckptctl revert step --yes"),
            &["app.db (the database has changed since"],
        );
        t.sh("ckptctl revert step --markers --yes");
        assert_eq!(t.files(), files);
    }
}

#[test]
fn reverting_a_session_keeps_a_database_that_somebody_else_made_meanwhile() {
    let t = Sandbox::watched();
    t.claude_runs("s1", "edit", "echo 2 >a");
    open_app(&t).run(THREE_ROWS);
    let call = bash_call("insert");
    t.claude("s1", "PreToolUse", call.clone());
    open_app(&t).run("INSERT INTO t VALUES (4)");
    t.claude("s1", "PostToolUse", call);
    t.sh("ckptctl revert --session s1 --yes");
    assert_eq!([open_app(&t).rows(), t.read("a")], ["3 ok", "a"]);
}

#[test]
fn a_log_is_excluded_only_with_its_database() {
    let t = Sandbox::new();
    crash_after(&t, THREE_ROWS);
    t.configure("capture.exclude = ['*-wal']");
    t.sh("save log");
    t.configure("capture.exclude = ['app.db']");
    t.sh("save database");
    assert_eq!(
        [t.paths_of("log"), t.paths_of("database")],
        ["a app.db app.db-shm app.db-wal b", "a b"]
    );
}

#[test]
fn a_purge_takes_a_database_with_its_log_and_never_the_log_alone() {
    let t = Sandbox::new();
    crash_after(&t, THREE_ROWS);
    t.sh("save A; rm app.db*");
    assert_says(&t.fails("ckptctl purge app.db-wal --yes"), &["`ckptctl purge app.db`"]);
    t.sh("ckptctl purge app.db --yes");
    assert_eq!(t.paths_of("A"), "a b");
}

#[test]
fn a_bisect_in_a_scratch_directory_removes_the_log_that_the_last_run_left() {
    let t = Sandbox::new();
    open_app(&t).run(THREE_ROWS);
    t.sh("save good; echo 1 >a; save; echo 2 >a; save");
    let found = t.json("bisect --good good -- sh -c 'test ! -e app.db-wal || exit 200; echo log >app.db-wal; ! grep -q 2 a'");
    assert_eq!(found["first_bad"]["id"], t.list()[0]["id"]);
}
