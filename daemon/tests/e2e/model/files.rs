//! What people and git do to the work tree, and what a checkpoint of it should hold.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{BUSY_LOG, Model, State};
use crate::background::Background;

const IGNORE_RULES: [&str; 6] = ["", "p", "/q/", "r\n!p/r", "*\n!q\n!.gitignore", "p/q"];
const GIT: [&str; 7] = [
    "git add -A",
    "git add -A; git commit -qm more",
    "git add -f . ':!*.local'",
    "git reset -q --hard",
    "git rm -rq --cached .",
    "git clean -fdq",
    "git stash -qu; git stash pop -q",
];

impl Model {
    pub fn path(&mut self) -> PathBuf {
        (0..self.random.usize(1..4)).map(|_| ["p", "q", "r"][self.random.usize(..3)]).collect()
    }

    /// What a checkpoint should hold now, found without ckpt.
    pub fn cold_scan(&self) -> State {
        let mut all = self.files();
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

    /// Many fail, as when a parent is a file, and that is part of the test.
    pub fn touch_files(&mut self) -> std::io::Result<()> {
        let (p, q, n, kind) =
            (self.path(), self.path(), self.random.u32(..4), self.random.u8(..24));
        self.trail.push(format!("{kind} {p:?} {q:?} {n}"));
        let (away, p, q) = (self.t.top.join("away"), self.t.repo.join(p), self.t.repo.join(q));
        let remove = |path: &Path| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        // Long enough for later versions to be stored as deltas.
        let same = format!("same {}", blake3::hash(b"").to_hex().repeat(5));
        let lines = |n: u32| format!("{}\n{same}\n{}\n", n / 2, n % 2);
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

    pub fn run_git(&mut self) {
        self.t.attempt(GIT[self.random.usize(..GIT.len())]);
    }

    pub fn start_or_stop_the_log(&mut self) {
        if self.log.take().is_none() {
            self.log =
                Some(Background::logging_to(&self.t.repo.join(BUSY_LOG), self.random.bool()));
        }
    }
}
