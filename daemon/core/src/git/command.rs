//! Runs git with a time limit, and with hooks, filters and network access turned off.

mod child;

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use bstr::ByteSlice;
use child::Child;

use super::dirs::GitDirs;
use super::time_budget::TimeBudget;
use crate::error::{Error, Result};

/// The variables that choose the user's configuration files. All others named `GIT_*` are dropped.
const CONFIG_VARIABLES: [&str; 3] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

#[derive(Clone)]
pub struct Plumbing<'a> {
    pub dirs: &'a GitDirs,
    pub budget: &'a TimeBudget,
    overrides: Vec<(OsString, &'static str)>,
    env: Vec<(&'static str, OsString)>,
}

impl<'a> Plumbing<'a> {
    pub fn new(dirs: &'a GitDirs, budget: &'a TimeBudget) -> Self {
        let overrides = [
            ("core.fsmonitor", ""),
            ("core.hooksPath", "/dev/null"),
            ("log.showSignature", "false"),
            ("core.fsync", "all"),
            ("core.fsyncMethod", "fsync"),
        ];
        let overrides = overrides.map(|(key, value)| (key.into(), value)).into();
        Self { dirs, budget, overrides, env: Vec::new() }
    }

    /// Blanks every configured filter and hook. Writing the index, or comparing it with the files,
    /// could otherwise run one.
    pub fn without_filters(&self) -> Result<Self> {
        let pattern = r"^(filter\.|hook\..*\.event$)";
        let keys = self.try_run(&["config", "-z", "--name-only", "--get-regexp", pattern])?;
        let mut plumbing = self.clone();
        for key in records(&keys.unwrap_or_default()) {
            plumbing.overrides.push((OsStr::from_bytes(key).to_owned(), ""));
        }
        Ok(plumbing)
    }

    /// Makes git use another file as its index.
    pub fn with_index(&self, file: &Path) -> Self {
        self.clone().with_env("GIT_INDEX_FILE", file)
    }

    pub fn with_env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name, value.as_ref().into()));
        self
    }

    pub fn with_config(mut self, key: &str, value: &'static str) -> Self {
        self.overrides.push((key.into(), value));
        self
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            let is_kept = CONFIG_VARIABLES.iter().any(|kept| name == *kept);
            if name.as_bytes().starts_with(b"GIT_") && !is_kept {
                command.env_remove(name);
            }
        }
        command.envs(self.env.iter().cloned());
        // Through the environment, since `-c` cannot take a key with `=` in it.
        command.env("GIT_CONFIG_COUNT", self.overrides.len().to_string());
        for (n, (key, value)) in self.overrides.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{n}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{n}"), value);
        }
        command
            .current_dir(&self.dirs.worktree)
            .env("GIT_DIR", &self.dirs.own)
            .env("GIT_WORK_TREE", &self.dirs.worktree)
            .envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_LITERAL_PATHSPECS", "1"), ("LC_ALL", "C")])
            .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")])
            .args(args);
        command
    }

    /// Runs git, and passes its output to `read` as it arrives. The inner error is for exit status
    /// 1, with which git answers "no" or "not found".
    pub fn run_streaming<T>(
        &self,
        args: &[&str],
        input: &[u8],
        read: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<Result<T, String>> {
        let mut child = Child::start(self.command(args), input, self.budget)?;
        let value = read(&mut BufReader::new(&mut child));
        self.budget.check()?;
        let value = value?;
        let ended = child.finish()?;
        let stderr = ended.stderr.to_str_lossy();
        let message = format!("{}: {}", args[0], stderr.lines().next().unwrap_or("failed"));
        match ended.status.code() {
            Some(0) => Ok(Ok(value)),
            Some(1) => Ok(Err(message)),
            _ => Err(Error::git(message)),
        }
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.run_streaming(args, input, read_all)?.map_err(Error::git)
    }

    pub fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.run_with_input(args, b"")
    }

    /// None if git exits with status 1.
    pub fn try_run(&self, args: &[&str]) -> Result<Option<Vec<u8>>> {
        Ok(self.run_streaming(args, b"", read_all)?.ok())
    }
}

fn read_all(output: &mut dyn BufRead) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    output.read_to_end(&mut bytes).map_err(Error::git)?;
    Ok(bytes)
}

/// Splits the output of a command that was given `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|record| !record.is_empty())
}
