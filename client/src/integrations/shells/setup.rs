//! The files that connect a shell.

use ckpt_api::text::shell_word;

use super::Shell;
use crate::integrations::setup::{Component, Installation, dir_from_env};

impl Shell {
    pub fn components(self, installation: &Installation) -> Vec<Component> {
        let script = self.script(installation);
        let config = installation.config_home();
        let startup_file = match self {
            Self::Bash => installation.home.join(".bashrc"),
            Self::Zsh => {
                dir_from_env("ZDOTDIR").unwrap_or_else(|| installation.home.clone()).join(".zshrc")
            }
            Self::Fish => {
                return vec![Component::Plugin(config.join("fish/conf.d/ckpt.fish"), script)];
            }
        };
        let file = config.join(format!("ckpt/ckpt.{}", self.name()));
        // Startup files are often shared between machines, which have other home directories.
        let path = match file.strip_prefix(&installation.home) {
            Ok(in_home) => format!("~/{}", shell_word(&in_home.to_string_lossy())),
            Err(_) => shell_word(&file.to_string_lossy()),
        };
        let line = format!("if [ -f {path} ]; then . {path}; fi");
        vec![Component::Plugin(file, script), Component::Line(startup_file, line)]
    }

    pub fn after_setup(self) -> &'static str {
        match self {
            Self::Bash if cfg!(target_os = "macos") => {
                "It takes effect in new terminals that read ~/.bashrc. It needs bash 4.4, which is newer than the one in macOS."
            }
            _ => "It takes effect in new terminals, for commands in watched repos.",
        }
    }

    fn script(self, installation: &Installation) -> String {
        let source = match self {
            Self::Bash => include_str!("../../../plugins/ckpt.bash"),
            Self::Zsh => include_str!("../../../plugins/ckpt.zsh"),
            Self::Fish => include_str!("../../../plugins/ckpt.fish"),
        };
        // An empty CKPT_HOME counts as unset. With it the list is never empty.
        let mut variables = vec![self.quote("CKPT_HOME=")];
        let assignments = installation.env.iter().map(|(name, value)| format!("{name}={value}"));
        variables.extend(assignments.map(|assignment| self.quote(&assignment)));
        source
            .replacen("\"@PROGRAM@\"", &self.quote(&installation.ckptctl), 1)
            .replacen("\"@ROOTS@\"", &self.quote(&installation.watched_roots), 1)
            .replacen("\"@VARIABLES@\"", &variables.join(" "), 1)
    }

    fn quote(self, text: &str) -> String {
        match self {
            Self::Bash | Self::Zsh => shell_word(text),
            Self::Fish => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")),
        }
    }
}
