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

mod check;
mod checkpoint;
pub mod config;
mod diff;
mod dirs;
mod error;
mod explore;
mod gap;
mod history;
mod kind;
mod note;
mod place;
#[doc(hidden)]
pub mod redact;
mod restore;
mod session;
mod status;
mod sudo;
mod test_run;
pub mod text;

pub use check::*;
pub use checkpoint::*;
pub use diff::*;
pub use dirs::*;
pub use error::*;
pub use explore::*;
pub use gap::*;
pub use history::*;
pub use kind::*;
pub use note::*;
pub use place::*;
pub use restore::*;
pub use session::*;
pub use status::*;
pub use sudo::*;
pub use test_run::*;

/// The release of both binaries.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The reply header that carries the daemon's [`VERSION`].
pub const VERSION_HEADER: &str = "ckpt-version";

/// The longest that the daemon takes to stop, which it reaches only while it is restoring files.
pub const MAX_STOP_TIME: std::time::Duration = std::time::Duration::from_secs(300);

/// A regular expression that is compiled once, for a crate that has `regex-lite`. The pattern is
/// a constant, which the tests run.
#[doc(hidden)]
#[macro_export]
macro_rules! regex {
    ($pattern:expr) => {{
        #[allow(clippy::expect_used)]
        static COMPILED: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($pattern).expect("a valid pattern"));
        &*COMPILED
    }};
}
