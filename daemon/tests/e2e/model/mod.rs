//! Random work on a tree, interleaved with everything that ckpt does to it. These always hold:
//!
//! - The watcher's tree equals a cold scan that asks git what is ignored.
//! - Every checkpoint restores exactly, and undo goes back.
//! - Content that ckpt takes off the disk is in a checkpoint.
//! - Nothing is pruned against the rules.
//! - `check` is clean.
//! - What was purged stays gone.
//! - Every commit that a checkpoint saw can be recovered.
//! - Another machine gets from the mirror exactly what was saved.
//! - A fork has the conversation up to its prompt, and search finds every saved line.

mod agents;
mod bisect;
mod commits;
mod files;
mod finding;
mod mirror;
mod purge;
mod retention;
mod terminal;

use std::collections::BTreeMap;
use std::fs;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::background::Background;
use crate::sandbox::{Sandbox, describe, quick_or_long};

type State = BTreeMap<PathBuf, String>;

/// This file may change at any moment, so comparisons leave it out.
const BUSY_LOG: &str = "busy.log";
/// Git ignores it, and ckpt rescues it. Only the purge's own checks look at it.
const SECRET_FILE: &str = "secret.local";

struct Model {
    /// The first field, so that it stops before its directory is deleted.
    log: Option<Background>,
    t: Sandbox,
    random: fastrand::Rng,
    /// The files that each of the model's own saves must contain, by checkpoint id.
    saved: Vec<(String, State)>,
    sessions: [agents::Session; 2],
    terminal: terminal::Terminal,
    secrets: purge::Secrets,
    commits: commits::Commits,
    mirror: mirror::Mirror,
    history: retention::History,
    trail: Vec<String>,
}

fn comparable(mut state: State) -> State {
    state.remove(Path::new(BUSY_LOG));
    state.remove(Path::new(SECRET_FILE));
    state
}

impl Model {
    fn new(seed: u64) -> Self {
        let t = Sandbox::new();
        t.sh(&format!("echo {SECRET_FILE} >>.git/info/exclude; ckptctl watch"));
        let history = retention::History::configured(&t, seed);
        Self {
            t,
            random: fastrand::Rng::with_seed(seed),
            saved: Vec::new(),
            log: None,
            sessions: Default::default(),
            terminal: Default::default(),
            secrets: Default::default(),
            commits: Default::default(),
            mirror: Default::default(),
            history,
            trail: Vec::new(),
        }
    }

    fn files(&self) -> State {
        comparable(self.t.files())
    }

    fn held_by(&self, id: &str) -> Option<State> {
        let out = self.t.top.join("out");
        let _ = fs::remove_dir_all(&out);
        match self.t.post("restore", json!({"ref": id, "to": {"path": out}})) {
            Ok(_) => Some(comparable(describe(&out))),
            Err(error) if error["code"] == "unknown-ref" => None,
            Err(error) => panic!("{error}"),
        }
    }

    fn save(&mut self) {
        let id = self.t.post("checkpoints", json!({})).unwrap()["id"].as_str().unwrap().to_owned();
        let scanned = self.cold_scan();
        assert_eq!(self.held_by(&id).as_ref(), Some(&scanned), "the watcher's tree");
        self.note_commits(&id);
        self.saved.push((id, scanned));
    }

    /// Runs a restore or a revert, checks that it destroyed nothing, and perhaps undoes it.
    fn go_back(&mut self, route: &str, request: Value, target: Option<&State>) {
        let before = self.files();
        let reply = match self.t.post(route, request) {
            Ok(reply) if reply["applied"] == true => reply,
            Ok(_) => return assert_eq!(self.files(), before),
            Err(error) => {
                assert!(
                    ["conflict", "nothing-to-undo", "unknown-ref"]
                        .contains(&error["code"].as_str().unwrap()),
                    "{error}"
                );
                return assert_eq!(self.files(), before);
            }
        };
        let (after, safety) =
            (self.files(), self.held_by(reply["safety"]["id"].as_str().unwrap()).unwrap());
        for (path, what) in &before {
            assert!(
                after.get(path) == Some(what) || safety.get(path) == Some(what),
                "{path:?} was destroyed"
            );
        }
        for (path, what) in target.into_iter().flatten() {
            assert_eq!(after.get(path), Some(what), "{path:?} was not restored");
        }
        if self.random.bool() {
            self.t.post("undo", json!({})).unwrap();
            assert_eq!(self.files(), before, "undo");
        }
    }

