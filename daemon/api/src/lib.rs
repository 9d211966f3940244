//! The types that `ckptd` and its clients share: the JSON requests and replies of the socket API,
//! [`Error`], the [configuration](config), and the paths of ckpt's own files ([`Dirs`]).
//!
//! ```
//! use ckpt_api::{Kind, Place, SaveRequest};
//!
//! // The body of a request that saves a checkpoint.
//! let place = Place::at("/home/me/project".as_ref());
//! let request = SaveRequest { place, name: Some("first".into()), ..Default::default() };
//! assert_eq!(serde_json::to_value(request)?["path"], "/home/me/project");
//!
//! // A value that only a newer daemon knows is not an error.
//! assert_eq!(serde_json::from_str::<Kind>(r#""a-new-kind""#)?, Kind::Other);
//! # Ok::<(), serde_json::Error>(())
//! ```
//!
//! A new release may add fields to a reply and values to an enum, but never removes any. Each enum
//! in a reply has an `Other` variant, which stands for the values that a newer daemon added.
//!
//! A *REF* is any way to name a checkpoint: an id, a name, a kind, `latest`, `REF~N`, `REF^` or `@TIME`. A
//! *rescued* file is one that git ignores but that is saved anyway, such as `.env`.

/// Declares types that are sent over the socket as JSON.
macro_rules! wire {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        $item
    )*};
}

/// Declares types that are sent as a URL's query string.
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
pub mod endpoints;
mod error;
mod explore;
mod extended;
mod gap;
mod history;
mod hunk;
mod kind;
pub mod mirror;
mod note;
mod peer;
mod place;
mod recover;
#[doc(hidden)]
pub mod redact;
mod restore;
mod search;
mod session;
#[doc(hidden)]
pub mod shell;
mod status;
#[doc(hidden)]
pub mod steps;
mod sudo;
mod terminal;
mod test_run;
pub mod text;
mod timeline;
mod turn;

pub use check::*;
pub use checkpoint::*;
pub use diff::*;
pub use dirs::*;
pub use error::*;
pub use explore::*;
pub use extended::*;
pub use gap::*;
pub use history::*;
pub use hunk::*;
pub use kind::*;
pub use note::*;
pub use peer::*;
pub use place::*;
pub use recover::*;
pub use restore::*;
pub use search::*;
pub use session::*;
pub use status::*;
pub use sudo::*;
pub use terminal::*;
pub use test_run::*;
pub use timeline::*;
pub use turn::*;

/// The version of both `ckptd` and `ckptctl`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The reply header that carries the daemon's [`VERSION`].
pub const VERSION_HEADER: &str = "ckpt-version";

/// The longest time that the daemon takes to stop. It takes this long only to finish a restore.
pub const MAX_STOP_TIME: std::time::Duration = std::time::Duration::from_secs(300);

/// Compiles a constant regular expression on first use. The calling crate must depend on
/// `regex-lite`. An invalid pattern panics, so a test must reach each use.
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
