//! Keeps the file that tells shells which directories are watched.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use parking_lot::Mutex;

use super::services::Services;

/// What the file holds, once this daemon has written it.
#[derive(Default)]
struct Written(Mutex<Option<Vec<u8>>>);

impl Services {
    /// Rewrites the file if a repo has been watched, unwatched or moved since the last time.
    pub fn update_watched_roots(&self) {
        let written = self.shared_state::<Written>();
        let mut written = written.0.lock();
        let mut lines = Vec::new();
        for repo in self.registry.all().iter().filter(|repo| repo.is_watched()) {
            let root = repo.root();
            let root = root.as_os_str().as_bytes();
            if !root.contains(&b'\n') {
                lines.extend([root, b"\n"].concat());
            }
        }
        // After a failure, such as a full disk, the next poll tries again.
        if written.as_ref() != Some(&lines) && self.write_watched_roots(&lines).is_ok() {
            *written = Some(lines);
        }
    }

    fn write_watched_roots(&self, lines: &[u8]) -> std::io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.dirs.state)?;
        draft.write_all(lines)?;
        draft.persist(self.dirs.watched_roots())?;
        Ok(())
    }
}
