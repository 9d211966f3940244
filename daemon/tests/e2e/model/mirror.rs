//! Pushes to a mirror, and a second machine that pulls from it.

use serde_json::json;

use super::{Model, comparable};
use crate::sandbox::Sandbox;

#[derive(Default)]
pub struct Mirror {
    other_machine: Option<Sandbox>,
    copies: usize,
}

impl Model {
    /// Every checkpoint that the other machine gets must be exact, and hold nothing that was purged.
    pub fn push_and_pull_elsewhere(&mut self) {
        let other = self.mirror.other_machine.take().unwrap_or_else(|| {
            self.t.join(&self.t.mirror_url());
            self.t.another_machine("other")
        });
        if self.random.bool() {
            self.kill_a_push();
        }
        self.save();
        self.t.sh("ckptctl mirror push; ckptctl mirror check");
        for secret in self.secrets.purged() {
            assert!(!self.t.mirror_has(secret), "{secret} is in the mirror");
        }

        self.mirror.copies += 1;
        let copy = format!("copy{}", self.mirror.copies);
        other.sh(&format!("mkdir {copy}; cd {copy}; git init -q; ckptctl mirror pull repo"));
        let pulled = other.json(&format!("-C {copy} list --all"))["checkpoints"].take();
        let (id, state) = self.saved.last().unwrap();
        let created_at = self.t.json(&format!("show {id}"))["created_at"].take();
        let same = pulled.as_array().unwrap().iter().find(|it| it["created_at"] == created_at);
        assert_eq!(&comparable(other.files_of(same.unwrap()["id"].as_str().unwrap())), state);
        other.sh(&format!("ckptctl check --deep; ckptctl unwatch --forget --yes {copy}"));
        self.mirror.other_machine = Some(other);
    }

    /// The kill comes after a prune that runs beside the push.
    fn kill_a_push(&mut self) {
        self.assert_pruned_by_the_rules();
        let mut command = self.t.command("ckptctl");
        let mut push =
            command.args(["mirror", "push"]).stdout(std::process::Stdio::null()).spawn().unwrap();
        self.t.post("prune", json!({})).unwrap();
        push.kill().and_then(|()| push.wait()).unwrap();
    }
}
