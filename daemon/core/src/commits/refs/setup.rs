//! Reads the parts of a git directory that a rebuild needs beside its refs.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use ckpt_api::config::read_small_file;

use crate::error::{IoContext, Result};
use crate::git::{GitDirs, TimeBudget, config_entries, read_with_timeout};
use crate::model::{GitSetup, is_git_id};

/// The only settings that are saved, as `SECTION` and `KEY` of `SECTION.NAME.KEY`. Many others can
/// name a program for git to run.
const SAVED_KEYS: [(&str, &[&str]); 3] = [
    ("remote", &["url", "pushurl", "fetch", "push", "tagopt", "promisor", "partialclonefilter"]),
    ("branch", &["remote", "merge", "pushremote", "rebase"]),
    ("submodule", &["url", "active"]),
];
const SPARSE_KEYS: [&str; 2] = ["core.sparsecheckout", "core.sparsecheckoutcone"];

/// The files that [`read`] depends on.
pub fn files(git: &GitDirs) -> [PathBuf; 5] {
    [
        git.common.join("config"),
        git.own.join("config.worktree"),
        git.common.join("info/exclude"),
        git.own.join("info/sparse-checkout"),
        git.common.join("shallow"),
    ]
}

pub fn read(git: &GitDirs) -> Result<GitSetup> {
    let [config, worktree_config, exclude, sparse, shallow] = files(git);
    let mut entries = read_with_timeout(git, &TimeBudget::for_reading(git), move || {
        Ok([config_entries(&config)?, config_entries(&worktree_config)?].concat())
    })?;
    let sha256 = entries.contains(&("extensions.objectformat".into(), "sha256".into()));
    entries.retain(|(key, _)| is_saved(key));
    let text = |file: &Path| read_small_file(file).unwrap_or_default();
    let shallow = read_small_file(&shallow).cannot("read", &shallow)?;
    Ok(GitSetup {
        sha256,
        reftable: git.uses_reftable(),
        config: entries
            .into_iter()
            .map(|(key, value)| (key, without_credentials(&value)))
            .collect(),
        // The scan reports these files if they cannot be read.
        exclude: text(&exclude).into(),
        sparse: text(&sparse).into(),
        shallow: shallow
            .to_str_lossy()
            .lines()
            .filter(|id| is_git_id(id))
            .map(String::from)
            .collect(),
        git_file: read_small_file(&git.worktree.join(".git")).ok().map(Into::into),
        is_linked_worktree: git.own != git.common,
    })
}

pub fn is_saved(key: &str) -> bool {
    let Some((section, rest)) = key.split_once('.') else { return false };
    let Some((name, last)) = rest.rsplit_once('.') else { return SPARSE_KEYS.contains(&key) };
    // Git names a remote after its URL, credentials and all, if it was never given a name.
    !name.contains("://")
        && SAVED_KEYS.iter().any(|(known, keys)| *known == section && keys.contains(&last))
}

/// Over HTTP a token often takes the place of the user's name, so only SSH keeps that name.
fn without_credentials(value: &str) -> String {
    let Some((scheme, rest)) = value.split_once("://") else { return value.into() };
    let is_http = scheme.to_ascii_lowercase().contains("http");
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let path = if is_http { path.split('?').next().unwrap_or_default() } else { path };
    match authority.rsplit_once('@') {
        Some((login, host)) if scheme.contains("ssh") => {
            format!("{scheme}://{}@{host}{path}", login.split(':').next().unwrap_or_default())
        }
        Some((_, host)) => format!("{scheme}://{host}{path}"),
        None => format!("{scheme}://{authority}{path}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_their_credentials_and_nothing_else() {
        let cases = [
            ("https://me:p@ss@example.com/a@b.git", "https://example.com/a@b.git"),
            ("HTTPS://token@example.com/a?private_token=1", "HTTPS://example.com/a"),
            ("ssh://git:pass@example.com:22/a", "ssh://git@example.com:22/a"),
            ("git@example.com:a/b.git", "git@example.com:a/b.git"),
            ("file:///srv/what?", "file:///srv/what?"),
            ("../origin", "../origin"),
        ];
        for (url, expected) in cases {
            assert_eq!(without_credentials(url), expected);
        }
    }

    #[test]
    fn no_setting_that_runs_a_program_is_saved() {
        for key in ["remote.origin.url", "branch.v1.2.merge", "core.sparsecheckout"] {
            assert!(is_saved(key), "{key}");
        }
        let unsafe_keys = ["remote.origin.uploadpack", "submodule.x.update", "core.sshcommand"];
        for key in unsafe_keys.into_iter().chain(["remote.https://a:b@c/d.promisor"]) {
            assert!(!is_saved(key), "{key}");
        }
    }
}
