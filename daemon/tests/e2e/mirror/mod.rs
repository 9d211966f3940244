//! The mirror. Each sandbox is one machine. `scripts/integration` also tests a real S3 server.

mod bucket;
mod damage;
mod deletions;
mod fake_s3;
mod format;
mod joining;
mod lost_machine;
mod two_machines;

use std::fs;
use std::path::PathBuf;

use crate::sandbox::{Sandbox, describe};

pub const PASSPHRASE: &str = "correct horse battery";

/// All of git's state that a clone must bring back.
const GIT_FACTS: &str =
    "git fsck --full --no-dangling 2>&1; git for-each-ref; git log --format=%H --all
    git stash list --format='%H %gs'; git ls-files -s; git status --porcelain=v2 --branch";

impl Sandbox {
    /// A machine with a repo, which has created a mirror.
    fn laptop() -> Self {
        let t = Self::watched_with("mirror.machine = 'laptop'");
        t.join(&t.mirror_url());
        t
    }

    /// A machine with nothing but the URL and the passphrase of this one's mirror.
    pub fn another_machine(&self, name: &str) -> Self {
        let t = Self::empty();
        t.configure(&format!("mirror.machine = '{name}'"));
        t.join(&self.mirror_url());
        t
    }

    /// A new machine, whose repo is a clone of this one's from the mirror.
    fn cloned_to(&self, name: &str) -> Self {
        let t = self.another_machine(name);
        t.sh("ckptctl mirror clone repo .");
        t
    }

    #[track_caller]
    pub fn join(&self, url: &str) -> String {
        self.sh(&format!("CKPT_MIRROR_PASSPHRASE='{PASSPHRASE}' ckptctl mirror init {url} 2>&1"))
    }

    fn mirror_dir(&self) -> PathBuf {
        self.top.join("mirror")
    }

    pub fn mirror_url(&self) -> String {
        format!("file://{}", self.mirror_dir().display())
    }

    /// The mirror's files whose paths contain some text, in order of their names.
    fn mirror_files(&self, part: &str) -> Vec<PathBuf> {
        let paths = describe(&self.mirror_dir()).into_keys();
        let named = paths.filter(|path| path.to_string_lossy().contains(part));
        named.map(|path| self.mirror_dir().join(path)).filter(|path| path.is_file()).collect()
    }

    fn mirror_size(&self) -> u64 {
        self.mirror_files("").iter().map(|file| file.metadata().unwrap().len()).sum()
    }

    /// Whether any of the mirror's files has this text, once it is decrypted. In a pack it finds
    /// only text that is too short to have been compressed.
    pub fn mirror_has(&self, text: &str) -> bool {
        let membership = fs::read(self.ckpt_home.join("mirror/mirror.json")).unwrap();
        let membership: serde_json::Value = serde_json::from_slice(&membership).unwrap();
        let key: age::x25519::Identity = membership["key"].as_str().unwrap().parse().unwrap();
        self.mirror_files("machines/").iter().any(|file| {
            let bytes = age::decrypt(&key, &fs::read(file).unwrap()).unwrap();
            let bytes = zstd::decode_all(bytes.as_slice()).unwrap_or(bytes);
            String::from_utf8_lossy(&bytes).contains(text)
        })
    }
}
