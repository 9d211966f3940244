//! The values that everything else passes around. Nothing here touches the disk.

mod bytes;
mod change;
mod entry;
mod git_change;
mod git_state;
mod id;
mod identity;
mod journal;
mod note;
mod origin;
mod path;
mod record;
mod refs;
mod scope;
mod session;
mod snapshot;
pub mod sqlite;
mod usage;

pub use bytes::*;
pub use change::*;
pub use entry::*;
pub use git_change::*;
pub use git_state::*;
pub use id::*;
pub use identity::*;
pub use journal::*;
pub use note::*;
pub use origin::*;
pub use path::*;
pub use record::*;
pub use refs::*;
pub use scope::*;
pub use session::*;
pub use snapshot::*;
pub use usage::*;
