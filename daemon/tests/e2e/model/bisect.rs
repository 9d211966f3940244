//! A bisect in the work tree, with edits, tool calls, prunes and kills between its steps.

use std::fs;

use serde_json::json;

use super::Model;
use crate::sandbox::strings;

const EDITED: &str = "edited-during-bisect";

impl Model {
    pub fn bisect_in_place(&mut self, good: &str) {
        self.assert_pruned_by_the_rules();
        let (before, pid) = (self.files(), std::process::id());
        let states = match self.t.post("bisect/start", json!({"pid": pid, "good": good})) {
            Ok(range) => range["states"].as_array().unwrap().clone(),
            Err(error) => {
                return assert!(
                    error["code"] == "bisect" || error["code"] == "unknown-ref",
                    "{error}"
                );
            }
        };
        let file = self.t.repo.join(EDITED);
        let mut taken_off_the_disk = Vec::new();
        // Runs a request that may take the edit off the disk, and notes if it did.
        let mut run = |model: &Self, route: &str, request| {
            let edit = fs::read_to_string(&file).ok();
            model.t.post(route, request).unwrap();
            taken_off_the_disk.extend(edit.filter(|_| !file.exists()));
        };
        for step in 0..self.random.usize(1..4) {
            let state = &states[self.random.usize(..states.len())];
            run(self, "bisect/step", json!({"pid": pid, "checkpoint": state}));
            if self.random.bool() {
                fs::write(&file, format!("edit {} {step}", self.trail.len())).unwrap();
            }
            match self.random.u8(..6) {
                0 => {
                    let call = json!({"tool": "Bash", "command": "ckptctl bisect"});
                    self.send_hook("bisector", json!({"type": "before-tool", "call": call}));
                    self.t.post("events", json!({"kind": "auto"})).unwrap();
                }
                1 => drop(self.t.post("events", json!({"kind": "auto"})).unwrap()),
                2 => drop(self.t.post("prune", json!({})).unwrap()),
                3 => {
                    // A daemon that is stopped puts the work tree back by itself.
                    let edit = fs::read_to_string(&file).ok();
                    self.restart_daemon();
                    run(self, "bisect/end", json!({"pid": pid}));
                    self.assert_held(edit.filter(|_| !file.exists()).as_slice());
                    break;
                }
                _ => {}
            }
        }
        run(self, "bisect/end", json!({"pid": pid}));
        self.send_hook("bisector", json!({"type": "session-end"}));
        self.assert_held(&taken_off_the_disk);
        // The file stays on disk if the ignore rules of the checked-out state ignored it.
        let _ = fs::remove_file(&file);
        let mut after = self.files();
        after.retain(|path, _| before.contains_key(path) || !path.ends_with(EDITED));
        let mut before = before;
        before.retain(|path, _| !path.ends_with(EDITED));
        assert_eq!(after, before, "the work tree after a bisect");
    }

    fn assert_held(&self, edits: &[String]) {
        for edit in edits {
            let holds =
                |id: &String| self.t.attempt(&format!("ckptctl cat {id} {EDITED}")).1 == *edit;
            assert!(
                strings(&self.checkpoints().into(), "id").iter().any(holds),
                "`{edit}` is lost"
            );
        }
    }
}
