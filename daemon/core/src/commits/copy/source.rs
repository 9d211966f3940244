//! A git repo to copy from, and how much of it may be held.

use std::path::{Path, PathBuf};

use crate::commits::refs::RefsState;

/// A history that a remote has too is held whole only up to this size.
const MAX_WHOLE_WITH_REMOTE: u64 = 64 << 20;
/// Git's packs also hold objects that no ref reaches. So a history is tried even if its packs are
/// up to this much over a limit.
const UNREACHABLE_ALLOWANCE: u64 = 64 << 20;
/// A repo up to this size is copied in about a second.
const SMALL_REPO: u64 = 16 << 20;

/// How much of a repo's history the store holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    /// All that no remote's default branch reaches.
    Unpushed,
    /// Even that is too large, so only the commits that were made since watching began.
    SinceWatching,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub max_git_size: u64,
    pub max_store_size: u64,
}

#[derive(Clone)]
pub(crate) struct Source {
    /// Git's `objects` directory.
    pub objects: PathBuf,
    pub state: RefsState,
    pub limits: Limits,
}

impl Source {
    /// The most that the whole history may take. None if its packs are far larger than that.
    pub(super) fn room_for_whole_history(&self) -> Option<u64> {
        let Limits { max_git_size, max_store_size } = self.limits;
        let mut room = max_git_size.min(max_store_size / 2);
        if !self.state.remote_default_tips().is_empty() {
            room = room.min(MAX_WHOLE_WITH_REMOTE);
        }
        (self.bytes_in("pack") <= room + UNREACHABLE_ALLOWANCE).then_some(room)
    }

    pub(super) fn is_small(&self) -> bool {
        // Ids are evenly spread, so a few of the 256 directories stand for all.
        let samples = ["17", "5a", "93", "e4"];
        let loose = samples.iter().map(|name| self.count_in(name)).sum::<u64>() * 64;
        const TYPICAL_LOOSE_BYTES: u64 = 4 << 10;
        self.bytes_in("pack") + loose * TYPICAL_LOOSE_BYTES <= SMALL_REPO
    }

    fn bytes_in(&self, dir: &str) -> u64 {
        self.files_in(dir).filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum()
    }

    fn count_in(&self, dir: &str) -> u64 {
        self.files_in(dir).count() as u64
    }

    /// The files in that directory of this repo, and of the repos whose objects it borrows.
    fn files_in(&self, dir: &str) -> impl Iterator<Item = std::fs::DirEntry> {
        let alternates =
            std::fs::read_to_string(self.objects.join("info/alternates")).unwrap_or_default();
        let others = alternates.lines().map(|line| self.objects.join(Path::new(line)));
        let dirs: Vec<PathBuf> =
            others.chain([self.objects.clone()]).map(|objects| objects.join(dir)).collect();
        dirs.into_iter().filter_map(|dir| dir.read_dir().ok()).flatten().flatten()
    }
}
