//! Opens the directories of a work tree without following symlinks, and keeps the last one open.

use std::io;
use std::rc::Rc;

use crate::fs::DirHandle;
use crate::model::RelPath;

pub(super) struct DirCache<'a> {
    root: &'a DirHandle,
    /// Paths come sorted, so the next one is usually in the same directory.
    last: Option<(RelPath, Rc<DirHandle>)>,
}

impl<'a> DirCache<'a> {
    pub fn new(root: &'a DirHandle) -> Self {
        Self { root, last: None }
    }

    pub fn open(&mut self, dir: &RelPath) -> io::Result<Rc<DirHandle>> {
        if let Some((_, handle)) = self.last.as_ref().filter(|(last, _)| last == dir) {
            return Ok(handle.clone());
        }
        let gone = || io::Error::new(io::ErrorKind::NotFound, "its directory is no longer there");
        let handle = Rc::new(self.root.descend(dir)?.ok_or_else(gone)?);
        self.last = Some((dir.clone(), handle.clone()));
        Ok(handle)
    }

    /// Call it when a directory may have been removed or replaced.
    pub fn clear(&mut self) {
        self.last = None;
    }
}
