//! Tells shells and the readers of the stream which repos are watched.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ckpt_api::{RepoState, StreamEvent};
use ckpt_core::model::RepoId;
use parking_lot::Mutex;

use super::services::Services;

#[derive(Default)]
struct Announced {
    /// What the shells' file holds, once this daemon has written it.
    lines: Option<Vec<u8>>,
    /// None until the daemon has started.
    repos: Option<HashMap<RepoId, (PathBuf, RepoState)>>,
}

impl Services {
    /// Announces each repo that has been watched, unwatched, moved or lost since the last time.
    /// Returns whether the shells' file is up to date.
    pub fn update_watched_roots(&self) -> bool {
        let announced = self.shared_state::<Mutex<Announced>>();
        let mut announced = announced.lock();
        let mut repos = HashMap::new();
        let mut lines = Vec::new();
        for repo in self.registry.all() {
            let (root, state) = (repo.root(), repo.state());
            let path = root.as_os_str().as_bytes();
            if repo.is_watched() && !path.contains(&b'\n') {
                lines.extend([path, b"\n"].concat());
            }
            let now = (root, state);
            if announced.repos.as_ref().is_some_and(|before| before.get(&repo.id) != Some(&now)) {
                self.publish(&repo, StreamEvent::Repo { state });
            }
            repos.insert(repo.id.clone(), now);
        }
        announced.repos = Some(repos);
        let is_written =
            announced.lines.as_ref() == Some(&lines) || self.write_watched_roots(&lines).is_ok();
        if is_written {
            announced.lines = Some(lines);
        }
        is_written
    }

    fn write_watched_roots(&self, lines: &[u8]) -> std::io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.dirs.state)?;
        draft.write_all(lines)?;
        draft.persist(self.dirs.watched_roots())?;
        Ok(())
    }
}
