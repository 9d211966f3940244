//! Finds git's configuration, and reads the files in it that decide what is captured.

use std::fs::File;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ckpt_api::config::read_small_file;

use super::dirs::GitDirs;
use crate::error::{IoContext, Result};
use crate::model::RepoRules;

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

/// The configuration that decides what is captured.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    pub excludes_file: Option<PathBuf>,
    pub ignore_case: bool,
    pub precompose_unicode: bool,
    pub sparse: bool,
    pub origin: Option<String>,
    pub email: Option<String>,
}

/// The text of each file, as of the last time that it could be read.
#[derive(Clone, Default)]
pub struct RuleFiles {
    user_excludes: Vec<u8>,
    repo_excludes: Vec<u8>,
    sparse: Vec<u8>,
    git_file: Option<Vec<u8>>,
}

impl RuleFiles {
    /// A file that cannot be read keeps its text, and is reported.
    pub fn update(&mut self, git: &GitDirs, settings: &Settings) -> Result<()> {
        // Where `.git` is a directory, it does not read as a file.
        self.git_file = read_small_file(&git.worktree.join(".git")).ok();
        let mut files = vec![
            (&mut self.user_excludes, excludes_file(git, settings)),
            (&mut self.repo_excludes, git.common.join("info/exclude")),
        ];
        if settings.sparse {
            files.push((&mut self.sparse, git.own.join("info/sparse-checkout")));
        }
        let mut outcome = Ok(());
        for (text, path) in files {
            match read_patterns(git, &path) {
                Ok(current) => *text = current,
                Err(error) => {
                    outcome = Err(error.context("git's last known ignore rules are used"))
                }
            }
        }
        outcome
    }

    pub fn to_rules(&self, settings: &Settings) -> RepoRules {
        RepoRules {
            excludes: [&self.user_excludes[..], &self.repo_excludes].join(&b'\n').into(),
            ignore_case: settings.ignore_case,
            sparse: settings.sparse.then(|| self.sparse.clone().into()),
            git_file: self.git_file.clone().map(Into::into),
            ..RepoRules::default()
        }
    }
}

/// The files that git reads its configuration from, without includes. The last one wins.
pub fn config_files(git: &GitDirs) -> Vec<PathBuf> {
    let own = [git.common.join("config"), git.own.join("config.worktree")];
    USER_CONFIG_FILES.iter().cloned().chain(own).collect()
}

pub fn excludes_file(git: &GitDirs, settings: &Settings) -> PathBuf {
    match &settings.excludes_file {
        Some(file) => git.worktree.join(file),
        None => USER_DIR.join("ignore"),
    }
}

fn read_patterns(git: &GitDirs, path: &Path) -> Result<Vec<u8>> {
    // An empty `core.excludesFile` and `/dev/null` are the usual ways to have none.
    let is_device = path.metadata().is_ok_and(|found| found.file_type().is_char_device());
    if is_device || path == git.worktree {
        return Ok(Vec::new());
    }
    let bytes = read_small_file(path).cannot("read", path)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

/// Git and libgit2 silently skip an unreadable configuration file, which loses its rules.
pub fn require_readable_config(git: &GitDirs) -> Result<()> {
    for file in config_files(git).iter().filter(|file| file.is_file()) {
        File::open(file)
            .cannot("read", file)
            .map_err(|error| error.context("git's last known settings are used"))?;
    }
    Ok(())
}
