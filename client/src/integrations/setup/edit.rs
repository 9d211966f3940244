//! One change to one file.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use ckpt_api::text::Encoding;
use ckpt_api::{Code, Error, IoContext, Result, real_path};

pub struct FileEdit {
    pub path: PathBuf,
    pub action: Action,
}

pub enum Action {
    /// From one text to another. None means no file.
    Rewrite {
        before: Option<String>,
        after: Option<String>,
        encoding: Encoding,
        mode_if_new: u32,
    },
    MoveTo(PathBuf),
}

impl FileEdit {
    pub fn of(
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
            Action::Rewrite { before, after, encoding, mode_if_new } => {
                (before, after, encoding, mode_if_new)
            }
        };
        if read(path)?.0 != *before {
            return Err(Error::new(
                Code::PlanChanged,
                format!("{} has changed since the plan was shown", path.display()),
                "Run the command again.",
            ));
        }
        // A symlink into somebody's dotfiles stays one.
        let real = real_path(path);
        let Some(after) = after
            .as_deref()
            .or((path.is_symlink() && path.extension().is_some_and(|kind| kind == "json"))
                .then_some("{}\n"))
        else {
            fs::remove_file(path).cannot("remove", path)?;
            // An empty directory would pass for a broken skill.
            if path.ends_with("SKILL.md") {
                let _ = path.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
            }
            return Ok(());
        };
        real.parent().map_or(Ok(()), fs::create_dir_all).cannot("make the directory of", path)?;
        let (draft, kept_mode) = (
            real.with_added_extension("ckpt-draft"),
            real.metadata().ok().map(|old| old.permissions().mode()),
        );
        let write = || {
            let mut file = fs::OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(kept_mode.unwrap_or(*mode_if_new))
                .open(&draft)?;
            kept_mode
                .map_or(Ok(()), |mode| file.set_permissions(fs::Permissions::from_mode(mode)))?;
            file.write_all(&encoding.encode(after))?;
            file.sync_all()?;
            fs::rename(&draft, &real)
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft))).cannot("write", path)
    }
}

/// Refuses a file that could not be written back byte for byte.
fn read(path: &PathBuf) -> Result<(Option<String>, Encoding)> {
    let bytes = match fs::read(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            return Ok((None, Encoding::default()));
        }
        bytes => bytes.cannot("read", path)?,
    };
    let (text, encoding) = (ckpt_api::text::decode(&bytes), Encoding::of(&bytes));
    if encoding.encode(&text) != bytes {
        return Err(Error::new(
            Code::BadConfig,
            format!("{} is not UTF-8 text; it was left as it is", path.display()),
            "Save it as UTF-8, then run this again.",
        ));
    }
    Ok((Some(text), encoding))
}
