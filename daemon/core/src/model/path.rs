//! Paths inside a repo.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use ckpt_api::WirePath;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::{Bytes, ObjectId, Trees};
use crate::error::{Error, Result};

/// Directories nested deeper than this are listed as skipped. It bounds every
/// recursion over a tree.
pub const MAX_DEPTH: usize = 200;

/// Names joined by `/`, relative to a repo's root, which is the empty path.
/// A directory sorts before everything in it.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RelPath(Bytes);

impl RelPath {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }

    /// The part of `path` below `root`.
    pub fn below(root: &Path, path: &Path) -> Option<Self> {
        path.strip_prefix(root).ok().map(|rest| Self::new(rest.as_os_str().as_bytes()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn join(&self, name: &[u8]) -> Self {
        let separator: &[u8] = if self.is_root() || name.is_empty() { b"" } else { b"/" };
        Self([self.as_bytes(), separator, name].concat().into())
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split_str("/").filter(|name| !name.is_empty())
    }

    pub fn name(&self) -> &[u8] {
        self.0.rsplit_once_str("/").map_or(self.as_bytes(), |(_, name)| name)
    }

    /// The directory that holds it; the root for the root.
    pub fn parent(&self) -> Self {
        self.0.rsplit_once_str("/").map_or_else(Self::root, |(parent, _)| Self::new(parent))
    }

    /// The directories above it, nearest first, without the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self.parent()), |dir| Some(dir.parent()))
            .take_while(|dir| !dir.is_root())
    }

    /// The rest of the path, if it is `dir` or lies under it.
    pub fn strip(&self, dir: &Self) -> Option<&[u8]> {
        match self.0.strip_prefix(dir.as_bytes())? {
            rest if dir.is_root() || rest.is_empty() => Some(rest),
            rest => rest.strip_prefix(b"/"),
        }
    }

    pub fn is_within(&self, dir: &Self) -> bool {
        self.strip(dir).is_some()
    }

    pub fn on_disk(&self, root: &Path) -> PathBuf {
        if self.is_root() { root.to_owned() } else { root.join(OsStr::from_bytes(&self.0)) }
    }

    pub fn to_wire(&self) -> WirePath {
        WirePath::from_bytes(&self.0)
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&if self.is_root() { ".".into() } else { ckpt_api::text::escape(self.as_bytes()) })
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Whether a name would reach git's own directory on this platform's usual file system.
pub fn is_git_name(name: &[u8]) -> bool {
    if cfg!(target_os = "macos") { name.eq_ignore_ascii_case(b".git") } else { name == b".git" }
}

/// Whether a directory of this name holds the state of Jujutsu, Mercurial, Subversion or Sapling.
pub fn is_other_vcs_name(name: &[u8]) -> bool {
    matches!(name, b".jj" | b".hg" | b".svn" | b".sl")
}

/// The same for all the spellings that a case-insensitive file system takes for one name.
pub fn folded(name: &[u8]) -> Vec<u8> {
    match str::from_utf8(name) {
        Ok(text) if !text.is_ascii() => {
            text.chars().flat_map(char::to_lowercase).nfd().collect::<String>().into_bytes()
        }
        _ => name.to_ascii_lowercase(),
    }
}

/// Collects the spellings that trees have for a path: those that are the same when [`folded`].
pub struct Spellings {
    names: Vec<Vec<u8>>,
    /// Trees share most of their directories, and each is searched once.
    searched: HashSet<(RelPath, ObjectId)>,
    pub found: BTreeSet<RelPath>,
}

impl Spellings {
    pub fn of(path: &RelPath) -> Self {
        let names = path.names().map(folded).collect();
        Self { names, searched: HashSet::new(), found: BTreeSet::new() }
    }

    pub fn search(&mut self, trees: &impl Trees, root: ObjectId) -> Result<()> {
        let mut pending = vec![(RelPath::root(), root)];
        while let Some((dir, id)) = pending.pop() {
            let depth = dir.names().count();
            let Some(wanted) = self.names.get(depth) else { continue };
            if !self.searched.insert((dir.clone(), id)) {
                continue;
            }
            for (name, entry) in &trees.tree(id)?.0 {
                if folded(name) != *wanted {
                    continue;
                }
                if depth + 1 == self.names.len() {
                    self.found.insert(dir.join(name));
                } else if entry.is_dir() {
                    pending.push((dir.join(name), entry.id));
                }
            }
        }
        Ok(())
    }
}

/// Whether a name stays in its directory and out of `.git`.
pub fn is_safe_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && name.find_byteset(b"/\0").is_none() && !is_git_name(name)
}

/// The paths that a command is limited to. With none, it is the whole repo.
#[derive(Clone, Debug, Default)]
pub struct Scope(pub Vec<RelPath>);

impl Scope {
    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, path: &RelPath) -> bool {
        self.is_whole() || self.0.iter().any(|named| path.is_within(named))
    }

    /// Whether anything that it covers is, or lies under, `dir`.
    pub fn reaches(&self, dir: &RelPath) -> bool {
        self.covers(dir) || self.0.iter().any(|named| named.is_within(dir))
    }

    /// Fails on a path that none of the trees has, which is most likely a slip. Of several
    /// spellings of one path, one is enough.
    pub fn require_in(&self, trees: &impl Trees, roots: &[ObjectId]) -> Result<()> {
        let mut held = HashSet::new();
        for path in &self.0 {
            for &root in roots {
                if path.is_root() || trees.entry_at(root, path)?.is_some() {
                    held.insert(folded(path.as_bytes()));
                }
            }
        }
        match self.0.iter().find(|path| !held.contains(&folded(path.as_bytes()))) {
            Some(path) => Err(Error::NotInCheckpoint { path: path.clone() }),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containment_goes_by_whole_names() {
        let path = RelPath::new("src/lib.rs");
        assert_eq!(path.strip(&RelPath::new("src")), Some(&b"lib.rs"[..]));
        assert!(path.is_within(&RelPath::root()) && path.is_within(&path));
        assert!(!path.is_within(&RelPath::new("sr")));
    }

    #[test]
    fn spellings_differ_only_in_case_and_unicode_form() {
        let trees = crate::model::testing::Memory::default();
        let mut spellings = Spellings::of(&RelPath::new("src/\u{e9}"));
        let first = trees.build(&[("Src/e\u{301}", ""), ("Src/e", ""), ("src", "")]);
        let second = trees.build(&[("SRC/\u{c9}/x", ""), ("lib/\u{e9}", "")]);
        spellings.search(&trees, first).unwrap();
        spellings.search(&trees, second).unwrap();
        let expected = ["SRC/\u{c9}", "Src/e\u{301}"].map(RelPath::new);
        assert_eq!(spellings.found, BTreeSet::from(expected));
    }

    #[test]
    fn any_bytes_survive_json() {
        for path in [RelPath::new("é"), RelPath::new(b"\xff/a")] {
            let json = serde_json::to_string(&path).unwrap();
            assert_eq!(serde_json::from_str::<RelPath>(&json).unwrap(), path);
        }
    }
}
