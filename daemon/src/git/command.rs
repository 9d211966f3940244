//! Runs git, kept from running anything in turn.

use std::ffi::{OsStr, OsString};
use std::io::{BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{ChildStdout, Command, Stdio};

use bstr::ByteSlice;
use ckpt_api::Result;

use super::{GitDirs, failure};

pub struct Plumbing<'a> {
    pub git: &'a GitDirs,
    overrides: Vec<(OsString, &'static str)>,
}

impl<'a> Plumbing<'a> {
    pub fn new(git: &'a GitDirs) -> Self {
        let overrides = [
            ("core.fsmonitor", ""),
            ("core.hooksPath", "/dev/null"),
            ("log.showSignature", "false"),
        ];
        Self { git, overrides: overrides.map(|(key, value)| (key.into(), value)).into() }
    }

    /// Writing the index, or comparing it with the files, can run a clean filter, so each configured one is blanked.
    pub fn without_filters(git: &'a GitDirs) -> Result<Self> {
        let mut plumbing = Self::new(git);
        let keys = plumbing.try_run(&[
            "config",
            "-z",
            "--name-only",
            "--get-regexp",
            r"^(filter\.|hook\..*\.event$)",
        ])?;
        let keys = keys.unwrap_or_default();
        plumbing
            .overrides
            .extend(records(&keys).map(|key| (OsStr::from_bytes(key).to_owned(), "")));
        Ok(plumbing)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"GIT_"))
        {
            command.env_remove(name);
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
        read: impl FnOnce(&mut BufReader<ChildStdout>) -> Result<T>,
    ) -> Result<Result<T, String>> {
        let spawned = self
            .command(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.map_err(|cause| failure(format!("cannot run it: {cause}")))?;
        let (stdin, stdout) = (child.stdin.take(), child.stdout.take());
        let (value, ended) = std::thread::scope(|threads| {
            threads.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            let ended = threads.spawn(|| child.wait_with_output());
            (stdout.map(|stdout| read(&mut BufReader::new(stdout))), ended.join())
        });
        let ended = ended.map_err(|_| failure("lost track of it"))?.map_err(failure)?;
        let value = value.ok_or_else(|| failure("it has no output"))??;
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

fn read_all(output: &mut BufReader<ChildStdout>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    output.read_to_end(&mut bytes).map_err(failure)?;
    Ok(bytes)
}

pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|record| !record.is_empty())
}
