//! What several commands have in common.

pub mod child;
pub mod consent;
pub mod hunks;
pub mod work;
