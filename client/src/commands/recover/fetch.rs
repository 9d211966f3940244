//! Fetches what a recovery needs, through the user's own git and credentials.
//!
//! It goes into a temporary repo, so a fetch that fails leaves nothing in the project.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ckpt_api::text::{escape, one_line};
use ckpt_api::{Code, Error, Fetch, Fetched, IoContext, Remote, Result, without_dots};

use crate::context::Context;
use crate::ui;

/// The temporary repos. They are deleted when this is dropped.
#[derive(Default)]
pub struct Downloads {
    dirs: Vec<tempfile::TempDir>,
    pub fetched: Vec<Fetched>,
    /// What went wrong with each remote that did not answer.
    pub failures: Vec<String>,
}

impl Downloads {
    /// Adds the failed fetches to the daemon's error about missing commits.
    pub fn explain(&self, mut error: Error) -> Error {
        if error.code == Code::Missing && !self.failures.is_empty() {
            error.message = format!("{}; {}", error.message, self.failures.join("; "));
            error.hint =
                format!("Run `ckptctl recover` again when the remote answers. {}", error.hint);
        }
        error
    }
}

pub fn download(context: &Context, fetches: &[Fetch]) -> Result<Downloads> {
    let mut downloads = Downloads::default();
    for fetch in fetches.iter().filter(|fetch| !fetch.remotes.is_empty()) {
        // Beside the store, since the system's temporary directory may be too small. The daemon
        // empties this one when it starts.
        let parent = context.dirs.store().with_extension("tmp");
        std::fs::create_dir_all(&parent).cannot("create", &parent)?;
        let dir = tempfile::tempdir_in(&parent).cannot("create a directory in", &parent)?;
        let git = TemporaryRepo(dir.path());
        git.run(
            &["init", "--quiet", "--bare", "--template=", "--object-format", &fetch.object_format],
            false,
        )
        .map_err(|cause| {
            Error::new(
                Code::Git,
                format!("git init failed: {cause}"),
                "Check that git is installed.",
            )
        })?;
        let top = fetch.root.to_path()?.join(fetch.repo.to_path()?);
        for (n, remote) in fetch.remotes.iter().enumerate() {
            if git.has_all(&fetch.commits) {
                break;
            }
            if !context.json {
                ui::Out::stderr().line(format!("Fetching from {}", escape(&remote.url)));
            }
            if let Err(cause) = git.fetch(&format!("remote{n}"), &location(remote, &top), fetch) {
                downloads.failures.push(format!("the fetch from {} failed: {cause}", remote.url));
            }
        }
        downloads
            .fetched
            .push(Fetched::new(fetch.repo.clone(), (&dir.path().join("objects")).into()));
        downloads.dirs.push(dir);
    }
    Ok(downloads)
}

/// A remote's URL, with a relative path made absolute. `top` may not exist.
fn location(remote: &Remote, top: &Path) -> PathBuf {
    let is_path = !remote
        .url
        .split('/')
        .next()
        .is_some_and(|start| start.contains(':') || start.starts_with('~'));
    if is_path { without_dots(&top.join(&remote.url)) } else { remote.url.clone().into() }
}

struct TemporaryRepo<'a>(&'a Path);

impl TemporaryRepo<'_> {
    fn fetch(&self, name: &str, url: &Path, fetch: &Fetch) -> Result<(), String> {
        self.run(&["remote", "add", "--", name, &url.to_string_lossy()], false)?;
        let filter = fetch.filter.as_ref().map(|filter| format!("--filter={filter}"));
        let mut command =
            vec!["fetch", "--no-recurse-submodules", "--no-auto-gc", "--update-shallow"];
        command.extend(filter.as_deref());
        command.push(name);
        self.run(&command, true)?;
        // Many servers still give out a commit by its id after a force-push has left it behind.
        for commit in
            fetch.commits.iter().filter(|commit| !self.has_all(std::slice::from_ref(commit)))
        {
            if self.run(&[&command[..], &[commit]].concat(), false).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn has_all(&self, commits: &[String]) -> bool {
        !commits.is_empty()
            && commits.iter().all(|commit| self.run(&["cat-file", "-e", commit], false).is_ok())
    }

    /// With `shows_progress`, git writes to the terminal if there is one. The error is git's message.
    fn run(&self, args: &[&str], shows_progress: bool) -> Result<(), String> {
        use std::io::IsTerminal;

        let mut command = Command::new("git");
        for name in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            command.env_remove(name);
        }
        command.current_dir(self.0).env("GIT_DIR", self.0).env("GIT_NO_LAZY_FETCH", "1").args(args);
        let stderr = if shows_progress && std::io::stderr().is_terminal() {
            Stdio::inherit()
        } else {
            Stdio::piped()
        };
        let output =
            command.stderr(stderr).output().map_err(|cause| format!("cannot run git: {cause}"))?;
        match String::from_utf8_lossy(&output.stderr).lines().next() {
            _ if output.status.success() => Ok(()),
            Some(line) => Err(one_line(line)),
            None => Err(format!("git ended with {}", output.status)),
        }
    }
}
