//! Random work on a tree, mixed with everything that ckpt does to it. The watcher's tree always equals
//! a cold scan that asks git what is ignored, every checkpoint restores exactly, and undo goes back.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, describe, quick_or_long};

type State = BTreeMap<PathBuf, String>;

const IGNORE_RULES: [&str; 6] = ["", "p", "/q/", "r\n!p/r", "*\n!q\n!.gitignore", "p/q"];
const GIT: [&str; 7] = [
    "git add -A",
    "git add -A; git commit -qm more",
    "git add -f .",
    "git reset -q --hard",
    "git rm -rq --cached .",
    "git clean -fdq",
    "git stash -qu; git stash pop -q",
];

struct Model {
    t: Sandbox,
    random: fastrand::Rng,
    /// By id, what each of the model's own saves must hold.
    saved: Vec<(String, State)>,
    trail: Vec<String>,
}

impl Model {
    fn path(&mut self) -> PathBuf {
        (0..self.random.usize(1..4)).map(|_| ["p", "q", "r"][self.random.usize(..3)]).collect()
    }

    /// What a checkpoint should hold now, found without ckpt.
    fn cold_scan(&self) -> State {
        let mut all = self.t.files();
        let dirs: Vec<String> = all
            .iter()
            .filter(|(_, what)| what.starts_with('4'))
            .map(|(path, _)| path.display().to_string())
            .collect();
        let listing = self.t.sh(&format!("git ls-files -co --exclude-standard; echo /; git check-ignore --no-index none {} || true", dirs.join(" ")));
        let (files, ignored_dirs) = listing.split_once("/\n").unwrap();
        let is_file = |path: &&Path| all.get(*path).is_some_and(|what| !what.starts_with('4'));
        let files: Vec<&Path> = files.lines().map(Path::new).filter(is_file).collect();
        let open_dirs = dirs
            .iter()
            .filter(|dir| ignored_dirs.lines().all(|ignored| ignored != *dir))
            .map(Path::new);
        let kept: BTreeSet<PathBuf> = files
            .iter()
            .flat_map(|file| file.ancestors())
            .chain(open_dirs)
            .map(Path::to_owned)
            .collect();
        all.retain(|path, _| kept.contains(path));
        all
    }

    fn held_by(&self, id: &str) -> Option<State> {
        let out = self.t.top.join("out");
        let _ = fs::remove_dir_all(&out);
        match self.t.post("restore", json!({"ref": id, "to": {"path": out}})) {
            Ok(_) => Some(describe(&out)),
            Err(error) if error["code"] == "unknown-ref" => None,
            Err(error) => panic!("{error}"),
        }
    }

    /// Many fail, as when a parent is a file, and that is part of the test.
    fn touch_files(&mut self) -> std::io::Result<()> {
        let (p, q, n, kind) =
            (self.path(), self.path(), self.random.u32(..4), self.random.u8(..24));
        self.trail.push(format!("{kind} {p:?} {q:?} {n}"));
        let (away, p, q) = (self.t.top.join("away"), self.t.repo.join(p), self.t.repo.join(q));
        let remove = |path: &Path| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        let lines = |n: u32| format!("{}\nsame\n{}\n", n / 2, n % 2);
        match kind {
            0..=6 => fs::create_dir_all(p.parent().unwrap()).and_then(|()| fs::write(&p, lines(n))),
            7..=9 => {
                let time = p.metadata()?.modified()?;
                fs::write(&p, lines(n)).and_then(|()| fs::File::open(&p)?.set_modified(time))
            }
            10 | 11 => remove(&p)
                .or(Ok(()))
                .and_then(|()| fs::create_dir_all(p.join(q.file_name().unwrap()))),
            12 | 13 => remove(&p),
            14..=16 => fs::rename(p, q),
            17 | 18 => {
                let _ = remove(&away);
                fs::rename(&p, &away)?;
                fs::rename(&q, &p).and_then(|()| fs::rename(&away, &q))
            }
            19 => remove(&p)
                .or(Ok(()))
                .and_then(|()| std::os::unix::fs::symlink(format!("/nowhere/{n}"), p)),
            20 | 21 => fs::set_permissions(p, fs::Permissions::from_mode(0o700 + 0o11 * n)),
            22 => fs::hard_link(p, q),
            _ => fs::write(
                p.with_file_name(".gitignore"),
                IGNORE_RULES[self.random.usize(..IGNORE_RULES.len())],
            ),
        }
    }

