//! A home, a store and a repo for one test.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

/// Lets scripts say `save A`, `restore A` and `undo`. These are aliases because the trace of a
/// function would end up in the output of `save 2>&1`.
/// `sh -e` goes on after a `! command` whatever its status, but not after `fails command`.
const PRELUDE: &str =
    "umask 022; alias save='ckptctl save' restore='ckptctl restore --yes' undo='ckptctl undo --yes'
fails() { ! \"$@\"; }";
/// Starts each line of the shell's trace.
const TRACE: &str = "+step: ";
const NOBODY: u32 = 65534;

/// The directory that holds the binaries under test.
static BINARIES: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
    // `scripts/prove` tests a release build.
    if let Some(dir) = std::env::var_os("CKPT_BUILT") {
        return Ok(dir.into());
    }
    let client = Path::new(env!("CARGO_BIN_EXE_ckptd")).with_file_name("ckptctl");
    check_is_up_to_date(&client).map(|()| client.with_file_name(""))
});

/// `cargo test -p ckptd` does not build the client, so an old one may be left from another build.
fn check_is_up_to_date(client: &Path) -> Result<(), String> {
    let output = Command::new("find")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .args(["client/src", "client/lib/src", "client/plugins", "client/skills", "daemon/api/src"])
        .args(["systemd", "launchd", "-type", "f"])
        // These are not compiled into the client, so a rebuild would not make it newer than them.
        .args(["!", "-name", "tests.rs", "!", "-name", ".*", "!", "-name", "*~"])
        .args([
            "!",
            "-name",
            "*.d.ts",
            "!",
            "-name",
            "tsconfig.json",
            "!",
            "-name",
            "biome.json",
            "-newer",
        ])
        .arg(client)
        .output()
        .unwrap();
    match String::from_utf8_lossy(&output.stdout).lines().next() {
        Some(source) => Err(format!("ckptctl is older than {source}")),
        None if !client.exists() => Err("ckptctl is not built".into()),
        None => Ok(()),
    }
}

pub struct Sandbox {
    dir: tempfile::TempDir,
    pub top: PathBuf,
    pub repo: PathBuf,
    pub ckpt_home: PathBuf,
    /// More variables for every command.
    pub env: Vec<(&'static str, &'static str)>,
    uid: Option<u32>,
}

impl Sandbox {
    /// A git repo with `a` and `b` committed. Edits are not saved automatically, unless the test
    /// configures `triggers.settle`.
    pub fn new() -> Self {
        Self::empty().with_repo("")
    }

    /// Like `new`, with the daemon running, so that no hook spends its deadline on starting it.
    pub fn watched() -> Self {
        Self::watched_with("")
    }

    pub fn watched_with(settings: &str) -> Self {
        let sandbox = Self::new();
        sandbox.configure(settings);
        sandbox.sh("ckptctl watch");
        sandbox
    }

    /// For tests of file permissions, which do not restrict root.
    pub fn as_ordinary_user() -> Self {
        let mut sandbox = Self::empty();
        if rustix::process::geteuid().is_root() {
            sandbox.sh(&format!("chown {NOBODY}:{NOBODY} .. ../* ../ckpt/*"));
            sandbox.uid = Some(NOBODY);
        }
        sandbox.with_repo("")
    }

    pub fn empty() -> Self {
        let dir = tempfile::Builder::new().prefix("ckpt").tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        for name in ["home", "ckpt", "repo", "bin"] {
            fs::create_dir(top.join(name)).unwrap();
        }
        let built =
            BINARIES.as_ref().unwrap_or_else(|why| panic!("{why}: run `cargo test --workspace`"));
        for name in ["ckptd", "ckptctl"] {
            let (built, linked) = (built.join(name), top.join("bin").join(name));
            if fs::hard_link(&built, &linked).is_err() {
                // `cp` copies it, because a file that this process has open for writing cannot be run.
                assert!(Command::new("cp").args([&built, &linked]).status().unwrap().success());
            }
        }
        let identity = "[user]\nname = t\nemail = t@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        fs::write(top.join("home/.gitconfig"), identity).unwrap();
        let sandbox = Self {
            repo: top.join("repo"),
            ckpt_home: top.join("ckpt"),
            top,
            dir,
            env: Vec::new(),
            uid: None,
        };
        sandbox.configure("");
        sandbox
    }

    pub fn with_repo(self, init_flags: &str) -> Self {
        self.sh(&format!(
            "git init -q {init_flags}; echo a >a; echo b >b; git add .; git commit -qm one"
        ));
        self
    }

