//! Paths inside a repo.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use ckpt_api::WirePath;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::bytes::Bytes;

/// Directories nested deeper than this are listed as skipped. It bounds every
/// recursion over a tree.
pub(crate) const MAX_DEPTH: usize = 200;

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

    /// Whether it stays inside its repo and out of `.git`. The root does.
    pub(crate) fn is_safe(&self) -> bool {
        self.is_root() || self.0.split_str("/").all(is_safe_name)
    }

    /// The rest of the path, if it is `dir` or lies under it.
    pub(crate) fn strip(&self, dir: &Self) -> Option<&[u8]> {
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

    /// The same, but the root is `.` and not empty.
    pub fn to_wire_with_dot(&self) -> WirePath {
        WirePath::from_bytes(if self.is_root() { b"." } else { &self.0 })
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
pub(crate) fn is_other_vcs_name(name: &[u8]) -> bool {
    matches!(name, b".jj" | b".hg" | b".svn" | b".sl")
}

/// Folds letter case and Unicode form, so that two names which a case-insensitive file system
/// treats as one compare equal.
pub fn folded(name: &[u8]) -> Vec<u8> {
    match str::from_utf8(name) {
        Ok(text) if !text.is_ascii() => {
            text.chars().flat_map(char::to_lowercase).nfd().collect::<String>().into_bytes()
        }
        _ => name.to_ascii_lowercase(),
    }
}

/// Whether a name stays in its directory and out of `.git`.
pub(crate) fn is_safe_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && name.find_byteset(b"/\0").is_none() && !is_git_name(name)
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
    fn any_bytes_survive_json() {
        for path in [RelPath::new("é"), RelPath::new(b"\xff/a")] {
            let json = serde_json::to_string(&path).unwrap();
            assert_eq!(serde_json::from_str::<RelPath>(&json).unwrap(), path);
        }
    }
}
