//! Git's pre-push hook.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ckpt_api::{Code, Error, Result};

use super::edit::Action;
use super::{FileEdit, MARK, Site, not_ours};

const SHEBANG: &str = "#!/bin/sh\n";
/// Follows our line where the user's own hook is no shell script that could take it. That hook
/// is run through a link with its old name, since some tell by their name what to do.
const HAND_OVER: &str = concat!(
    r#"[ -x "$0.before-ckpt" ] || exit 0; d=$(mktemp -d) || exit; trap 'rm -r "$d"' EXIT; "#,
    r#"ln -s "$(cd "$(dirname "$0")" && pwd)/pre-push.before-ckpt" "$d/pre-push" && "$d/pre-push" "$@""#,
    "\n"
);

pub fn top(dir: &Path) -> Result<PathBuf> {
    ask_git(dir, &["--show-toplevel"])
}

/// The work tree that a linked one was added from; otherwise `root` itself.
pub fn main_checkout(root: &Path) -> PathBuf {
    let shared = ask_git(root, &["--git-common-dir"])
        .ok()
        .filter(|_| root.join(".git").is_file())
        .map(|dir| ckpt_api::real_path(&dir));
    shared
        .filter(|dir| dir.ends_with(".git"))
        .and_then(|dir| Some(dir.parent()?.into()))
        .unwrap_or_else(|| root.into())
}

fn ask_git(dir: &Path, question: &[&str]) -> Result<PathBuf> {
    let answer = Command::new("git")
        .arg("rev-parse")
        .args(question)
        .current_dir(dir)
        .stdin(Stdio::null())
        .output();
    let answer = answer.ok().filter(|answer| answer.status.success());
    answer
        .map(|answer| {
            dir.join(OsStr::from_bytes(answer.stdout.strip_suffix(b"\n").unwrap_or_default()))
        })
        .ok_or_else(|| {
            Error::new(
                Code::Git,
                format!("git finds no work tree at {}", dir.display()),
                "Run this inside the repo whose pushes should make checkpoints.",
            )
        })
}

pub fn edits(site: &Site, dir: &Path, install: bool) -> Result<Vec<FileEdit>> {
    // This answer follows core.hooksPath.
    let hook = ask_git(&top(dir)?, &["--git-path", "hooks"])?.join("pre-push");
    let aside = hook.with_added_extension("before-ckpt");
    let line = format!("{} # {MARK}\n", site.hook_command("git"));
    let script = |after: String| FileEdit {
        path: hook.clone(),
        action: Action::Rewrite {
            before: None,
            after: Some(after),
            encoding: Default::default(),
            mode_if_new: 0o755,
        },
    };
    let edits = match (hook.symlink_metadata().is_ok(), is_shell_script(&hook), install) {
        (false, _, true) => vec![script(format!("{SHEBANG}{line}"))],
        (true, false, true) if aside.symlink_metadata().is_ok() => return Err(not_ours(&aside)),
        (true, false, true) => {
            vec![
                FileEdit { path: hook.clone(), action: Action::MoveTo(aside) },
                script(format!("{SHEBANG}{line}{HAND_OVER}")),
            ]
        }
        (_, false, false) | (false, _, false) => Vec::new(),
        (true, true, _) => {
            let edit = FileEdit::of(hook.clone(), |old| {
                Ok(with_line(old.unwrap_or_default(), install.then_some(&line)))
            })?;
            let is_going = matches!(edit.action, Action::Rewrite { after: None, .. })
                && aside.symlink_metadata().is_ok();
            std::iter::once(edit)
                .chain(
                    is_going
                        .then(|| FileEdit { path: aside, action: Action::MoveTo(hook.clone()) }),
                )
                .collect()
        }
    };
    Ok(edits.into_iter().filter(FileEdit::changes_something).collect())
}

/// A hook that is switched off, or is a link to a tracked file, is not ours to edit.
fn is_shell_script(hook: &Path) -> bool {
    let is_live = hook
        .symlink_metadata()
        .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o100 != 0);
    let text = is_live.then(|| std::fs::read_to_string(hook).ok()).flatten().unwrap_or_default();
    let interpreter =
        text.split_once('\n').and_then(|(first, _)| first.strip_prefix("#!")).unwrap_or_default();
    interpreter.split([' ', '/']).any(|word| matches!(word, "sh" | "bash" | "dash" | "zsh"))
}

/// Ours goes first, since theirs may `exec` or `exit`. None if nothing of theirs is left.
fn with_line(script: &str, ours: Option<&String>) -> Option<String> {
    let mut lines: Vec<&str> =
        script.split_inclusive('\n').filter(|line| !line.contains(MARK)).collect();
    lines.splice(1..1, ours.map(String::as_str));
    let is_only_ours =
        script.contains(MARK) && (lines == [SHEBANG] || lines == [SHEBANG, HAND_OVER]);
    (!is_only_ours).then(|| lines.concat())
}
