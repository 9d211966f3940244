//! How the file system resolves a path: where its symlinks lead, and how its names are really spelled.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use ckpt_core::fs::DirHandle;
use ckpt_core::model::{RelPath, folded};
use unicode_normalization::UnicodeNormalization;

/// The same limit as Linux has.
const MAX_LINKS: usize = 40;

/// Follows every symlink in an absolute path, even one whose target has been deleted.
pub fn follow_links(path: &Path) -> PathBuf {
    let mut links_left = MAX_LINKS;
    follow_from(PathBuf::new(), path, &mut links_left)
}

fn follow_from(mut real: PathBuf, path: &Path, links_left: &mut usize) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                real.pop();
            }
            name => {
                real.push(name);
                if *links_left > 0
                    && let Ok(target) = real.read_link()
                {
                    *links_left -= 1;
                    real.pop();
                    real = follow_from(real, &target, links_left);
                }
            }
        }
    }
    real
}

/// Resolves each `..` as the system does: `link/..` is the directory above the link's target.
/// Symlinks after the last `..` are not followed.
pub fn resolve_dots(path: &Path) -> PathBuf {
    let components: Vec<Component<'_>> = path.components().collect();
    let Some(last) = components.iter().rposition(|&name| name == Component::ParentDir) else {
        return components.iter().collect();
    };
    let (head, tail) = components.split_at(last + 1);
    let mut resolved = follow_links(&head.iter().collect::<PathBuf>());
    resolved.extend(tail);
    resolved
}

/// The path as the directories list it. None unless it can be reached without following a symlink.
pub fn real_spelling(root: &Path, path: &RelPath) -> Option<RelPath> {
    let mut folder = DirHandle::open_root(root).ok()?;
    let mut real = RelPath::root();
    for name in path.names() {
        let dir = folder?;
        dir.stat(name).ok()??;
        // Listing a large directory is slow, and only a file system that folds names needs it.
        let may_fold = variants(name).any(|other| matches!(dir.stat(&other), Ok(Some(_))));
        let other = if may_fold { dir.other_spelling(name).ok()? } else { None };
        real = real.join(other.as_deref().unwrap_or(name));
        folder = dir.open(name).unwrap_or(None);
    }
    Some(real)
}

/// Whether another spelling of an existing path reaches it too.
pub fn has_aliases(root: &Path, path: &RelPath) -> bool {
    let is_alias = |at: &RelPath, name: &[u8]| {
        real_spelling(root, &at.parent().join(name)).as_ref() == Some(at)
    };
    std::iter::once(path.clone())
        .chain(path.ancestors())
        .any(|at| variants(at.name()).any(|name| is_alias(&at, &name)))
}

/// The paths on disk that differ from `path` at most in letter case and Unicode form.
pub fn similar(root: &Path, path: &RelPath) -> BTreeSet<RelPath> {
    let Ok(Some(root)) = DirHandle::open_root(root) else { return BTreeSet::new() };
    let mut found = BTreeSet::from([RelPath::root()]);
    for wanted in path.names().map(folded) {
        for dir in std::mem::take(&mut found) {
            let Ok(Some(folder)) = root.descend(&dir) else { continue };
            for name in folder.list().unwrap_or_default() {
                if folded(&name) == wanted {
                    found.insert(dir.join(&name));
                }
            }
        }
    }
    found
}

/// Other spellings of a name, enough to find out whether a file system tells them apart.
fn variants(name: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut all = BTreeSet::from([name.to_ascii_lowercase(), name.to_ascii_uppercase()]);
    if let Ok(text) = str::from_utf8(name) {
        let forms =
            [text.to_lowercase(), text.to_uppercase(), text.nfc().collect(), text.nfd().collect()];
        all.extend(forms.map(String::into_bytes));
    }
    all.remove(name);
    all.into_iter()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn with_links(links: &[(&str, &str)]) -> (tempfile::TempDir, PathBuf) {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        for (name, target) in links {
            symlink(target, top.join(name)).unwrap();
        }
        (dir, top)
    }

    #[test]
    fn a_chain_of_links_is_followed_to_a_target_that_is_gone() {
        let (_dir, top) = with_links(&[("one", "two/b"), ("two", "gone/a")]);
        assert_eq!(follow_links(&top.join("one/x")), top.join("gone/a/b/x"));
    }

    #[test]
    fn a_loop_of_links_ends() {
        let (_dir, top) = with_links(&[("loop", "loop")]);
        assert_eq!(follow_links(&top.join("loop")), top.join("loop"));
    }

    #[test]
    fn only_the_links_before_the_last_dots_are_followed() {
        let (_dir, top) = with_links(&[("link", "a/b")]);
        assert_eq!(resolve_dots(&top.join("link/../x")), top.join("a/x"));
        assert_eq!(resolve_dots(&top.join("a/../link/./x")), top.join("link/x"));
    }
}
