//! The paths in git's index, packed tightly, since they stay in memory.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::config::Settings;
use super::index::IndexEntry;
use crate::model::{GITLINK, RelPath, folded, is_safe_name};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Tracked {
    bytes: Vec<u8>,
    /// Each path's range in `bytes`, sorted by path.
    spans: Vec<(u32, u32)>,
    submodules: Vec<RelPath>,
    spelling: Spelling,
    /// The same paths as comparison keys, unless the spelling is exact.
    keys: Option<Box<Tracked>>,
}

/// How loosely git matches a name on disk with a name in its index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Spelling {
    #[default]
    Exact,
    AnyUnicodeForm,
    AnyCase,
}

impl Spelling {
    pub fn of(settings: &Settings) -> Self {
        if settings.ignore_case {
            Self::AnyCase
        } else if settings.precompose_unicode {
            Self::AnyUnicodeForm
        } else {
            Self::Exact
        }
    }

    fn key(self, path: &[u8]) -> Vec<u8> {
        // Name by name, so that one that is not UTF-8 does not change the key of the others.
        let names =
            path.split(|&byte| byte == b'/').map(|name| match (self, str::from_utf8(name)) {
                (Self::AnyCase, _) => folded(name),
                (Self::AnyUnicodeForm, Ok(text)) => text.nfd().collect::<String>().into_bytes(),
                _ => name.to_vec(),
            });
        names.collect::<Vec<_>>().join(&b'/')
    }
}

impl Tracked {
    pub(super) fn new(index: &[IndexEntry], spelling: Spelling) -> Self {
        let keys = (spelling != Spelling::Exact).then(|| {
            let keyed = |entry: &IndexEntry| IndexEntry {
                path: RelPath::new(spelling.key(entry.path.as_bytes())),
                mode: entry.mode,
                ..IndexEntry::default()
            };
            Box::new(Self::new(&index.iter().map(keyed).collect::<Vec<_>>(), Spelling::Exact))
        });
        let mut paths: Vec<&[u8]> = index.iter().map(|entry| entry.path.as_bytes()).collect();
        paths.sort();
        paths.dedup();
        let spans = paths.iter().scan(0u32, |end, path| {
            let start = std::mem::replace(end, end.saturating_add(path.len() as u32));
            Some((start, *end))
        });
        let gitlinks = index.iter().filter(|entry| entry.mode == GITLINK);
        let submodules = gitlinks.map(|entry| entry.path.clone()).collect();
        Self { spans: spans.collect(), bytes: paths.concat(), submodules, spelling, keys }
    }

    /// Whether each tracked file has the same name on disk as in the index.
    pub fn is_spelled_exactly(&self) -> bool {
        self.keys.is_none()
    }

    fn path(&self, &(start, end): &(u32, u32)) -> &[u8] {
        &self.bytes[start as usize..end as usize]
    }

    pub(super) fn path_at(&self, place: usize) -> &[u8] {
        self.path(&self.spans[place])
    }

    /// The places, in sorted order, of the paths under a directory.
    pub(super) fn places_under(&self, dir: &RelPath) -> Range<usize> {
        if dir.is_root() {
            return 0..self.spans.len();
        }
        // `0` is the character after `/`.
        let [start, end] = [b"/", b"0"].map(|next| {
            let bound = [dir.as_bytes(), next].concat();
            self.spans.partition_point(|span| self.path(span) < bound.as_slice())
        });
        start..end
    }

    fn first_at_or_after(&self, path: &[u8]) -> Option<&[u8]> {
        let at = self.spans.partition_point(|span| self.path(span) < path);
        self.spans.get(at).map(|span| self.path(span))
    }

    pub fn contains(&self, path: &[u8]) -> bool {
        self.first_at_or_after(path) == Some(path)
    }

    /// A directory in the place of a tracked file is not tracked.
    pub fn is_tracked(&self, path: &[u8], is_dir: bool) -> bool {
        let is_listed = if is_dir {
            self.submodules.iter().any(|known| known.as_bytes() == path)
        } else {
            self.contains(path)
        };
        is_listed
            || self
                .keys
                .as_ref()
                .is_some_and(|keys| keys.is_tracked(&self.spelling.key(path), is_dir))
    }

