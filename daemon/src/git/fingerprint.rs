//! Tells in microseconds whether git's state may have changed.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ckpt_api::config::read_file;

use super::{GitDirs, MERGE_EXTRAS, MERGE_HEADS, Settings};

pub type Fingerprint = blake3::Hash;

static HOME: LazyLock<PathBuf> = LazyLock::new(|| ckpt_api::home_dir().unwrap_or_default());

/// Where git keeps the user's `config` and `ignore`.
static USER_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let chosen = std::env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty());
    chosen.map_or_else(|| HOME.join(".config"), PathBuf::from).join("git")
});

/// Small files count by content, since two writes can share a timestamp. The
/// others are replaced by rename, and count by their metadata.
pub fn fingerprint(git: &GitDirs, settings: &Settings) -> Fingerprint {
    let mut print = Print(blake3::Hasher::new());
    let head = print.content(&git.own.join("HEAD"));
    if let Some(branch) = str::from_utf8(&head).ok().and_then(|head| head.strip_prefix("ref: ")) {
        print.content(&git.common.join(branch.trim_end()));
    }
    if MERGE_HEADS
        .map(|name| print.content(&git.own.join(name)))
        .iter()
        .any(|head| !head.is_empty())
    {
        for name in MERGE_EXTRAS {
            print.content(&git.own.join(name));
        }
    }
    print.content(&git.own.join("reftable/tables.list"));
    print.content(&git.common.join("reftable/tables.list"));
    print.content(&git.common.join("info/exclude"));
    print.content(&git.own.join("info/sparse-checkout"));
    print.content(&excludes_file(git, settings));
    print.metadata(&git.common.join("packed-refs"));
    print.metadata(&git.common.join("config"));
    print.metadata(&git.own.join("config.worktree"));
    print.metadata(&HOME.join(".gitconfig"));
    print.metadata(&USER_DIR.join("config"));
    print.index(&git.own.join("index"));
    print.0.finalize()
}

pub(super) fn excludes_file(git: &GitDirs, settings: &Settings) -> PathBuf {
    settings
        .excludes_file
        .as_ref()
        .map_or_else(|| USER_DIR.join("ignore"), |file| git.worktree.join(file))
}

struct Print(blake3::Hasher);

impl Print {
    fn add(&mut self, bytes: &[u8]) {
        self.0.update(&bytes.len().to_le_bytes()).update(bytes);
    }

    fn content(&mut self, path: &Path) -> Vec<u8> {
        let bytes = read_file(path).unwrap_or_default();
        self.add(&bytes);
        bytes
    }

    fn metadata(&mut self, path: &Path) {
        let facts =
            path.metadata().map(|m| [m.ino(), m.size(), m.ctime() as u64, m.ctime_nsec() as u64]);
        self.add(facts.unwrap_or_default().map(u64::to_le_bytes).as_flattened());
    }

    /// Git rewrites an unchanged index all the time. Its trailing checksum sees
    /// through that, unless `index.skipHash` has left it zero.
    fn index(&mut self, path: &Path) {
        let mut checksum = [0; 20];
        let size = path.metadata().ok().filter(|found| found.is_file()).map(|found| found.size());
        if let Some(offset) = size.and_then(|size| size.checked_sub(20)) {
            let _ = File::open(path).and_then(|file| file.read_exact_at(&mut checksum, offset));
        }
        if checksum == [0; 20] { self.metadata(path) } else { self.add(&checksum) }
    }
}
