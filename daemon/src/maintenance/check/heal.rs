//! Looks for the contents of damaged objects in work trees and in git. A hash decides whether they are the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use ckpt_api::Part;
use ckpt_core::fs::DirHandle;
use ckpt_core::git::{GitDirs, Reader};
use ckpt_core::model::{EntryKind, GitState, ObjectId, RelPath};
use ckpt_core::store::Store;
use ckpt_core::working_copy::Depth;

use super::survey::Lost;
use crate::error::Result;
use crate::repos::Daemon;

/// Of how many commits the files are listed: those of the checkpoints, and the latest.
const MAX_COMMITS: usize = 50;
const MAX_BLOB: u64 = 512 << 20;

pub fn heal(daemon: &Arc<Daemon>, lost: &[Lost]) -> Result<()> {
    let store = &daemon.store;
    // A walk stores afresh whatever it finds that is marked as damaged, under any name.
    for repo in daemon.registry.all().iter().filter(|repo| repo.is_watched()) {
        let _ = repo.lock(daemon).and_then(|mut work| work.refresh(Depth::Walk));
    }
    for of_one_repo in lost.chunk_by(|a, b| a.repo.id == b.repo.id) {
        let root = of_one_repo[0].repo.root();
        let still = || {
            of_one_repo.iter().filter(|lost| {
                matches!(lost.part, Part::File | Part::Staged) && store.is_damaged(lost.id)
            })
        };
        for lost in still() {
            // It may be ignored by now.
            on_disk(&root, &lost.path).map_or(Ok(()), |bytes| offer(store, bytes))?;
        }
        if let Some(git) = GitDirs::find(&root) {
            let _ = git.read(|git| from_git(store, git, &still().collect::<Vec<_>>()));
        }
    }
    Ok(())
}

fn offer(store: &Store, bytes: Vec<u8>) -> ckpt_core::Result<()> {
    let batch = store.batch();
    if store.is_damaged(ObjectId::of(&bytes)) {
        batch.put(bytes)?;
    }
    batch.flush()
}

fn on_disk(root: &std::path::Path, path: &RelPath) -> Option<Vec<u8>> {
    let folder = DirHandle::open_root(root).ok()??.descend(&path.parent()).ok()??;
    let stat = folder.stat(path.name()).ok()??;
    if stat.kind != Some(EntryKind::File) || stat.size > MAX_BLOB {
        return None;
    }
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut folder.open_file(path.name()).ok()??, &mut bytes)
        .ok()
        .map(|_| bytes)
}

fn from_git(store: &Store, git: &dyn Reader, lost: &[&Lost]) -> ckpt_core::Result<()> {
    if lost.is_empty() {
        return Ok(());
    }
    let paths: BTreeSet<&RelPath> = lost.iter().map(|lost| &lost.path).collect();
    let mut blobs = BTreeSet::new();
    let records = || lost.iter().flat_map(|lost| &lost.needed_by);
    let then: BTreeSet<String> =
        records().filter_map(|record| record.details.head.clone()?.head).collect();
    // What a checkpoint held as an edit has often been committed since.
    let since = git
        .head()?
        .head
        .map(|head| git.commits(None, &head, MAX_COMMITS))
        .transpose()?
        .unwrap_or_default();
    let commits =
        then.into_iter().take(MAX_COMMITS).chain(since.into_iter().map(|commit| commit.id));
    for listing in
        commits.map(|commit| git.files_of(&commit)).chain([git.index().map(|index| index.entries)])
    {
        blobs.extend(
            listing
                .into_iter()
                .flatten()
                .filter(|file| paths.contains(&file.path))
                .map(|file| hex::encode(file.oid)),
        );
    }
    for id in records().filter_map(|record| record.snapshot.git).collect::<BTreeSet<_>>() {
        let staged = store
            .gc_guard()
            .json::<GitState>(id)
            .unwrap_or_default()
            .index
            .into_iter()
            .filter(|staged| paths.contains(&staged.path));
        blobs.extend(staged.flat_map(|staged| staged.entries).map(|entry| entry.oid));
    }
    git.blobs(&blobs.iter().map(String::as_str).collect::<Vec<_>>(), MAX_BLOB, &mut |_, bytes| {
        offer(store, bytes)
    })
}
