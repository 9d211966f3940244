//! What the steps of writing git's state share.

use std::io::ErrorKind;
use std::path::Path;

use super::metadata::WrittenPaths;
use crate::error::{Error, IoContext, Result};
use crate::git::command::Plumbing;
use crate::model::{GitChange, GitState};
use crate::store::GcGuard;

pub struct Writer<'a> {
    pub guard: &'a GcGuard<'a>,
    pub git: Plumbing<'a>,
    pub change: &'a GitChange,
    pub before: GitState,
    pub after: GitState,
    pub written: WrittenPaths<'a>,
}

pub fn changed_meanwhile(what: &str) -> Error {
    Error::GitChangedDuringRestore { change: what.into() }
}

pub fn remove_file(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.cannot("remove", path),
    }
}