    fn save(&mut self) {
        let id = self.t.post("checkpoints", json!({})).unwrap()["id"].as_str().unwrap().to_owned();
        let scanned = self.cold_scan();
        assert_eq!(self.held_by(&id).as_ref(), Some(&scanned), "the watcher's tree");
        self.saved.push((id, scanned));
    }

    /// Runs a restore or a revert, sees that it destroyed nothing, and perhaps undoes it.
    fn go_back(&mut self, route: &str, request: Value, target: Option<&State>) {
        let before = self.t.files();
        let reply = match self.t.post(route, request) {
            Ok(reply) if reply["applied"] == true => reply,
            Ok(_) => return assert_eq!(self.t.files(), before),
            Err(error) => {
                assert!(
                    ["conflict", "nothing-to-undo", "unknown-ref"]
                        .contains(&error["code"].as_str().unwrap()),
                    "{error}"
                );
                return assert_eq!(self.t.files(), before);
            }
        };
        let (after, safety) =
            (self.t.files(), self.held_by(reply["safety"]["id"].as_str().unwrap()).unwrap());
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
            assert_eq!(self.t.files(), before, "undo");
        }
    }

    fn step(&mut self) {
        let kind = self.random.u16(..1000);
        if kind >= 170 {
            return drop(self.touch_files());
        }
        let (id, state) = self.saved
            [self.random.usize(self.saved.len().saturating_sub(30)..self.saved.len())]
        .clone();
        self.trail.push(format!("ckpt {kind} {id}"));
        match kind {
            0..70 => self.save(),
            70..100 => drop(self.t.attempt(GIT[self.random.usize(..GIT.len())])),
            100..125 => self.go_back("restore", json!({"ref": id}), Some(&state)),
            125..145 => {
                let markers = self.random.bool();
                self.go_back("revert", json!({"ref": id, "markers": markers}), None)
            }
            145..150 => self.go_back("undo", json!({}), None),
            150..155 => drop(self.t.post("delete", json!({"refs": [id]}))),
            155..160 => drop(self.t.post("prune", json!({})).unwrap()),
            160..164 => {
                let path = self.path();
                if self.t.post("purge", json!({"file": {"path": path}})).is_ok() {
                    self.saved
                        .iter_mut()
                        .for_each(|(_, state)| state.retain(|held, _| !held.starts_with(&path)));
                }
            }
            _ => {
                self.t.end_daemon(
                    self.t.pid(),
                    if self.random.bool() { Signal::KILL } else { Signal::TERM },
                );
                self.t.sh("ckptctl daemon start");
            }
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "after {} steps, the last of them:\n{}",
                self.trail.len(),
                self.trail[self.trail.len().saturating_sub(25)..].join("\n")
            );
        }
    }
}

#[test]
fn every_checkpoint_is_exact_and_every_restore_can_be_undone() {
    let (seeds, steps) = quick_or_long((2, 300), (100, 1000));
    let first = std::env::var("CKPT_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in first..first + seeds {
        eprintln!("seed {seed}");
        let t = Sandbox::watched();
        t.configure(
            "retention.max_auto = 5\nretention.max_checkpoints = 3\ntriggers.settle = '20ms'",
        );
        let mut model = Model {
            t,
            random: fastrand::Rng::with_seed(seed),
            saved: Vec::new(),
            trail: Vec::new(),
        };
        model.save();
        (0..steps).for_each(|_| model.step());
        for (id, state) in &model.saved {
            assert!(model.held_by(id).is_none_or(|held| held == *state), "{id} has changed");
        }
        model.t.sh("ckptctl check --deep");
    }
}
