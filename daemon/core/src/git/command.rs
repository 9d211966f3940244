//! Runs git, kept from running anything in turn, and from taking longer than it is allowed.

mod child;

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use bstr::ByteSlice;
use child::Child;

use super::{Allowance, GitDirs, failure};
use crate::error::Result;

/// The variables that choose the user's configuration files. All others named `GIT_*` are dropped.
const CONFIG_VARIABLES: [&str; 3] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

#[derive(Clone)]
pub struct Plumbing<'a> {
    pub git: &'a GitDirs,
    pub allowance: &'a Allowance,
    overrides: Vec<(OsString, &'static str)>,
    index_file: Option<&'a Path>,
}

impl<'a> Plumbing<'a> {
    pub fn new(git: &'a GitDirs, allowance: &'a Allowance) -> Self {
        let overrides = [
            ("core.fsmonitor", ""),
            ("core.hooksPath", "/dev/null"),
            ("log.showSignature", "false"),
            ("core.fsync", "all"),
            ("core.fsyncMethod", "fsync"),
        ];
        let overrides = overrides.map(|(key, value)| (key.into(), value)).into();
        Self { git, allowance, overrides, index_file: None }
    }

    /// Writing the index, or comparing it with the files, can run a clean filter, so each configured one is blanked.
    pub fn without_filters(&self) -> Result<Self> {
        let keys = self.try_run(&[
            "config",
            "-z",
            "--name-only",
            "--get-regexp",
            r"^(filter\.|hook\..*\.event$)",
        ])?;
        let keys = keys.unwrap_or_default();
        let mut plumbing = self.clone();
        plumbing
            .overrides
            .extend(records(&keys).map(|key| (OsStr::from_bytes(key).to_owned(), "")));
        Ok(plumbing)
    }

    /// Has git use another file for its index.
    pub fn with_index(&self, file: &'a Path) -> Self {
        Self { index_file: Some(file), ..self.clone() }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            let is_kept = CONFIG_VARIABLES.iter().any(|kept| name == *kept);
            if name.as_bytes().starts_with(b"GIT_") && !is_kept {
                command.env_remove(name);
            }
        }
        if let Some(file) = self.index_file {
            command.env("GIT_INDEX_FILE", file);
        }
        // Through the environment, since `-c` cannot take a key with `=` in it.
        command.env("GIT_CONFIG_COUNT", self.overrides.len().to_string());
        for (n, (key, value)) in self.overrides.iter().enumerate() {
            command
                .env(format!("GIT_CONFIG_KEY_{n}"), key)
                .env(format!("GIT_CONFIG_VALUE_{n}"), value);
        }
        command
            .current_dir(&self.git.worktree)
            .env("GIT_DIR", &self.git.own)
            .env("GIT_WORK_TREE", &self.git.worktree)
            .envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_LITERAL_PATHSPECS", "1"), ("LC_ALL", "C")])
            .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")])
            .args(args);
        command
    }

    /// Runs git to its end. The inner error is for exit status 1, which is git's "no".
    pub fn converse<T>(
        &self,
        args: &[&str],
        input: &[u8],
        read: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<Result<T, String>> {
        let mut child = Child::start(self.command(args), input, self.allowance)?;
        let value = read(&mut BufReader::new(&mut child));
        self.allowance.check()?;
        let value = value?;
        let ended = child.finish()?;
        let complaint = format!(
            "{}: {}",
            args[0],
            ended.stderr.to_str_lossy().lines().next().unwrap_or("failed")
        );
        match ended.status.code() {
            Some(0) => Ok(Ok(value)),
            Some(1) => Ok(Err(complaint)),
            _ => Err(failure(complaint)),
        }
    }

    pub fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.converse(args, input, read_all)?.map_err(failure)
    }

    pub fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.feed(args, b"")
    }

    pub fn try_run(&self, args: &[&str]) -> Result<Option<Vec<u8>>> {
        Ok(self.converse(args, b"", read_all)?.ok())
    }
}

fn read_all(output: &mut dyn BufRead) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    output.read_to_end(&mut bytes).map_err(failure)?;
    Ok(bytes)
}

pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|record| !record.is_empty())
}
