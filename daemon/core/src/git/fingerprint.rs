//! Tells in microseconds whether git's state may have changed.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ckpt_api::config::read_small_file;

use super::{GitDirs, Settings, operation};

pub type Fingerprint = blake3::Hash;

static HOME: LazyLock<PathBuf> = LazyLock::new(|| ckpt_api::home_dir().unwrap_or_default());

/// Where git keeps the user's `config` and `ignore`.
static USER_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let chosen = std::env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty());
    chosen.map_or_else(|| HOME.join(".config"), PathBuf::from).join("git")
});

static USER_CONFIG_FILES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let mut files = Vec::new();
    let no_system = std::env::var_os("GIT_CONFIG_NOSYSTEM").unwrap_or_default();
    if !git2::Config::parse_bool(no_system).unwrap_or(false) {
        let chosen = std::env::var_os("GIT_CONFIG_SYSTEM");
        files.push(chosen.unwrap_or("/etc/gitconfig".into()).into());
    }
    match std::env::var_os("GIT_CONFIG_GLOBAL") {
        Some(file) => files.push(file.into()),
        None => files.extend([USER_DIR.join("config"), HOME.join(".gitconfig")]),
    }
    files
});

/// Small files count by content, since two writes can share a timestamp. The
/// others are replaced by rename, and count by their metadata.
pub fn fingerprint(git: &GitDirs, settings: &Settings) -> Fingerprint {
    let mut print = Print(blake3::Hasher::new());
    let head = print.content(&git.own.join("HEAD"));
    if let Some(branch) = str::from_utf8(&head).ok().and_then(|head| head.strip_prefix("ref: ")) {
        print.content(&git.common.join(branch.trim_end()));
    }
    for name in operation::names_in_progress(git) {
        print.add(name.as_bytes());
        if operation::is_patch(&name) {
            print.metadata(&git.own.join(name));
        } else {
            print.content(&git.own.join(name));
        }
    }
    print.content(&git.own.join("reftable/tables.list"));
    print.content(&git.common.join("reftable/tables.list"));
    print.content(&git.common.join("info/exclude"));
    print.content(&git.own.join("info/sparse-checkout"));
    print.content(&excludes_file(git, settings));
    print.metadata(&git.common.join("packed-refs"));
    for file in config_files(git) {
        print.metadata(&file);
    }
    print.index(&git.own.join("index"));
    print.0.finalize()
}

/// The files that git reads its configuration from, without includes. The last one wins.
pub(super) fn config_files(git: &GitDirs) -> Vec<PathBuf> {
    let own = [git.common.join("config"), git.own.join("config.worktree")];
    USER_CONFIG_FILES.iter().cloned().chain(own).collect()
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
        let bytes = read_small_file(path).unwrap_or_else(|error| error.to_string().into_bytes());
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
