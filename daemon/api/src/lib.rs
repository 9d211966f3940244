//! What `ckptd` and `ckptctl` share: the JSON on the socket, errors,
//! configuration and well-known paths.
//!
//! Replies only ever gain fields, and sets of values may grow, so every enum
//! that a reply carries has an `Other` variant for values from a newer daemon.

/// Declares a type that travels on the socket.
macro_rules! wire {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        $item
    )*};
}

/// Declares a query string. Every field is optional on the wire.
macro_rules! query {
    ($($item:item)*) => {$(wire! {
        #[derive(Default)]
        #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams))]
        #[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
        $item
    })*};
}

mod checkpoint;
pub mod config;
mod diff;
mod dirs;
mod error;
mod history;
mod kind;
mod note;
mod place;
mod restore;
mod session;
mod status;
mod test_run;
pub mod text;

pub use checkpoint::*;
pub use diff::*;
pub use dirs::*;
pub use error::*;
pub use history::*;
pub use kind::*;
pub use note::*;
pub use place::*;
pub use restore::*;
pub use session::*;
pub use status::*;
pub use test_run::*;

/// The release of both binaries.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The reply header that carries the daemon's [`VERSION`].
pub const VERSION_HEADER: &str = "ckpt-version";
