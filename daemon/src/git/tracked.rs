//! The paths in git's index, packed tightly, since they stay in memory.

use super::Listed;
use crate::model::diff::pair_up;
use crate::model::{GITLINK, RelPath, is_safe_name};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tracked {
    bytes: Vec<u8>,
    /// Each path's range in `bytes`, sorted by path.
    spans: Vec<(u32, u32)>,
    submodules: Vec<RelPath>,
}

impl Tracked {
    pub(super) fn new(index: &[Listed]) -> Self {
        let mut paths: Vec<&[u8]> = index.iter().map(|entry| entry.path.as_bytes()).collect();
        paths.sort();
        paths.dedup();
        let spans = paths.iter().scan(0u32, |end, path| {
            let start = std::mem::replace(end, end.saturating_add(path.len() as u32));
            Some((start, *end))
        });
        let submodules =
            index.iter().filter(|entry| entry.mode == GITLINK).map(|entry| entry.path.clone());
        Self { spans: spans.collect(), bytes: paths.concat(), submodules: submodules.collect() }
    }

    fn path(&self, &(start, end): &(u32, u32)) -> &[u8] {
        &self.bytes[start as usize..end as usize]
    }

    fn first_from(&self, path: &[u8]) -> Option<&[u8]> {
        let at = self.spans.partition_point(|span| self.path(span) < path);
        self.spans.get(at).map(|span| self.path(span))
    }

    pub fn contains(&self, path: &[u8]) -> bool {
        self.first_from(path) == Some(path)
    }

    /// A directory in the place of a tracked file is not tracked.
    pub fn holds(&self, path: &[u8], is_dir: bool) -> bool {
        if is_dir {
            self.submodules.iter().any(|known| known.as_bytes() == path)
        } else {
            self.contains(path)
        }
    }

    pub fn has_files_under(&self, dir: &[u8]) -> bool {
        let prefix = [dir, b"/"].concat();
        self.first_from(&prefix).is_some_and(|path| path.starts_with(&prefix))
    }

    /// The paths that only one of the two has, and the submodules, which may have been files.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = RelPath> + 'a {
        let paths = |tracked: &'a Self| tracked.spans.iter().map(|span| tracked.path(span));
        let files = pair_up(paths(self), paths(other), Ord::cmp).filter_map(|(a, b)| a.xor(b));
        let all =
            files.map(RelPath::new).chain(self.submodules.iter().chain(&other.submodules).cloned());
        // Nothing checks the names in an index when it is read.
        all.filter(|path| path.as_bytes().split(|&byte| byte == b'/').all(is_safe_name))
    }
}
