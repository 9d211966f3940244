//! Works out what `setup` changes. Nothing is written until [`FileEdit::apply`].

mod edit;
mod git_hook;
mod json;
mod piece;
mod toml;

use std::path::{Path, PathBuf};

use ckpt_api::text::shell_word;
use ckpt_api::{Code, Dirs, Error, IoContext, Result};
use serde_json::Value;

pub use edit::{Action, FileEdit};
pub use git_hook::main_checkout;
pub use json::Entries;
pub use piece::{Piece, skills};

use crate::integrations::agents::{self, Agent};

/// Marks a file, or a line, as one that setup may replace or remove.
pub const MARK: &str = "Written by `ckptctl setup`";

/// The name of our MCP server in an agent's settings.
const SERVER: &str = "ckpt";

/// Where things go, and what they have to say.
#[derive(Clone)]
pub struct Site {
    pub home: PathBuf,
    /// Set to install for one repo only.
    pub project: Option<PathBuf>,
    ckptctl: String,
    socket: String,
    ckpt_home: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Target {
    Agent(&'static Agent),
    Git,
    Nvim,
    Vim,
}

fn not_ours(path: &Path) -> Error {
    Error::new(
        Code::InTheWay,
        format!("{} is not ckpt's; it was left as it is", path.display()),
        "Move it aside, then run this again.",
    )
}

/// The directory that a variable names. An empty or relative value counts as none.
pub fn dir_from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute())
}

impl Site {
    pub fn new(dirs: &Dirs, project: Option<PathBuf>) -> Result<Self> {
        let text = |path: &Path| {
            path.to_str()
                .filter(|text| !text.contains(char::is_control))
                .map(String::from)
                .ok_or_else(|| {
                    Error::new(
                        Code::BadRequest,
                        format!("a settings file cannot hold the path {path:?}"),
                        "Use paths of printable UTF-8 text.",
                    )
                })
        };
        Ok(Self {
            home: ckpt_api::home_dir()?,
            project,
            ckptctl: text(&std::env::current_exe().cannot("find", "ckptctl")?)?,
            socket: text(&dirs.socket())?,
            ckpt_home: dirs.ckpt_home.as_deref().map(text).transpose()?,
        })
    }

    pub fn config_home(&self) -> PathBuf {
        dir_from_env("XDG_CONFIG_HOME").unwrap_or_else(|| self.home.join(".config"))
    }

    /// An agent's own directory: in the project, where a variable says, or in the home directory.
    pub fn dir(&self, name: &str, variable: Option<&str>) -> PathBuf {
        let in_project = self.project.as_ref().map(|project| project.join(name));
        in_project.or_else(|| dir_from_env(variable?)).unwrap_or_else(|| self.home.join(name))
    }

    /// A shell line that stays harmless even after ckptctl is gone: some agents block a tool if a hook fails.
    pub fn hook_command(&self, arguments: &str) -> String {
        let home = self
            .ckpt_home
            .as_ref()
            .map(|home| format!("CKPT_HOME={} ", shell_word(home)))
            .unwrap_or_default();
        format!("{home}{} hook {arguments} 2>/dev/null || true", shell_word(&self.ckptctl))
    }

    /// How to start our MCP server, in the form that most agents share.
    pub fn server(&self) -> Value {
        let env: serde_json::Map<_, _> =
            self.ckpt_home.iter().map(|home| ("CKPT_HOME".into(), home.as_str().into())).collect();
        serde_json::json!({"command": self.ckptctl, "args": ["mcp"], "env": env})
    }

    /// Gives a plugin its paths. They are JSON, in a string that JavaScript, Lua and Vim all read alike.
    pub fn fill_in(&self, plugin: &str) -> String {
        let only = self.project.as_ref().map(|project| project.to_string_lossy());
        let paths = serde_json::json!({
            "ckptctl": self.ckptctl, "socket": self.socket, "home": self.ckpt_home.as_deref().unwrap_or_default(), "only": only.unwrap_or_default(),
        });
        plugin.replacen("\"@PATHS@\"", &Value::from(paths.to_string()).to_string(), 1)
    }
}

impl Target {
    pub fn all() -> impl Iterator<Item = Self> {
        agents::ALL.into_iter().map(Self::Agent).chain([Self::Git, Self::Nvim, Self::Vim])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Agent(agent) => agent.name,
            Self::Git => "git",
            Self::Nvim => "nvim",
            Self::Vim => "vim",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Agent(agent) => agent.title,
            Self::Git => "git",
            Self::Nvim => "Neovim",
            Self::Vim => "Vim",
        }
    }

    pub fn afterwards(self) -> &'static str {
        match self {
            Self::Agent(agent) => agent.afterwards,
            Self::Git => "Each push that runs that hook now makes a pre-deploy checkpoint.",
            Self::Nvim | Self::Vim => "Restart it, then try :CkptSave, :CkptList and :CkptDiff.",
        }
    }

    /// Whether it is on this machine; for git, whether `dir` is in a repo.
    pub fn is_present(self, dir: &Path) -> bool {
        match self {
            Self::Agent(agent) => {
                agent.programs.iter().any(|program| ckpt_client::find_on_path(program).is_some())
            }
            Self::Git => git_hook::top(dir).is_ok(),
            Self::Nvim | Self::Vim => ckpt_client::find_on_path(self.name()).is_some(),
        }
    }

    /// The changes that install it, or remove it. There are none if that is done already.
    pub fn edits(self, site: &Site, dir: &Path, install: bool) -> Result<Vec<FileEdit>> {
        // An editor reads no plugins from a repo, so one for a single repo lives beside the general one.
        let suffix = site.project.as_ref().map(|project| {
            format!(
                "-{:.8}",
                blake3::hash(project.as_os_str().as_encoded_bytes()).to_hex().as_str()
            )
        });
        let plugin = |dir: PathBuf, extension, source| {
            vec![Piece::Plugin(
                dir.join(format!(
                    "plugin/ckpt{}.{extension}",
                    suffix.as_deref().unwrap_or_default()
                )),
                site.fill_in(source),
            )]
        };
        let pieces = match self {
            Self::Git => return git_hook::edits(site, dir, install),
            Self::Agent(agent) => (agent.pieces)(site),
            Self::Nvim => plugin(
                site.config_home().join("nvim"),
                "lua",
                include_str!("../../../plugins/ckpt.lua"),
            ),
            Self::Vim => {
                let (classic, modern) = (site.home.join(".vim"), site.config_home().join("vim"));
                plugin(
                    if !classic.exists() && modern.join("vimrc").exists() {
                        modern
                    } else {
                        classic
                    },
                    "vim",
                    include_str!("../../../plugins/ckpt.vim"),
                )
            }
        };
        let edits: Vec<FileEdit> =
            pieces.into_iter().map(|piece| piece.edit(install)).collect::<Result<_>>()?;
        Ok(edits.into_iter().filter(FileEdit::changes_something).collect())
    }
}

/// The top of the repo around a directory, or else the directory.
pub fn project_around(dir: &Path) -> PathBuf {
    git_hook::top(dir).unwrap_or_else(|_| dir.into())
}
