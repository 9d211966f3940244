//! A blocking client for the ckpt daemon, `ckptd`.
//!
//! [`Client::call`] takes one of the [`ckpt_api::endpoints`] and that endpoint's request type, and
//! the reply has the endpoint's reply type. A call starts the daemon if none is running.
//!
//! This crate prints nothing. To show progress or warnings, give the client an [`Observer`].
//!
//! ```
//! use ckpt_api::endpoints::{self, InRepo};
//! use ckpt_api::{Dirs, ListQuery, Place};
//! use ckpt_client::Client;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let dirs = Dirs::from_env()?;
//! # // Stands in for the daemon, on a socket in a temporary directory.
//! # let home = tempfile::tempdir()?;
//! # let dirs = Dirs { state: home.path().into(), ..dirs };
//! # let listener = std::os::unix::net::UnixListener::bind(dirs.socket())?;
//! # std::thread::spawn(move || -> std::io::Result<()> {
//! #     use std::io::{BufRead, BufReader, Write};
//! #     let (mut stream, _) = listener.accept()?;
//! #     BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
//! #     stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n{\"checkpoints\":[],\"next\":null}")
//! # });
//! let client = Client::new(dirs)?;
//!
//! let repo = Place::at(&std::env::current_dir()?);
//! let query = ListQuery { limit: Some(5), ..ListQuery::default() };
//! let reply = client.call(endpoints::LIST, &InRepo::new(repo, query.into())).send()?;
//! for checkpoint in &reply.checkpoints {
//!     println!("{} {}", checkpoint.id, checkpoint.name);
//! }
//! # assert!(reply.checkpoints.is_empty());
//! # Ok(())
//! # }
//! ```

#![deny(clippy::print_stdout, clippy::print_stderr)]

mod call;
mod control;
mod launch;
mod program;
mod service;
mod stream;

pub use call::{Call, Client, Observer, ProgressCallback};
pub use program::find_on_path;
pub use service::ServiceManager;
pub use stream::Events;
