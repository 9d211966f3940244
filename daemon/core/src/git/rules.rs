//! Reads the files of a repo that decide what is captured.

use std::fs::File;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use ckpt_api::config::read_small_file;

use super::fingerprint::{config_files, excludes_file};
use super::{GitDirs, Settings};
use crate::error::{IoContext, Result};
use crate::model::RepoRules;

/// Each as it was when it could last be read.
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
                Err(error) => outcome = Err(error.within("git's last known ignore rules are used")),
            }
        }
        outcome
    }

    pub fn to_rules(&self, settings: &Settings) -> RepoRules {
        RepoRules {
            index_digest: None,
            operation: None,
            head: Default::default(),
            excludes: [&self.user_excludes[..], &self.repo_excludes].join(&b'\n').into(),
            ignore_case: settings.ignore_case,
            sparse: settings.sparse.then(|| self.sparse.clone().into()),
            git_file: self.git_file.clone().map(Into::into),
        }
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

/// Git and libgit2 pass over a configuration file that they may not read, and so over its rules.
pub fn require_readable_config(git: &GitDirs) -> Result<()> {
    for file in config_files(git).iter().filter(|file| file.is_file()) {
        File::open(file)
            .cannot("read", file)
            .map_err(|error| error.within("git's last known settings are used"))?;
    }
    Ok(())
}
