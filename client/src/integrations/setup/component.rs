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
    /// One line at the end of a shell's startup file.
    Line(PathBuf, String),
}

/// Adds ckpt's skills, in the agent's configuration directory `dir`, to its other components.
pub fn with_skills(dir: &Path, mut components: Vec<Component>) -> Vec<Component> {
    for (name, text) in SKILLS {
        components.push(Component::Skill(dir.join(format!("skills/{name}/SKILL.md")), text));
    }
    components
}

impl Component {
    pub fn path(&self) -> &PathBuf {
        let (Self::Plugin(path, _)
        | Self::Skill(path, _)
        | Self::Json(path, _)
        | Self::TomlServer(path, _)
        | Self::Line(path, _)) = self;
        path
    }

    pub fn edit(&self, install: bool) -> Result<FileEdit> {
        let path = self.path();
        let unreadable = |cause: String| {
            let message = format!("cannot read {}: {cause}; it was left as it is", path.display());
            Error::new(Code::BadConfig, message, "Fix it, then run this again.")
        };
        FileEdit::plan(path.clone(), |old| {
            let is_users_own = old.is_some_and(|old| !old.contains(MARK));
            match self {
                Self::Json(_, entries) => entries.edit(old, install).map_err(unreadable),
                Self::TomlServer(_, server) => toml::edit(old, server, install).map_err(unreadable),
                Self::Line(_, line) => Ok(with_last_line(old, install.then_some(line))),
                Self::Plugin(..) if is_users_own && install => Err(not_ours(path)),
                _ if is_users_own => Ok(old.map(String::from)),
                Self::Plugin(_, text) => Ok(install.then(|| text.clone())),
                Self::Skill(_, text) => Ok(install.then(|| text.to_string())),
            }
        })
    }
}

/// Adds our line to a file, or removes it. If the user has moved it, it stays where it is.
/// Returns None if removing it leaves nothing.
fn with_last_line(old: Option<&str>, wanted: Option<&String>) -> Option<String> {
    let text = old.unwrap_or_default();
    let marked = wanted.map(|line| format!("{line} # {MARK}"));
    if text.lines().filter(|line| line.contains(MARK)).map(str::trim).eq(marked.as_deref()) {
        return old.map(String::from);
    }
    let mut new: String = text.split_inclusive('\n').filter(|line| !line.contains(MARK)).collect();
    if let Some(marked) = marked {
        let line_break = if new.is_empty() || new.ends_with('\n') { "" } else { "\n" };
        new += &format!("{line_break}{marked}\n");
    }
    (!new.is_empty()).then_some(new)
}