    /// Takes settings as dotted keys, one a line. `CKPT_TEST_WATCHER` changes the default watcher.
    pub fn configure(&self, settings: &str) {
        let settle =
            if settings.contains("triggers.settle") { "" } else { "triggers.settle = '1h'\n" };
        let watcher = match std::env::var("CKPT_TEST_WATCHER") {
            Ok(choice) if !settings.contains("watcher") => {
                format!("capture.watcher = '{choice}'\n")
            }
            _ => String::new(),
        };
        let draft = self.top.join("config.draft");
        fs::write(&draft, format!("{settle}{watcher}{settings}\n")).unwrap();
        fs::rename(draft, self.ckpt_home.join("config.toml")).unwrap();
    }

    pub fn move_clock(&self, days: i64) {
        self.move_clock_by_seconds(days * 86_400);
    }

    /// Sets the daemon's clock to the real time plus this offset. Offsets do not add up.
    pub fn move_clock_by_seconds(&self, seconds: i64) {
        let draft = self.top.join("clock.draft");
        fs::write(&draft, seconds.to_string()).unwrap();
        fs::rename(draft, self.top.join("clock")).unwrap();
    }

    /// What a path holds in each checkpoint that has it, newest first.
    pub fn every_version(&self, path: &str) -> Vec<String> {
        let ids = strings(&self.list().into(), "id");
        let reads = ids.iter().map(|id| self.attempt(&format!("ckptctl cat {id} {path}")));
        reads.filter(|read| read.0 == 0).map(|read| read.1.trim_end().into()).collect()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env(
                "PATH",
                format!("{}:{}", self.top.join("bin").display(), std::env::var("PATH").unwrap()),
            )
            .env("HOME", self.top.join("home"))
            .env("CKPT_HOME", &self.ckpt_home)
            .env("CKPT_TEST_CLOCK", self.top.join("clock"))
            .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("TZ", "UTC")])
            .envs(self.env.iter().copied())
            .current_dir(if self.repo.exists() { &self.repo } else { &self.top })
            .stdin(Stdio::null());
        if let Some(uid) = self.uid {
            command.uid(uid).gid(uid);
        }
        command
    }

    pub fn script(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-ec", &format!("{PRELUDE}\n{script}")]);
        command
    }

    /// Runs a script in the repo, and returns its exit status, stdout and stderr.
    pub fn attempt(&self, script: &str) -> (i32, String, String) {
        let output = self.script(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        (output.status.code().unwrap_or(-1), text(&output.stdout), text(&output.stderr))
    }

    /// Runs a script that must succeed, and returns its stdout. A failure names the step that failed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let (status, stdout, stderr) = self.attempt(&format!("PS4='{TRACE}'; set -x\n{script}"));
        let last_step = stderr.rsplit(TRACE).next().unwrap();
        assert!(
            status == 0,
            "this step exited with {status}: {last_step}\nin the script: {script}\nwhich printed: {stdout}"
        );
        stdout
    }

    /// Puts a `git` on the PATH that runs these shell commands before it runs the real git.
    /// They can use `$TOP` for the sandbox's directory and `$GIT` for the real git.
    pub fn wrap_git(&self, commands: &str) {
        let (top, git) = (self.top.display(), self.sh("command -v git"));
        let wrapper = format!("#!/bin/sh\nTOP={top}\nGIT={git}{commands}\nexec $GIT \"$@\"\n");
        fs::write(self.top.join("wrapper"), wrapper).unwrap();
        // `install` copies it, because a file that this process had open for writing may not run.
        self.sh("install ../wrapper ../bin/git");
    }

    /// Runs a script with a terminal for its stdin, on which `typed` has been typed.
    pub fn on_terminal(&self, script: &str, typed: &str) -> String {
        let (mut keyboard, terminal) = pseudo_terminal();
        keyboard.write_all(typed.as_bytes()).unwrap();
        let output = self.script(&format!("exec 2>&1; {script}")).stdin(terminal).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Runs `script` up to its question, then `meanwhile`, and answers yes. Returns what followed.
    pub fn agree_after(&self, script: &str, meanwhile: &str) -> String {
        let (mut keyboard, terminal) = pseudo_terminal();
        let mut script = self.script(&format!("exec 2>&1; {script}"));
        let mut child = script.stdin(terminal).stdout(Stdio::piped()).spawn().unwrap();
        let mut said = Vec::new();
        while !said.ends_with(b"[y/N] ") {
            let mut byte = [0];
            child.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
            said.extend(byte);
        }
        self.sh(meanwhile);
        keyboard.write_all(b"y\n").unwrap();
        String::from_utf8_lossy(&child.wait_with_output().unwrap().stdout).into_owned()
    }

    /// What a script prints on a terminal of 80 columns, without colours or a pager.
    pub fn screen(&self, script: &str) -> String {
        let (mut screen, terminal) = pseudo_terminal();
        let size = rustix::termios::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        rustix::termios::tcsetwinsize(&terminal, size).unwrap();
        let script = format!("export PAGER= NO_COLOR=1; {script}");
        let mut child =
            self.script(&script).stdout(terminal).stderr(Stdio::null()).spawn().unwrap();
        let mut printed = Vec::new();
        // Linux reports the end of a terminal's output as an error.
        let _ = screen.read_to_end(&mut printed);
        assert!(child.wait().unwrap().success(), "{script}");
        String::from_utf8_lossy(&printed).replace('\r', "")
    }

    /// Runs a script that must fail with a cause and a hint, and returns what it said.
    #[track_caller]
    pub fn fails(&self, script: &str) -> String {
        let (status, stdout, stderr) = self.attempt(script);
        assert!(
            status == 1 && stderr.contains("error: ") && stderr.contains("hint: "),
            "{script}: {status}\n{stdout}{stderr}"
        );
        stderr
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.sh(&format!("ckptctl --json {arguments}"))).unwrap()
    }

    /// The repo's checkpoints, newest first.
    pub fn list(&self) -> Vec<Value> {
        self.json("list --all")["checkpoints"].as_array().unwrap().clone()
    }

    pub fn kinds(&self) -> Vec<String> {
        strings(&self.list().into(), "kind")
    }

    pub fn repo_status(&self) -> Value {
        self.json("status")["repo"].clone()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.repo.join(path)).unwrap().trim_end().into()
    }

    pub fn has(&self, path: &str) -> bool {
        self.repo.join(path).symlink_metadata().is_ok()
    }

    /// The work tree, without `.git`.
    pub fn files(&self) -> BTreeMap<PathBuf, String> {
        describe_where(&self.repo, |path| !path.ends_with(".git"))
    }

    /// The files of a checkpoint, found by restoring it into a new directory.
    #[track_caller]
    pub fn files_of(&self, reference: &str) -> BTreeMap<PathBuf, String> {
        let into = format!("../out-{}", fastrand::u64(..));
        self.sh(&format!("restore {reference} --to {into}"));
        describe(&self.repo.join(into))
    }

    pub fn paths_of(&self, reference: &str) -> String {
        let files = self.files_of(reference);
        files.keys().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.json("daemon status")["pid"].as_i64().unwrap() as i32).unwrap()
    }

    /// Signals this test's daemon, and waits until it is gone.
    pub fn end_daemon(&self, pid: Pid, signal: Signal) {
        rustix::process::kill_process(pid, signal).unwrap();
        let lock = fs::File::open(self.ckpt_home.join("ckptd.lock")).unwrap();
        wait_for("the daemon to end", || lock.try_lock_shared().is_ok());
        lock.unlock().unwrap();
    }

    pub fn connect(&self) -> UnixStream {
        let stream = UnixStream::connect(self.ckpt_home.join("ckptd.sock")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream
    }

    pub fn send(&self, request_line: &str, body: &str) -> UnixStream {
        let mut stream = self.connect();
        let head = format!(
            "{request_line} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        // The daemon may answer an oversized request before it is all sent.
        let _ = stream.write_all([head.as_str(), body].concat().as_bytes());
        stream
    }

    pub fn http(&self, request_line: &str, body: &str) -> (u16, Value) {
        let mut reply = Vec::new();
        let _ = self.send(request_line, body).read_to_end(&mut reply);
        let reply = String::from_utf8(reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
    }

    /// Posts a request about the repo.
    pub fn post(&self, route: &str, mut body: Value) -> Result<Value, Value> {
        body["path"] = self.repo.to_str().into();
        let (status, mut reply) = self.http(&format!("POST /v1/{route}"), &body.to_string());
        if status == 200 { Ok(reply) } else { Err(reply["error"].take()) }
    }

    /// The most memory that the daemon has held. Only Linux records that, so on other systems it is
    /// the memory that the daemon holds now.
    pub fn peak_mib(&self) -> u64 {
        let pid = self.pid().as_raw_nonzero();
        let kib = if cfg!(target_os = "linux") {
            self.sh(&format!("grep VmHWM /proc/{pid}/status | tr -dc 0-9"))
        } else {
            self.sh(&format!("ps -o rss= -p {pid}"))
        };
        kib.trim().parse::<u64>().unwrap() / 1024
    }

    /// Runs SQL directly on the store, and returns the first column.
    pub fn sql(&self, sql: &str) -> Vec<String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let options = SqliteConnectOptions::new().filename(self.ckpt_home.join("ckpt.db"));
        let mut db = runtime.block_on(SqliteConnection::connect_with(&options)).unwrap();
        let rows = runtime.block_on(sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(&mut db));
        runtime.block_on(db.close()).unwrap();
        rows.unwrap()
    }

    /// Corrupts the stored copy of some content.
    pub fn damage(&self, content: &str) {
        let hash = blake3::hash(content.as_bytes());
        let update = format!("UPDATE objects SET data = x'21' WHERE hash = x'{hash}' RETURNING ''");
        assert_eq!(self.sql(&update).len(), 1);
    }

    /// The size of the store on disk, with its write-ahead log.
    pub fn store_size(&self) -> u64 {
        ["ckpt.db", "ckpt.db-wal", "ckpt.db-shm"]
            .iter()
            .filter_map(|name| self.ckpt_home.join(name).metadata().ok())
            .map(|m| m.len())
            .sum()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let status = self.attempt("ckptctl daemon status --json").1;
        let pid = serde_json::from_str::<Value>(&status)
            .ok()
            .and_then(|status| Pid::from_raw(status["pid"].as_i64()? as i32));
        if let Some(pid) = pid {
            self.end_daemon(pid, Signal::KILL);
        }
        if std::thread::panicking() {
            let log = fs::read_to_string(self.ckpt_home.join("ckptd.log")).unwrap_or_default();
            log.lines().rev().take(15).for_each(|line| eprintln!("log: {line}"));
            // A failure of a long trial may depend on timing, and not come again.
            if quick_or_long(false, true) {
                self.dir.disable_cleanup(true);
                eprintln!("its files are kept in {}", self.top.display());
            }
        }
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(&self.top).output();
    }
}

/// For a test that is marked `#[ignore = "needs root"]`. `scripts/test-integrations` runs those.
#[track_caller]
pub fn require_root() {
    assert!(rustix::process::geteuid().is_root(), "this test must be run as root");
}

/// Returns `long` under `scripts/prove`, and otherwise `quick`.
pub fn quick_or_long<T>(quick: T, long: T) -> T {
    if std::env::var_os("CKPT_LONG").is_some() { long } else { quick }
}

/// Returns the end that the test types on and reads from, and the end that a program runs on.
pub fn pseudo_terminal() -> (fs::File, fs::File) {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let outer = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    rustix::io::fcntl_setfd(&outer, rustix::io::FdFlags::CLOEXEC).unwrap();
    grantpt(&outer).and_then(|()| unlockpt(&outer)).unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let inner =
        rustix::fs::open(ptsname(&outer, Vec::new()).unwrap(), flags, rustix::fs::Mode::empty());
    (outer.into(), inner.unwrap().into())
}

/// Every path under a directory, with its type, mode and contents.
pub fn describe(root: &Path) -> BTreeMap<PathBuf, String> {
    describe_where(root, |_| true)
}

/// The same for a git worktree, without its `.git`.
pub fn describe_worktree(root: &Path) -> BTreeMap<PathBuf, String> {
    describe_where(root, |path| !path.ends_with(".git"))
}

fn describe_where(root: &Path, is_wanted: fn(&PathBuf) -> bool) -> BTreeMap<PathBuf, String> {
    let (mut found, mut unread) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(dir) = unread.pop() {
        for path in dir.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(is_wanted) {
            let metadata = path.symlink_metadata().unwrap();
            let description = if metadata.is_symlink() {
                format!("-> {:?}", path.read_link().unwrap())
            } else if metadata.is_file() {
                let hash = blake3::hash(&fs::read(&path).unwrap()).to_hex();
                format!("{:o} {hash:.12}", metadata.mode())
            } else {
                format!("{:o}", metadata.mode())
            };
            found.insert(path.strip_prefix(root).unwrap().to_owned(), description);
            unread.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}

/// One field of each item of a JSON array.
pub fn strings(items: &Value, field: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(90), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_says(output: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(output.contains(phrase), "{phrase:?} is not in:\n{output}");
    }
}