    pub fn has_files_under(&self, dir: &[u8]) -> bool {
        if let Some(keys) = &self.keys {
            return keys.has_files_under(&self.spelling.key(dir));
        }
        let prefix = [dir, b"/"].concat();
        self.first_at_or_after(&prefix).is_some_and(|path| path.starts_with(&prefix))
    }

    /// The paths that only one of the two has, and the submodules, which may have been files.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = RelPath> + 'a {
        let paths = |tracked: &'a Self| tracked.spans.iter().map(|span| tracked.path(span));
        let pairs = paths(self).merge_join_by(paths(other), Ord::cmp);
        let files = pairs.filter(|pair| !pair.is_both()).map(|pair| pair.into_left());
        let submodules = self.submodules.iter().chain(&other.submodules).cloned();
        let all = files.map(RelPath::new).chain(submodules);
        // The names in an index are not validated when it is read.
        all.filter(|path| path.as_bytes().split(|&byte| byte == b'/').all(is_safe_name))
    }
}

/// Takes paths in sorted order. It copies nothing while they are those of an earlier list.
pub(super) struct TrackedBuilder {
    earlier: Arc<Tracked>,
    spelling: Spelling,
    /// How many of the first paths are the same as in `earlier`.
    same: usize,
    /// None until a path differs.
    different: Option<Tracked>,
    submodules: Vec<RelPath>,
}

impl TrackedBuilder {
    pub fn new(earlier: Arc<Tracked>, spelling: Spelling) -> Self {
        Self { earlier, spelling, same: 0, different: None, submodules: Vec::new() }
    }

    /// None if the path is out of order, or if only [`Tracked::new`] can make the list.
    #[inline]
    pub fn push(&mut self, path: &[u8], is_submodule: bool) -> Option<()> {
        if is_submodule {
            self.submodules.push(RelPath::new(path));
        }
        let earlier = self.earlier.spans.get(self.same).map(|span| self.earlier.path(span));
        if self.different.is_none() && earlier == Some(path) {
            self.same += 1;
            return Some(());
        }
        let list = self.diverge()?;
        if list.spans.last().is_some_and(|last| list.path(last) >= path) {
            return None;
        }
        let start = list.bytes.len().try_into().ok()?;
        list.bytes.extend(path);
        list.spans.push((start, list.bytes.len().try_into().ok()?));
        Some(())
    }

    fn diverge(&mut self) -> Option<&mut Tracked> {
        let (earlier, same) = (&self.earlier, self.same);
        let copy_start = || {
            let mut list = Tracked::default();
            list.spans.reserve_exact(earlier.spans.len() + 64);
            list.bytes.reserve_exact(earlier.bytes.len() + 4096);
            list.spans.extend(&earlier.spans[..same]);
            list.bytes
                .extend(&earlier.bytes[..list.spans.last().map_or(0, |span| span.1 as usize)]);
            list
        };
        (self.spelling == Spelling::Exact).then(|| self.different.get_or_insert_with(copy_start))
    }

    pub fn finish(mut self) -> Option<Arc<Tracked>> {
        let earlier = &self.earlier;
        if self.different.is_none()
            && (earlier.spans.len(), &earlier.submodules, earlier.spelling)
                == (self.same, &self.submodules, self.spelling)
        {
            return Some(self.earlier);
        }
        let mut list = std::mem::take(self.diverge()?);
        list.bytes.shrink_to_fit();
        list.spans.shrink_to_fit();
        Some(Arc::new(Tracked { submodules: self.submodules, ..list }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_spellings_match_only_where_git_accepts_them() {
        let index = [IndexEntry { path: RelPath::new("Out/caf\u{e9}"), ..IndexEntry::default() }];
        let cases = [
            (Spelling::Exact, [false, false, false]),
            (Spelling::AnyUnicodeForm, [true, false, false]),
            (Spelling::AnyCase, [true, true, true]),
        ];
        for (spelling, expected) in cases {
            let tracked = Tracked::new(&index, spelling);
            let found = [
                tracked.is_tracked("Out/cafe\u{301}".as_bytes(), false),
                tracked.is_tracked("out/CAF\u{c9}".as_bytes(), false),
                tracked.has_files_under(b"OUT"),
            ];
            assert_eq!(found, expected, "{spelling:?}");
        }
    }
}