    fn restart_daemon(&mut self) {
        let signal = if self.random.bool() { Signal::KILL } else { Signal::TERM };
        self.t.end_daemon(self.t.pid(), signal);
        self.t.sh("ckptctl daemon start");
    }

    fn check(&self) {
        let reply = self.t.http("POST /v1/check", r#"{"deep": true}"#).1;
        assert_eq!(reply["ok"], true, "{reply}");
        assert_eq!(
            self.t.http("GET /v1/status", "").1["problems"].to_string().matches(" object").count(),
            0
        );
    }

    fn step(&mut self) {
        let kind = self.random.u16(..1000);
        if kind >= 400 {
            return drop(self.touch_files());
        }
        let recent = self.saved.len().saturating_sub(30)..self.saved.len();
        let (id, state) = self.saved[self.random.usize(recent)].clone();
        self.trail.push(format!("ckpt {kind} {id}"));
        match kind {
            0..70 => self.save(),
            70..100 => self.run_git(),
            100..125 => self.go_back(
                "restore",
                json!({"ref": id, "head": kind.is_multiple_of(2)}),
                Some(&state),
            ),
            125..145 => {
                let markers = self.random.bool();
                self.go_back("revert", json!({"ref": id, "markers": markers}), None)
            }
            145..150 => self.go_back("undo", json!({}), None),
            150..155 => self.delete(&id),
            155..165 => self.prune(),
            165..173 => self.move_clock(),
            173..175 => self.pin_one(),
            175..179 => self.purge_a_path(),
            179..187 => self.leak_or_purge_a_secret(),
            187..193 => self.restart_daemon(),
            193..233 => self.act_as_an_agent(),
            233..241 => self.revert_a_session(),
            241..249 => self.bisect_in_place(&id),
            249..257 => self.start_or_stop_the_log(),
            257..260 => self.check(),
            260..315 => self.have_a_git_accident(),
            315..325 => self.recover_every_commit(),
            325..330 => self.lose_the_git_directory(),
            330..342 => self.rewind_a_session(),
            342..352 => self.write_and_find_a_line(),
            352..360 => self.restore_a_deleted_file(),
            360..372 => self.apply_some_hunks(&id),
            372..375 => self.restore_into_a_worktree(&id, &state),
            375..381 => self.push_and_pull_elsewhere(),
            _ => self.use_a_shell(),
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}, after {} steps, the last of them:\n{}",
                self.trail[0],
                self.trail.len(),
                self.trail[self.trail.len().saturating_sub(25)..].join("\n")
            );
        }
    }
}

#[test]
fn no_mix_of_operations_loses_work() {
    retention::assert_the_clock_can_move();
    let (seeds, steps) = quick_or_long((3, 300), (100, 1000));
    let first = std::env::var("CKPT_SEED").map_or(0, |seed| seed.parse().unwrap());
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let (next, failed) = (AtomicU64::new(first), Mutex::new(Vec::new()));
    // A seed that fails does not stop the others, so that one long run shows every fault.
    let run_seeds = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, SeqCst));
        for seed in taken.take_while(|seed| *seed < first + seeds) {
            if catch_unwind(|| run(seed, steps)).is_err() {
                failed.lock().unwrap().push(seed);
            }
            eprintln!("seed {seed} has run");
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(run_seeds))));
    assert_eq!(*failed.lock().unwrap(), [0; 0], "these seeds failed");
    println!("figure: {} operations from {seeds} seeds", seeds * steps);
}

fn run(seed: u64, steps: u64) {
    let mut model = Model::new(seed);
    model.trail.push(format!("seed {seed}"));
    model.save();
    (0..steps).for_each(|_| model.step());
    for (id, state) in &model.saved {
        assert!(model.held_by(id).is_none_or(|held| held == *state), "{id} has changed");
    }
    model.prune();
    model.recover_every_commit();
    model.assert_secrets_stay_gone();
    model.push_and_pull_elsewhere();
    model.check();
}
