//! The programs that `ckptctl setup` can connect ckpt to.

use std::path::Path;

use ckpt_api::{Dirs, Result};

use super::agents::{self, Agent};
use super::setup::{Component, FileEdit, Installation, Plan, Receipt, git, git_hook};
use super::shells::Shell;
use super::vscode;

const NVIM_PLUGIN: &str = include_str!("../../plugins/ckpt.lua");
const VIM_PLUGIN: &str = include_str!("../../plugins/ckpt.vim");

#[derive(Clone, Copy)]
pub enum Target {
    Agent(&'static Agent),
    Git,
    Nvim,
    Vim,
    VsCode,
    Shell(Shell),
}

impl Target {
    pub fn all() -> impl Iterator<Item = Self> {
        let agents = agents::ALL.into_iter().map(Self::Agent);
        agents
            .chain([Self::Git, Self::Nvim, Self::Vim, Self::VsCode])
            .chain(Shell::ALL.map(Self::Shell))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Agent(agent) => agent.name,
            Self::Git => "git",
            Self::Nvim => "nvim",
            Self::Vim => "vim",
            Self::VsCode => "vscode",
            Self::Shell(shell) => shell.name(),
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Agent(agent) => agent.title,
            Self::Git => "git",
            Self::Nvim => "Neovim",
            Self::Vim => "Vim",
            Self::VsCode => "VS Code",
            Self::Shell(shell) => shell.name(),
        }
    }

    /// What to tell the user once this target is set up.
    pub fn after_setup(self) -> &'static str {
        match self {
            Self::Agent(agent) => agent.after_setup,
            Self::Git => "Each push that runs that hook now makes a pre-deploy checkpoint.",
            Self::Nvim | Self::Vim => "Restart it, then try :CkptSave, :CkptList and :CkptDiff.",
            Self::VsCode => "Reload its window, then open ckpt in the activity bar.",
            Self::Shell(shell) => shell.after_setup(),
        }
    }

    /// Whether the program is installed. For git, whether `dir` is in a repo, and for a shell,
    /// whether it is the user's.
    pub fn is_present(self, dir: &Path) -> bool {
        match self {
            Self::Agent(agent) => {
                agent.programs.iter().any(|program| ckpt_client::find_on_path(program).is_some())
            }
            Self::Git => git::work_tree_root(dir).is_ok(),
            Self::VsCode => vscode::programs().next().is_some(),
            Self::Shell(shell) => shell.is_in_use(),
            Self::Nvim | Self::Vim => ckpt_client::find_on_path(self.name()).is_some(),
        }
    }

    /// Whether `--project` makes a difference to it.
    pub fn has_project_scope(self) -> bool {
        !matches!(self, Self::Git | Self::VsCode | Self::Shell(_))
    }

    /// What it takes to install or remove the integration.
    pub fn plan(self, installation: &Installation, dir: &Path, install: bool) -> Result<Plan> {
        match self {
            Self::Git => return git_hook::plan(installation, dir, install),
            Self::VsCode => return Ok(vscode::edits(installation, install)?.into()),
            _ => {}
        }
        let mut edits = Vec::new();
        for component in self.components(installation) {
            if install || !self.shares_with_another(installation, &component) {
                edits.push(component.edit(install)?);
            }
        }
        edits.retain(FileEdit::changes_something);
        Ok(match installation.project.as_ref().filter(|_| self.has_project_scope()) {
            Some(project) => Plan::from(edits).sparing_tracked_files(project, install),
            None => edits.into(),
        })
    }

    pub fn receipt(self, dirs: &Dirs, installation: &Installation, dir: &Path) -> Result<Receipt> {
        let place = match self.components(installation).first() {
            Some(component) => component.path().clone(),
            None if matches!(self, Self::VsCode) => installation.home.clone(),
            None => git::common_dir(dir)?,
        };
        Ok(Receipt::new(dirs, self.name(), &place))
    }

    /// Whether another agent that has its hooks installed needs this component too.
    fn shares_with_another(self, installation: &Installation, component: &Component) -> bool {
        Self::all().filter(|other| other.name() != self.name()).any(|other| {
            let theirs = other.components(installation);
            let has_hooks =
                |hooks: &Component| hooks.edit(false).is_ok_and(|it| it.changes_something());
            theirs.iter().any(|it| it.path() == component.path())
                && theirs.first().is_some_and(has_hooks)
        })
    }

    /// The first is the one with the hooks.
    fn components(self, installation: &Installation) -> Vec<Component> {
        match self {
            Self::Git | Self::VsCode => Vec::new(),
            Self::Shell(shell) => shell.components(installation),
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
        }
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
