//! Prunes, purges and checks the store.

pub mod check;
pub mod janitor;
pub mod purge;
pub mod purge_text;
pub mod requests;
