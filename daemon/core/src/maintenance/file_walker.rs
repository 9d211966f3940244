//! Lists the files that checkpoints hold.

use std::collections::HashSet;

use crate::error::Result;
use crate::model::RelPath;
use crate::store::{GcGuard, Object};

/// Visits files, staged ones included. It skips each directory that it has been through before.
pub(super) struct FileWalker<'a> {
    guard: &'a GcGuard<'a>,
    /// These paths, and all below them, are not visited.
    excluded: &'a [RelPath],
    /// Each object, with whether a part of it was excluded. It may turn up again at another path.
    seen: HashSet<(Object, bool)>,
}

impl<'a> FileWalker<'a> {
    pub fn new(guard: &'a GcGuard<'a>, excluded: &'a [RelPath]) -> Self {
        Self { guard, excluded, seen: HashSet::new() }
    }

    /// Visits `object`, which is at `path`, or the files that it reaches.
    pub fn walk(
        &mut self,
        path: &RelPath,
        object: Object,
        visit: &mut dyn FnMut(&RelPath, Object) -> Result<()>,
    ) -> Result<()> {
        if self.excluded.iter().any(|excluded| path.is_within(excluded)) {
            return Ok(());
        }
        if object.is_file() {
            return visit(path, object);
        }
        let is_partial = self.excluded.iter().any(|excluded| excluded.is_within(path));
        if self.seen.insert((object, is_partial)) {
            for reference in self.guard.references(object)? {
                self.walk(&path.join(&reference.path), reference.object, visit)?;
            }
        }
        Ok(())
    }
}
