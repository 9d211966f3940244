//! Handoff notes: what one session tells the next. Each note is stored with a checkpoint.
//!
//! | Pure | |
//! |---|---|
//! | `field`, `content` | A note's fields by name, and operations on all of them |
//! | `markdown`, `read`, `render` | From text to a note and back, in each format |
//! | `checks` | Whether a note is good enough to resume from |
//! | `derive` | A note from a session's journal |
//! | `filed` | A note's list of the follow-up tickets that were filed |
//! | `threads`, `brief` | Which note to resume from, and the text that `resume` prints |
//!
//! | With effects | |
//! |---|---|
//! | `files` | Where note files are, and writing them |
//! | `facts` | What the daemon adds to a note from git and from the session |
//! | `save`, `import` | Storing a note, and storing the files that others wrote |
//! | `follow_ups` | Adding tickets to a stored note and its file |
//! | `current_tree`, `resume` | What has changed since a note |
//! | `requests` | The routes |

mod brief;
pub mod checks;
mod content;
mod current_tree;
mod derive;
mod facts;
mod field;
pub mod filed;
pub mod files;
mod follow_ups;
mod import;
mod kept_work;
mod later_work;
mod markdown;
pub mod read;
mod render;
pub mod requests;
mod resume;
mod save;
pub mod stored;
#[cfg(test)]
mod tests;
mod threads;

pub use content::{slug, statements};
pub use current_tree::CurrentTree;
pub use files::NoteDirs;
pub use follow_ups::add_tickets;
pub use import::{import, import_if_changed, import_if_idle};
pub use render::render;
pub use resume::{current_note, note_to_restore, resume};
pub use save::{after_commit, derive_again, save_derived};
