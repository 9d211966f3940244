//! Saves git's refs and commits, and puts them back.
//!
//! Each scan records the [`refs`] of every git repo in the tree. In the background, [`copy`] stores
//! the objects that they reach, as git's own pack files. [`recover`] finds what git has lost since,
//! and returns it.
//!
//! Git makes and reads the packs in a scratch repo that borrows the real repo's objects, so
//! nothing is written to `.git` until a recovery is carried out.

pub(crate) mod ancestry;
pub mod copy;
pub mod pack_contents;
pub(crate) mod pack_graph;
pub mod recover;
pub mod refs;
pub(crate) mod scratch;
