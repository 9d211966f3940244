//! `browse`, on a terminal of 80 by 24.

use std::io::{Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, pseudo_terminal, wait_for};

struct Screen {
    keyboard: std::fs::File,
    parser: Arc<Mutex<vt100::Parser>>,
    client: std::process::Child,
}

impl Screen {
    fn new(t: &Sandbox) -> Self {
        let (keyboard, terminal) = pseudo_terminal();
        let size = rustix::termios::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        rustix::termios::tcsetwinsize(&terminal, size).unwrap();
        // `setsid` detaches it from the terminal that runs the tests, whose size it would otherwise use.
        let mut command = t.command(if cfg!(target_os = "linux") { "setsid" } else { "env" });
        let client = command
            .args(["ckptctl", "browse"])
            .stdin(terminal.try_clone().unwrap())
            .stdout(terminal)
            .spawn()
            .unwrap();
        let parser = Arc::new(Mutex::new(vt100::Parser::new(24, 80, 0)));
        let mut output = keyboard.try_clone().unwrap();
        let shared = parser.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(size @ 1..) = output.read(&mut bytes) {
                shared.lock().process(&bytes[..size]);
            }
        });
        Self { keyboard, parser, client }
    }

    /// Types keys, and waits until the screen has all the phrases.
    #[track_caller]
    fn press(&mut self, keys: &str, phrases: &[&str]) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        let (began, text) = (std::time::Instant::now(), || self.parser.lock().screen().contents());
        wait_for("the screen", || {
            phrases.iter().all(|phrase| text().contains(phrase)) || began.elapsed().as_secs() > 60
        });
        assert_says(&text(), phrases);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.client.kill().and_then(|()| self.client.wait());
    }
}

#[test]
fn it_shows_a_live_timeline_and_acts_only_after_a_plan() {
    let t = Sandbox::watched();
    t.sh("ckptctl run -- true; ckptctl note write --task Polish --next 'Edit a:1'");
    t.claude_prompt("agent-1", "Rework \u{1b}[31ma");
    t.claude_runs("agent-1", "rework", "echo new >a; rm b");
    assert_says(&t.fails("ckptctl browse"), &["needs a terminal"]);
    let mut screen = Screen::new(&t);
    screen.press(
        "",
        &[
            "╭ Turn 1 of session agent-1",
            "│ Rework \\u{1b}[31ma",
            "✓",
            "Command: rework",
            "D b",
            "-a",
            "+new",
        ],
    );
    t.sh("! ckptctl run -- false");
    screen.press("", &["✗", "Tests failed: false"]);

    screen.press("v", &["Revert?", "replace a", "create  b"]);
    screen.press("n\tjf", &["Restore?", "create  b"]);
    assert_eq!((t.read("a"), t.has("b")), ("new".into(), false));
    screen.press("y", &["Done: 1 path"]);
    assert_eq!([t.read("a"), t.read("b")], ["new", "b"]);

    screen.press("x/polish\rn", &["Timeline 1/1, out of", "# TASK", "Polish"]);
    screen.press("p", &["Pin?"]);
    screen.press("y", &["Done", "·*"]);
    screen.press("xr", &["Restore?", "replace a"]);
    screen.press("y", &["Done: 1 path"]);
    assert_eq!((t.read("a"), &t.json("show note-polish")["pinned"]), ("a".into(), &json!(true)));
    screen.press("xq", &[]);
    assert!(screen.client.wait().unwrap().success());
    wait_for("the terminal to be given back", || !screen.parser.lock().screen().alternate_screen());
}

#[test]
fn it_says_what_git_did() {
    let t = Sandbox::watched();
    t.sh("git commit -q --allow-empty -m Polish; ckptctl event auto");
    Screen::new(&t).press("/polish", &["1/1, out of 2", "now commit: Polish"]);
}

#[test]
fn it_reaches_all_of_ten_thousand_checkpoints() {
    let t = Sandbox::new();
    t.sh("save oldest; ckptctl daemon stop");
    t.sql("WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
        INSERT INTO checkpoints (id, repo, position, name, kind, created_at, parent, tree, context, git, details)
        SELECT printf('%012x', i), repo, i, 'step' || i, kind, created_at, id, tree, context, git, details FROM n, checkpoints RETURNING ''");
    let mut screen = Screen::new(&t);
    screen.press("", &["Timeline 1/10000", "step10000"]);
    screen.press("G", &["10000/10000", "oldest"]);
    screen.press("/step4321", &["1/1, out of 10000"]);
}

#[test]
fn it_searches_contents_and_every_path_of_a_step() {
    let t = Sandbox::new();
    t.sh("save; touch f1 f2 f3 f4 f5 f6 f7 f8 zebra zq; save many; echo Retry_Limit >a; save had; echo other >a; save");
    let mut screen = Screen::new(&t);
    screen.press("", &["Timeline"]);
    screen.press("/zq", &["1/1, out of", "many", "file 10/10"]);
    screen.press("\x7febra\r", &["1/1, out of", "many", "file 9/10"]);
    screen.press("/\x7f\x7f\x7f\x7f\x7fretry_\r", &["1/1, out of", "had", "a:1", "+Retry_Limit"]);
    screen.press("f", &["Restore?", "replace a"]);
}

#[test]
fn a_key_takes_back_single_hunks() {
    let t = Sandbox::new();
    t.sh("seq 30 >n; save; sed -i 's/^2$/two/; s/^25$/x/' n; save");
    let mut screen = Screen::new(&t);
    screen.press("", &["+two"]);
    screen.press("h", &["(1/2) Apply this hunk", "-two"]);
    screen.press("n", &["(2/2)", "-x"]);
    screen.press("y", &["Done: 1 path"]);
    assert_eq!(t.sh("echo $(sed -n '2p;25p' n)"), "two 25\n");
}
