//! Connects a piece of work to the repo's issue tracker: files its gaps as tickets, and comments on
//! or closes the tickets that it touched. The command line and the MCP server both use this.

pub mod filing;
mod ledger;
mod matching;
pub mod review;
pub mod selection;
pub mod sync;
pub mod tracker;
pub mod updates;
pub mod work;
