//! The directory that a restore changes.

use std::path::Path;

use crate::fs::DirHandle;
use crate::model::RepoId;
use crate::progress::Progress;
use crate::store::GcGuard;
use crate::working_copy::capture::Capture;

/// A repo's directory, just after a scan. A plan must be executed on the one that it was made for.
#[derive(Clone, Copy)]
pub struct WorkTree<'a> {
    pub guard: &'a GcGuard<'a>,
    pub repo: &'a RepoId,
    pub path: &'a Path,
    /// None if the directory is gone.
    pub root: Option<&'a DirHandle>,
    /// The result of a full walk, whose objects are in the store.
    pub capture: &'a Capture,
    pub progress: &'a Progress,
}
