//! A path that ends in a symlink means the link itself, but the user may have meant its target.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ckpt_api::text::escape;
use ckpt_core::model::{EntryKind, ObjectId, RelPath, Scope};
use ckpt_core::store::{GcGuard, Store};
use ckpt_core::tree::Trees;

use super::on_disk::{follow_links, real_spelling};
use crate::error::Result;
use crate::repos::repo::Repo;

/// Restoring a symlink that is already as `tree` has it would do nothing, so its target is
/// added to the scope. Returns a warning for each target that the tree does not hold.
pub fn add_link_targets(
    guard: &GcGuard<'_>,
    repo: &Repo,
    scope: &mut Scope,
    tree: ObjectId,
) -> Result<Vec<String>> {
    let root = repo.root();
    let mut warnings = Vec::new();
    for link in scope.0.clone() {
        let Ok(text) = link.on_disk(&root).read_link() else { continue };
        let saved = guard.entry_at(tree, &link)?.filter(|e| e.kind == EntryKind::Symlink);
        if saved.is_none_or(|saved| saved.id != ObjectId::of(text.as_os_str().as_bytes())) {
            continue;
        }
        let target = follow_links(&link.on_disk(&root));
        if let Some(inside) = RelPath::below(&root, &target) {
            let inside = real_spelling(&root, &inside).unwrap_or(inside);
            if guard.entry_at(tree, &inside)?.is_some() {
                scope.0.push(inside);
                continue;
            }
        }
        warnings.push(format!(
            "{link} is a symlink, and what it leads to was not restored: {}",
            display_path(&root, &target)
        ));
    }
    Ok(warnings)
}

/// The warning for a purge of `path`, if it is a symlink now or was one when it was last saved.
pub fn symlink_warning(store: &Store, repo: &Repo, path: &RelPath) -> Result<Option<String>> {
    let root = repo.root();
    let text = match path.on_disk(&root).read_link() {
        Ok(text) => Some(text),
        Err(_) => last_saved_link(store, repo, path)?,
    };
    let Some(text) = text else { return Ok(None) };
    let target = display_path(&root, &follow_links(&path.parent().on_disk(&root).join(text)));
    Ok(Some(format!(
        "{path} is a symlink, so only the link is erased. What it leads to stays in any checkpoint that holds it, until {target} is purged too."
    )))
}

fn last_saved_link(store: &Store, repo: &Repo, path: &RelPath) -> Result<Option<PathBuf>> {
    let guard = store.gc_guard();
    for record in store.timeline(&repo.id, None) {
        let Some(entry) = guard.entry_at(record?.snapshot.tree, path)? else { continue };
        if entry.kind != EntryKind::Symlink {
            break;
        }
        return Ok(Some(OsStr::from_bytes(&guard.bytes(entry.id)?).into()));
    }
    Ok(None)
}

fn display_path(root: &Path, path: &Path) -> String {
    match RelPath::below(root, path) {
        Some(inside) => inside.to_string(),
        None => escape(path.as_os_str().as_bytes()),
    }
}
