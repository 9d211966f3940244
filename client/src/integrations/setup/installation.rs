//! Where integrations are installed, and how they reach ckpt.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ckpt_api::text::shell_word;
use ckpt_api::{Code, Dirs, Error, IoContext, Result};
use serde_json::Value;

/// The name of our MCP server in an agent's settings.
pub const SERVER: &str = "ckpt";

#[derive(Clone)]
pub struct Installation {
    pub home: PathBuf,
    /// Set to install for one repo only.
    pub project: Option<PathBuf>,
    pub ckptctl: String,
    pub watched_roots: String,
    pub state_dir: PathBuf,
    socket: String,
    /// The variables that lead to the same store. Agents pass few of their own on to a hook or server.
    pub env: BTreeMap<&'static str, String>,
}

/// The directory in an environment variable. An empty or relative value is ignored.
pub fn dir_from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute())
}

impl Installation {
    pub fn new(dirs: &Dirs, project: Option<PathBuf>) -> Result<Self> {
        let text = |path: &Path| match path.to_str() {
            Some(text) if !text.contains(char::is_control) => Ok(text.to_owned()),
            _ => Err(Error::new(
                Code::BadRequest,
                format!("a settings file cannot hold the path {path:?}"),
                "Use paths of printable UTF-8 text.",
            )),
        };
        let home = ckpt_api::home_dir()?;
        let mut env = BTreeMap::new();
        if let Some(ckpt_home) = &dirs.ckpt_home {
            env.insert("CKPT_HOME", text(ckpt_home)?);
        } else {
            for (name, usual) in
                [("XDG_CONFIG_HOME", ".config"), ("XDG_STATE_HOME", ".local/state")]
            {
                if let Some(dir) = dir_from_env(name).filter(|dir| *dir != home.join(usual)) {
                    env.insert(name, text(&dir)?);
                }
            }
        }
        Ok(Self {
            home,
            project,
            ckptctl: text(&std::env::current_exe().cannot("find", "ckptctl")?)?,
            watched_roots: text(&dirs.watched_roots())?,
            state_dir: dirs.state.clone(),
            socket: text(&dirs.socket())?,
            env,
        })
    }

    pub fn config_home(&self) -> PathBuf {
        dir_from_env("XDG_CONFIG_HOME").unwrap_or_else(|| self.home.join(".config"))
    }

    /// An agent's configuration directory. It is in the project if there is one, or else in the
    /// environment variable `variable`, or else in the home directory.
    pub fn agent_dir(&self, name: &str, variable: Option<&str>) -> PathBuf {
        let in_project = self.project.as_ref().map(|project| project.join(name));
        in_project.or_else(|| dir_from_env(variable?)).unwrap_or_else(|| self.home.join(name))
    }

    /// The shell command of a hook. It succeeds even if ckptctl has been uninstalled, because some
    /// agents block a tool call when a hook fails.
    pub fn hook_command(&self, arguments: &str) -> String {
        self.hook_command_or(arguments, "true")
    }

    /// The same, with the command to run in that case.
    pub fn hook_command_or(&self, arguments: &str, fallback: &str) -> String {
        let variables: String =
            self.env.iter().map(|(name, value)| format!("{name}={} ", shell_word(value))).collect();
        let program = shell_word(&self.ckptctl);
        format!("{variables}{program} hook {arguments} 2>/dev/null || {fallback}")
    }

    /// How to start our MCP server, in the form that most agents share.
    pub fn mcp_server(&self) -> Value {
        serde_json::json!({"command": self.ckptctl, "args": ["mcp"], "env": self.env})
    }

    /// What an editor's plugin needs to reach ckpt.
    pub fn paths(&self) -> Value {
        serde_json::json!({"ckptctl": self.ckptctl, "socket": self.socket, "env": self.env})
    }

    /// Replaces the placeholder in a plugin's source with ckpt's paths. They are a JSON object
    /// inside a string literal, which has the same syntax in JavaScript, Lua and Vim script.
    pub fn with_paths(&self, plugin: &str) -> String {
        let mut paths = self.paths();
        paths["only"] = self.project.as_deref().unwrap_or(Path::new("")).to_string_lossy().into();
        plugin.replacen("\"@PATHS@\"", &Value::from(paths.to_string()).to_string(), 1)
    }
}
