//! Purges, and secrets that must stay gone through everything that follows.

use std::fs;

use serde_json::json;

use super::{Model, SECRET_FILE};

#[derive(Default)]
pub struct Secrets {
    /// It is in a file and in a prompt, and has yet to be purged.
    leaked: Option<String>,
    purged: Vec<String>,
}

impl Secrets {
    pub fn purged(&self) -> &[String] {
        &self.purged
    }
}

impl Model {
    pub fn purge_a_path(&mut self) {
        let path = self.path();
        match self.t.post("purge", json!({"file": {"path": path}})) {
            Ok(reply) => {
                self.commits.note_purge(&reply);
                for (_, state) in &mut self.saved {
                    state.retain(|held, _| !held.starts_with(&path));
                }
            }
            // The model's symlinks lead out of the repo.
            Err(error) if error["code"] == "outside-repo" => {}
            Err(error) => assert_eq!(error["code"], "no-such-path", "{error}"),
        }
    }

    pub fn leak_or_purge_a_secret(&mut self) {
        self.assert_secrets_stay_gone();
        let file = self.t.repo.join(SECRET_FILE);
        let Some(secret) = self.secrets.leaked.take() else {
            let secret = format!("leak{}kael", self.trail.len());
            fs::write(&file, &secret).unwrap();
            self.save();
            self.send_hook("leaker", json!({"type": "prompt", "text": format!("Use {secret}")}));
            assert!(self.t.store_has(&secret));
            self.secrets.leaked = Some(secret);
            return;
        };
        let _ = fs::remove_file(file);
        // Its checkpoints may all have been deleted, and then a prune frees it in the usual way.
        let purged = self.t.post("purge", json!({"file": {"path": SECRET_FILE}}));
        self.t.sh(&format!("ckptctl purge --text {secret} --yes"));
        match purged {
            Ok(_) => self.secrets.purged.push(secret),
            Err(error) => assert_eq!(error["code"], "no-such-path", "{error}"),
        }
        self.assert_secrets_stay_gone();
    }

    pub fn assert_secrets_stay_gone(&self) {
        let Some(last) = self.secrets.purged.last() else { return };
        let patterns = self.secrets.purged.join(" -e ");
        assert!(!self.t.store_has(&format!("-e {patterns}")), "one up to {last} is in the store");
        let on_disk = fs::read_to_string(self.t.repo.join(SECRET_FILE)).unwrap_or_default();
        assert!(!self.secrets.purged.contains(&on_disk), "{on_disk} is back on disk");
    }
}
