//! The things that a target needs on disk.

use std::path::{Path, PathBuf};

use ckpt_api::{Code, Error, Result};
use serde_json::Value;

use super::{Entries, FileEdit, MARK, not_ours, toml};

const SKILLS: [(&str, &str); 3] = [
    ("checkpoint", include_str!("../../../skills/checkpoint.md")),
    ("session-checkpoint", include_str!("../../../skills/session-checkpoint.md")),
    ("session-init", include_str!("../../../skills/session-init.md")),
];

pub enum Piece {
    /// A whole file of ours.
    Plugin(PathBuf, String),
    /// The same, but one of the user's own by that name is left in its place.
    Skill(PathBuf, &'static str),
    /// Entries in somebody else's settings.
    Json(PathBuf, Entries),
    TomlServer(PathBuf, Value),
}

/// Our skills, in an agent's own directory.
pub fn skills(dir: &Path) -> Vec<Piece> {
    SKILLS
        .map(|(name, text)| Piece::Skill(dir.join(format!("skills/{name}/SKILL.md")), text))
        .into()
}

impl Piece {
    pub(super) fn edit(self, install: bool) -> Result<FileEdit> {
        let (Self::Plugin(path, _)
        | Self::Skill(path, _)
        | Self::Json(path, _)
        | Self::TomlServer(path, _)) = &self;
        let unreadable = |cause: String| {
            Error::new(
                Code::BadConfig,
                format!("cannot read {}: {cause}; it was left as it is", path.display()),
                "Mend it, then run this again.",
            )
        };
        FileEdit::of(path.clone(), |old| {
            let is_theirs = old.is_some_and(|old| !old.contains(MARK));
            match &self {
                Self::Json(_, entries) => entries.edit(old, install).map_err(unreadable),
                Self::TomlServer(_, server) => toml::edit(old, server, install).map_err(unreadable),
                Self::Plugin(..) if is_theirs && install => Err(not_ours(path)),
                _ if is_theirs => Ok(old.map(String::from)),
                Self::Plugin(_, text) => Ok(install.then(|| text.clone())),
                Self::Skill(_, text) => Ok(install.then(|| text.to_string())),
            }
        })
    }
}
