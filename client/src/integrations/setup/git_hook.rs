//! Git's pre-push hook.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ckpt_api::{Code, Error, Result};

use super::edit::{Action, FileEdit, MARK, not_ours};
use super::installation::Installation;

const SHEBANG: &str = "#!/bin/sh\n";
/// Runs the user's own hook, where that is not a shell script to which our line can be added. It is
/// run through a symlink named `pre-push`, because some hooks choose what to do by their name.
const RUN_ORIGINAL_HOOK: &str = concat!(
    r#"[ -x "$0.before-ckpt" ] || exit 0; d=$(mktemp -d) || exit; trap 'rm -r "$d"' EXIT; "#,
    r#"ln -s "$(cd "$(dirname "$0")" && pwd)/pre-push.before-ckpt" "$d/pre-push" && "$d/pre-push" "$@""#,
    "\n"
);

pub fn work_tree_root(dir: &Path) -> Result<PathBuf> {
    rev_parse(dir, &["--show-toplevel"])
}

/// The root of the git work tree that contains `dir`, or else `dir` itself.
pub fn project_around(dir: &Path) -> PathBuf {
    work_tree_root(dir).unwrap_or_else(|_| dir.into())
}

/// For a linked worktree, the main work tree. For any other directory, `root` itself.
pub fn main_checkout(root: &Path) -> PathBuf {
    if root.join(".git").is_file()
        && let Ok(common_dir) = rev_parse(root, &["--git-common-dir"])
        && let common_dir = ckpt_api::real_path(&common_dir)
        && common_dir.ends_with(".git")
    {
        return common_dir.parent().unwrap_or(root).into();
    }
    root.into()
}

/// Returns the path that `git rev-parse` prints for these arguments.
fn rev_parse(dir: &Path, arguments: &[&str]) -> Result<PathBuf> {
    let mut git = Command::new("git");
    git.arg("rev-parse").args(arguments).current_dir(dir).stdin(Stdio::null());
    match git.output() {
        Ok(output) if output.status.success() => {
            Ok(dir.join(OsStr::from_bytes(output.stdout.strip_suffix(b"\n").unwrap_or_default())))
        }
        _ => Err(Error::new(
            Code::Git,
            format!("git finds no work tree at {}", dir.display()),
            "Run this inside the repo whose pushes should make checkpoints.",
        )),
    }
}

pub fn edits(installation: &Installation, dir: &Path, install: bool) -> Result<Vec<FileEdit>> {
    // `--git-path` respects core.hooksPath.
    let hook = rev_parse(&work_tree_root(dir)?, &["--git-path", "hooks"])?.join("pre-push");
    let backup = hook.with_added_extension("before-ckpt");
    let line = format!("{} # {MARK}\n", installation.hook_command("git"));
    let script = |after: String| FileEdit {
        path: hook.clone(),
        action: Action::Rewrite {
            before: None,
            after: Some(after),
            encoding: Default::default(),
            mode_if_new: 0o755,
        },
    };
    let has_backup = backup.symlink_metadata().is_ok();
    let mut edits = Vec::new();
    if is_shell_script(&hook) {
        let edit = FileEdit::plan(hook.clone(), |old| {
            Ok(with_line(old.unwrap_or_default(), install.then_some(&line)))
        })?;
        let removes_hook = matches!(edit.action, Action::Rewrite { after: None, .. });
        edits.push(edit);
        if removes_hook && has_backup {
            edits.push(FileEdit { path: backup, action: Action::MoveTo(hook.clone()) });
        }
    } else if install && hook.symlink_metadata().is_ok() {
        if has_backup {
            return Err(not_ours(&backup));
        }
        edits.push(FileEdit { path: hook.clone(), action: Action::MoveTo(backup) });
        edits.push(script(format!("{SHEBANG}{line}{RUN_ORIGINAL_HOOK}")));
    } else if install {
        edits.push(script(format!("{SHEBANG}{line}")));
    }
    Ok(edits.into_iter().filter(FileEdit::changes_something).collect())
}

/// Whether our line can be added to the hook. It must be an executable shell script, and not a
/// symlink, which may point to a tracked file.
fn is_shell_script(hook: &Path) -> bool {
    let is_executable = hook
        .symlink_metadata()
        .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o100 != 0);
    let text =
        is_executable.then(|| std::fs::read_to_string(hook).ok()).flatten().unwrap_or_default();
    let interpreter =
        text.split_once('\n').and_then(|(first, _)| first.strip_prefix("#!")).unwrap_or_default();
    interpreter.split([' ', '/']).any(|word| matches!(word, "sh" | "bash" | "dash" | "zsh"))
}

/// Adds our line to a script, or removes it. It goes first, since the user's lines may `exec` or
/// `exit`. Returns `None` if removing it leaves only what ckpt wrote.
fn with_line(script: &str, ours: Option<&String>) -> Option<String> {
    let mut lines: Vec<&str> =
        script.split_inclusive('\n').filter(|line| !line.contains(MARK)).collect();
    lines.splice(1..1, ours.map(String::as_str));
    let is_only_ours =
        script.contains(MARK) && (lines == [SHEBANG] || lines == [SHEBANG, RUN_ORIGINAL_HOOK]);
    (!is_only_ours).then(|| lines.concat())
}
