//! Search, blame, and the restores that need no checkpoint's id or that take only a part.

use std::fs;

use serde_json::{Value, json};

use super::{BUSY_LOG, Model, State, comparable};
use crate::sandbox::describe_worktree;

const TRACKED_FILE: &str = "lines.txt";

impl Model {
    /// Writes a line that no file has had, and later perhaps deletes it again. As long as a
    /// checkpoint has the line, search must find it, and blame must name one that has it.
    pub fn write_and_find_a_line(&mut self) {
        let line = format!("line-{}-end", self.trail.len());
        let path = self.t.repo.join(TRACKED_FILE);
        let earlier = fs::read_to_string(&path).unwrap_or_default();
        if fs::write(&path, format!("{earlier}{line}\n")).is_err() {
            return;
        }
        let Ok(blamed) = self.t.post("blame", json!({"file": {"path": TRACKED_FILE}})) else {
            // The model's ignore rules may cover the file.
            return assert_eq!(self.t.json(&format!("why {TRACKED_FILE}"))["protected"], false);
        };
        let last = blamed["lines"].as_array().unwrap().last().unwrap().clone();
        let origin = &last["checkpoint"];
        assert!(origin.is_null() || self.has_line(origin, &line) != Some(false), "{last}");

        let stays = self.random.bool();
        if !stays {
            fs::write(&path, earlier).unwrap();
        }
        let found = self.t.json(&format!("search {line}"))["matches"][0].take();
        if found.is_null() && !stays && !origin.is_null() {
            return assert_eq!(self.has_line(origin, &line), None, "{line} was not found");
        }
        assert_eq!(found["present"], stays, "{found}");
        for end in ["first", "last"] {
            assert_ne!(self.has_line(&found[end], &line), Some(false), "{found}");
        }
    }

    /// None if the checkpoint is gone. Under a small size cap, any save may set off a prune.
    fn has_line(&self, id: &Value, line: &str) -> Option<bool> {
        let (status, text, error) = self.t.attempt(&format!("ckptctl cat {id} {TRACKED_FILE}"));
        if self.history.has_small_cap && error.contains("no checkpoint has the name or id") {
            return None;
        }
        assert_eq!(status, 0, "{error}");
        Some(text.contains(line))
    }

    pub fn restore_a_deleted_file(&mut self) {
        let deleted = self.t.post("deleted", json!({})).unwrap()["files"].take();
        let mut files = deleted.as_array().unwrap().clone();
        files.retain(|file| file["path"] != BUSY_LOG);
        let Some(file) = self.random.choice(files) else { return };
        let path = json!({"path": file["path"], "path_b64": file["path_b64"]});
        self.go_back("restore", json!({"ref": "", "paths": [path]}), None);
    }

    pub fn apply_some_hunks(&mut self, id: &str) {
        let route = if self.random.bool() { "restore" } else { "revert" };
        let request = json!({"ref": id, "dry_run": true, "list_hunks": true});
        let Ok(listed) = self.t.post(route, request) else { return };
        let hunks = listed["plan"]["hunks"].as_array().unwrap().iter();
        let chosen = hunks.filter(|hunk| hunk["file"]["path"] != BUSY_LOG && self.random.bool());
        let ids: Vec<&Value> = chosen.flat_map(|hunk| hunk["ids"].as_array().unwrap()).collect();
        self.go_back(route, json!({"ref": id, "hunks": ids}), None);
    }

    pub fn restore_into_a_worktree(&mut self, id: &str, state: &State) {
        let before = self.files();
        let dir = self.t.top.join("worktree");
        match self.t.post("restore", json!({"ref": id, "worktree": {"path": dir}})) {
            Ok(_) => {
                assert_eq!(&comparable(describe_worktree(&dir)), state, "the worktree");
                // Its history would keep what the model later purges from the repo's.
                self.t.sh("ckptctl unwatch ../worktree --forget --yes; chmod -R u+rwx ../worktree; rm -rf ../worktree; git worktree prune");
            }
            Err(error) => {
                let is_purged = error["code"] == "git" && self.has_a_purged_head(id);
                assert!((is_purged || error["code"] == "unknown-ref") && !dir.exists(), "{error}");
            }
        }
        assert_eq!(self.files(), before);
    }
}
