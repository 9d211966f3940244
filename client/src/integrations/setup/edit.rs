//! One change to one file.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ckpt_api::text::Encoding;
use ckpt_api::{Code, Error, IoContext, Result, real_path};

use crate::files;
use crate::integrations::vscode::ExtensionChange;

/// Marks a file, or a line, as one that setup may replace or remove.
pub const MARK: &str = "Written by `ckptctl setup`";

pub struct FileEdit {
    pub path: PathBuf,
    pub action: Action,
}

pub enum Action {
    /// Replaces the file's text. `None` means that the file does not exist.
    Rewrite {
        before: Option<String>,
        after: Option<String>,
        encoding: Encoding,
        mode_if_new: u32,
    },
    MoveTo(PathBuf),
    /// The path is that of an editor's program, which makes the change.
    Extension(ExtensionChange),
}

impl FileEdit {
    /// Reads the file, and plans to replace its text with what `change` returns.
    pub fn plan(
        path: PathBuf,
        change: impl FnOnce(Option<&str>) -> Result<Option<String>>,
    ) -> Result<Self> {
        let (before, encoding) = read(&path)?;
        let after = change(before.as_deref())?;
        Ok(Self { path, action: Action::Rewrite { before, after, encoding, mode_if_new: 0o644 } })
    }

    pub fn changes_something(&self) -> bool {
        !matches!(&self.action, Action::Rewrite { before, after, .. } if before == after)
    }

    pub fn apply(&self) -> Result<()> {
        let path = &self.path;
        let (before, after, encoding, mode_if_new) = match &self.action {
            Action::MoveTo(other) => return fs::rename(path, other).cannot("move", path),
            Action::Extension(change) => return change.apply(path),
            Action::Rewrite { before, after, encoding, mode_if_new } => {
                (before, after, encoding, mode_if_new)
            }
        };
        let (current, _) = read(path)?;
        if current != *before {
            let message = format!("{} has changed since the plan was shown", path.display());
            return Err(Error::new(Code::PlanChanged, message, "Run the command again."));
        }
        let is_json = path.extension() == Some("json".as_ref());
        let is_plugin = path
            .file_stem()
            .is_some_and(|stem| stem.as_encoded_bytes().starts_with(b"ckpt") || stem == "SKILL");
        let empty = if is_json { "{}\n" } else { "" };
        let text = match after {
            Some(text) => text,
            // Settings that link into the user's dotfiles are emptied, so that the link survives.
            None if path.is_symlink() && (is_json || !is_plugin) => empty,
            None => match remove(path) {
                // So is a file that is mounted by itself.
                Err(cause) if cause.kind() == ErrorKind::ResourceBusy => empty,
                removed => return removed.cannot("remove", path),
            },
        };
        let target = real_path(path);
        let dir = target.parent().unwrap_or(&target);
        fs::create_dir_all(dir).cannot("make the directory of", path)?;
        files::replace(&target, &encoding.encode(text), *mode_if_new).cannot("write", path)
    }
}

pub fn not_ours(path: &Path) -> Error {
    let message = format!("{} was not written by ckpt; it was left as it is", path.display());
    Error::new(Code::InTheWay, message, "Move it aside, then run this again.")
}

fn remove(path: &Path) -> std::io::Result<()> {
    fs::remove_file(path)?;
    // An agent would report an empty skill directory as a broken skill.
    if path.ends_with("SKILL.md") {
        let _ = path.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
    }
    Ok(())
}

/// Reads a text file. Fails if its text could not be written back byte for byte.
fn read(path: &Path) -> Result<(Option<String>, Encoding)> {
    let bytes = match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            return Ok((None, Encoding::default()));
        }
        bytes => bytes.cannot("read", path)?,
    };
    let text = ckpt_api::text::decode(&bytes);
    let encoding = Encoding::of(&bytes);
    if encoding.encode(&text) != bytes {
        let message = format!("{} is not UTF-8 text; it was left as it is", path.display());
        return Err(Error::new(Code::BadConfig, message, "Save it as UTF-8, then run this again."));
    }
    Ok((Some(text), encoding))
}
