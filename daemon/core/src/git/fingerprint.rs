//! Tells in microseconds whether git's state may have changed.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use ckpt_api::config::read_small_file;

use super::config::{Settings, config_files, excludes_file};
use super::dirs::GitDirs;
use super::operation;

pub type Fingerprint = blake3::Hash;

/// Hashes the content of small files, since two writes can share a timestamp. Git replaces the
/// others by renaming, so their metadata is enough.
pub fn fingerprint(git: &GitDirs, settings: &Settings) -> Fingerprint {
    let mut hasher = FileHasher::default();
    let head = hasher.content(&git.own.join("HEAD"));
    if let Some(branch) = str::from_utf8(&head).ok().and_then(|head| head.strip_prefix("ref: ")) {
        hasher.content(&git.common.join(branch.trim_end()));
    }
    for name in operation::names_in_progress(git) {
        hasher.add(name.as_bytes());
        if operation::is_patch(&name) {
            hasher.metadata(&git.own.join(name));
        } else {
            hasher.content(&git.own.join(name));
        }
    }
    hasher.content(&git.own.join("reftable/tables.list"));
    hasher.content(&git.common.join("reftable/tables.list"));
    hasher.content(&git.common.join("info/exclude"));
    hasher.content(&git.own.join("info/sparse-checkout"));
    hasher.content(&excludes_file(git, settings));
    hasher.metadata(&git.common.join("packed-refs"));
    for file in config_files(git) {
        hasher.metadata(&file);
    }
    hasher.index(&git.own.join("index"));
    hasher.finish()
}

#[derive(Default)]
pub struct FileHasher(blake3::Hasher);

impl FileHasher {
    pub fn finish(&self) -> Fingerprint {
        self.0.finalize()
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0.update(&bytes.len().to_le_bytes()).update(bytes);
    }

    pub fn content(&mut self, path: &Path) -> Vec<u8> {
        let bytes = read_small_file(path).unwrap_or_else(|error| error.to_string().into_bytes());
        self.add(&bytes);
        bytes
    }

    pub fn metadata(&mut self, path: &Path) {
        let facts =
            path.metadata().map(|m| [m.ino(), m.size(), m.ctime() as u64, m.ctime_nsec() as u64]);
        self.add(facts.unwrap_or_default().map(u64::to_le_bytes).as_flattened());
    }

    /// Git often rewrites an unchanged index, so this hashes its trailing checksum, unless
    /// `index.skipHash` has left that zero.
    fn index(&mut self, path: &Path) {
        let mut checksum = [0; 20];
        let size = path.metadata().ok().filter(|found| found.is_file()).map(|found| found.size());
        if let Some(offset) = size.and_then(|size| size.checked_sub(20)) {
            let _ = File::open(path).and_then(|file| file.read_exact_at(&mut checksum, offset));
        }
        if checksum == [0; 20] { self.metadata(path) } else { self.add(&checksum) }
    }
}
