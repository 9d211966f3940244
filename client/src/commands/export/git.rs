//! Runs git to make a commit of a directory, with a temporary index. The repo's filters apply.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ckpt_api::text::one_line;
use ckpt_api::{Code, Error, ExportReply, Result, WirePath};

/// Turns off the features that would tie the temporary index to the real work tree.
const SETTINGS: [&str; 6] = [
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.splitIndex=false",
    "core.fsmonitor=",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
];

pub struct Git {
    dir: PathBuf,
    env: Vec<(&'static str, PathBuf)>,
}

impl Git {
    pub fn at(root: &Path) -> Self {
        Self { dir: root.into(), env: Vec::new() }
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.run_with_input(args, b"")
    }

    fn run_with_input(&self, args: &[&str], input: &[u8]) -> Result<String> {
        let mut command = Command::new("git");
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"] {
            command.env_remove(name);
        }
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        command.current_dir(&self.dir).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.env("GIT_LITERAL_PATHSPECS", "1").envs(self.env.iter().cloned());
        let mut run = || {
            let mut child = command.stderr(Stdio::piped()).spawn()?;
            let stdin = child.stdin.take();
            std::thread::scope(|threads| {
                threads.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
                child.wait_with_output()
            })
        };
        let failure = |cause: &str| {
            let message = format!("git {} failed: {}", args[0], one_line(cause));
            Error::new(Code::Git, message, "Fix what git reports, then export again.")
        };
        let output = run().map_err(|cause| failure(&cause.to_string()))?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into()),
            false => Err(failure(&String::from_utf8_lossy(&output.stderr))),
        }
    }

    /// The tree that `git add -A` would make of `files`, on top of the checkpoint's commit.
    pub fn write_tree(&self, export: &ExportReply, files: &Path, index: &Path) -> Result<String> {
        let git_dir = self.run(&["rev-parse", "--absolute-git-dir"])?;
        let env = vec![
            ("GIT_DIR", git_dir.into()),
            ("GIT_WORK_TREE", files.into()),
            ("GIT_INDEX_FILE", index.into()),
        ];
        let scratch = Self { dir: files.into(), env };
        let with_paths = |args: &[&str], paths: &[WirePath]| {
            let paths: Vec<_> = paths.iter().map(nul_terminated).collect::<Result<_>>()?;
            if paths.is_empty() {
                return Ok(());
            }
            scratch.run_with_input(args, &paths.concat()).map(drop)
        };
        scratch.run(&["read-tree", parent(export).unwrap_or("--empty")])?;
        with_paths(&["update-index", "--skip-worktree", "-z", "--stdin"], &export.not_held)?;
        scratch.run(&["add", "--all"])?;
        let force_add = ["add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"];
        with_paths(&force_add, &export.added)?;
        for nested in &export.nested_repos {
            let Some(commit) = &nested.git.head else { continue };
            let line =
                [format!("160000 {commit}\t").into_bytes(), nul_terminated(&nested.path)?].concat();
            scratch.run_with_input(&["update-index", "-z", "--replace", "--index-info"], &line)?;
        }
        scratch.run(&["write-tree"])
    }

    pub fn commit(&self, export: &ExportReply, tree: &str) -> Result<String> {
        let mut args = vec!["commit-tree", tree];
        args.extend(parent(export).into_iter().flat_map(|parent| ["-p", parent]));
        if self.run(&["config", "--bool", "commit.gpgSign"]).is_ok_and(|wanted| wanted == "true") {
            args.push("-S");
        }
        self.run_with_input(&args, message(export).as_bytes())
    }

    /// Whether a commit is what this export would make, apart from its time.
    pub fn is_export(&self, commit: &str, export: &ExportReply, tree: &str) -> bool {
        let wanted = format!("{tree}\n{}\n{}", parent(export).unwrap_or_default(), message(export));
        self.run(&["log", "-1", "--no-show-signature", "--format=%T%n%P%n%B", commit, "--"])
            .is_ok_and(|found| found == wanted.trim_end())
    }
}

fn nul_terminated(path: &WirePath) -> Result<Vec<u8>> {
    Ok([path.to_path()?.as_os_str().as_bytes(), b"\0"].concat())
}

fn parent(export: &ExportReply) -> Option<&str> {
    export.checkpoint.git.as_ref()?.head.as_deref()
}

fn message(ExportReply { checkpoint, note, .. }: &ExportReply) -> String {
    // A description that came from a prompt or a command is left out: it was not meant to be pushed.
    let is_by_user = checkpoint.prompt.is_none() && checkpoint.command.is_none();
    let description = checkpoint.description.as_ref().filter(|_| is_by_user);
    let mut message = format!("Checkpoint {}\n", one_line(&checkpoint.name));
    if let Some(body) = note.as_ref().or(description) {
        message += &format!("\n{}\n", body.trim_end());
    }
    message.replace('\0', "")
}
