//! Plans the file edits of `ckptctl setup`. Nothing is written until [`FileEdit::apply`].

mod component;
mod edit;
pub(super) mod git;
pub(super) mod git_hook;
mod installation;
mod json;
mod plan;
mod receipt;
mod toml;

pub use component::{Component, with_skills};
pub use edit::{Action, FileEdit, MARK};
pub use git::project_around;
pub use installation::{Installation, dir_from_env};
pub use json::JsonEntries;
pub use plan::{ManualStep, Plan};
pub use receipt::Receipt;
