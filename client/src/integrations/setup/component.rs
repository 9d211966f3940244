//! The files and settings entries that an integration consists of.

use std::path::{Path, PathBuf};

use ckpt_api::{Code, Error, Result};
use serde_json::Value;

use super::edit::{FileEdit, MARK, not_ours};
use super::{JsonEntries, toml};

const SKILLS: [(&str, &str); 3] = [
    ("checkpoint", include_str!("../../../skills/checkpoint.md")),
    ("session-checkpoint", include_str!("../../../skills/session-checkpoint.md")),
    ("session-init", include_str!("../../../skills/session-init.md")),
];

pub enum Component {
    /// A file that ckpt owns. If the user has a file at that path, installing fails.
    Plugin(PathBuf, String),
    /// A file that ckpt owns. If the user has a file at that path, theirs is kept.
    Skill(PathBuf, &'static str),
    /// Entries in an agent's JSON settings.
    Json(PathBuf, JsonEntries),
    /// The MCP server's entry in an agent's TOML settings.
    TomlServer(PathBuf, Value),
}

/// Adds ckpt's skills, in the agent's configuration directory `dir`, to its other components.
pub fn with_skills(dir: &Path, mut components: Vec<Component>) -> Vec<Component> {
    for (name, text) in SKILLS {
        components.push(Component::Skill(dir.join(format!("skills/{name}/SKILL.md")), text));
    }
    components
}

impl Component {
    pub fn edit(self, install: bool) -> Result<FileEdit> {
        let (Self::Plugin(path, _)
        | Self::Skill(path, _)
        | Self::Json(path, _)
        | Self::TomlServer(path, _)) = &self;
        let unreadable = |cause: String| {
            let message = format!("cannot read {}: {cause}; it was left as it is", path.display());
            Error::new(Code::BadConfig, message, "Fix it, then run this again.")
        };
        FileEdit::plan(path.clone(), |old| {
            let is_users_own = old.is_some_and(|old| !old.contains(MARK));
            match &self {
                Self::Json(_, entries) => entries.edit(old, install).map_err(unreadable),
                Self::TomlServer(_, server) => toml::edit(old, server, install).map_err(unreadable),
                Self::Plugin(..) if is_users_own && install => Err(not_ours(path)),
                _ if is_users_own => Ok(old.map(String::from)),
                Self::Plugin(_, text) => Ok(install.then(|| text.clone())),
                Self::Skill(_, text) => Ok(install.then(|| text.to_string())),
            }
        })
    }
}
