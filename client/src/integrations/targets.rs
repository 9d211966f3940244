//! The programs that `ckptctl setup` can connect ckpt to.

use std::path::Path;

use ckpt_api::Result;

use super::agents::{self, Agent};
use super::setup::{Component, FileEdit, Installation, git_hook};

const NVIM_PLUGIN: &str = include_str!("../../plugins/ckpt.lua");
const VIM_PLUGIN: &str = include_str!("../../plugins/ckpt.vim");

#[derive(Clone, Copy)]
pub enum Target {
    Agent(&'static Agent),
    Git,
    Nvim,
    Vim,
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

    /// What to tell the user once this target is set up.
    pub fn after_setup(self) -> &'static str {
        match self {
            Self::Agent(agent) => agent.after_setup,
            Self::Git => "Each push that runs that hook now makes a pre-deploy checkpoint.",
            Self::Nvim | Self::Vim => "Restart it, then try :CkptSave, :CkptList and :CkptDiff.",
        }
    }

    /// Whether the program is installed. For git, whether `dir` is in a repo.
    pub fn is_present(self, dir: &Path) -> bool {
        match self {
            Self::Agent(agent) => {
                agent.programs.iter().any(|program| ckpt_client::find_on_path(program).is_some())
            }
            Self::Git => git_hook::work_tree_root(dir).is_ok(),
            Self::Nvim | Self::Vim => ckpt_client::find_on_path(self.name()).is_some(),
        }
    }

    /// The edits that install or remove the integration. There are none if that is already done.
    pub fn edits(
        self,
        installation: &Installation,
        dir: &Path,
        install: bool,
    ) -> Result<Vec<FileEdit>> {
        let components = match self {
            Self::Git => return git_hook::edits(installation, dir, install),
            Self::Agent(agent) => (agent.components)(installation),
            Self::Nvim => {
                let dir = installation.config_home().join("nvim");
                vec![editor_plugin(installation, &dir, "lua", NVIM_PLUGIN)]
            }
            Self::Vim => {
                let classic = installation.home.join(".vim");
                let xdg = installation.config_home().join("vim");
                let dir =
                    if !classic.exists() && xdg.join("vimrc").exists() { xdg } else { classic };
                vec![editor_plugin(installation, &dir, "vim", VIM_PLUGIN)]
            }
        };
        let edits = components.into_iter().map(|component| component.edit(install));
        let mut edits = edits.collect::<Result<Vec<_>>>()?;
        edits.retain(FileEdit::changes_something);
        Ok(edits)
    }
}

/// Editors load no plugins from a repo. So a plugin for one project goes into the user's plugin
/// directory too, with a hash of the project's path in its name.
fn editor_plugin(
    installation: &Installation,
    dir: &Path,
    extension: &str,
    source: &str,
) -> Component {
    let name = match &installation.project {
        Some(project) => {
            let hash = blake3::hash(project.as_os_str().as_encoded_bytes()).to_hex();
            format!("ckpt-{:.8}.{extension}", hash.as_str())
        }
        None => format!("ckpt.{extension}"),
    };
    Component::Plugin(dir.join("plugin").join(name), installation.with_paths(source))
}
