//! People's own shells. `setup` installs a script, which calls `hook` before and after a command.

pub mod hook;
mod setup;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Shell {
    pub const ALL: [Self; 3] = [Self::Bash, Self::Zsh, Self::Fish];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Zsh => "zsh",
            Self::Fish => "fish",
        }
    }

    /// Whether it is the user's login shell.
    pub fn is_in_use(self) -> bool {
        std::env::var_os("SHELL")
            .is_some_and(|path| std::path::Path::new(&path).ends_with(self.name()))
    }
}
