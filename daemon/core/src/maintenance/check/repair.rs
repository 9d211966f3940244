//! Stores lost files again from other copies, or takes them out of their checkpoints.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::Path;

use ckpt_api::{Part, Reason};

use super::find::Lost;
use super::packs;
use crate::error::Result;
use crate::fs::DirHandle;
use crate::git::{GitDirs, Reader};
use crate::maintenance::purge::erase::Eraser;
use crate::model::{EntryKind, GitState, ObjectId, RelPath, skipped_to_wire};
use crate::store::{GcGuard, HistoryLock, Rewrite, RewrittenCheckpoint, Store};
use crate::tree::Trees;

/// How many of the checkpoints' commits are searched, and also how many of the latest.
const MAX_COMMITS: usize = 50;
const MAX_FILE_SIZE: u64 = 512 << 20;

/// Looks for one repo's lost files in its directory and in its git objects. A copy is used only if
/// it has the right hash. `guard` must be the one under which they were found.
pub fn repair_from(guard: &GcGuard<'_>, root: &Path, lost: &[Lost]) -> Result<()> {
    for pack in lost.iter().filter(|lost| lost.part == Part::Commits) {
        match packs::copy_again(guard, root, pack) {
            // The pack stays lost, and the next check reports it.
            Err(error) if error.is_from_git() => {}
            outcome => outcome?,
        }
    }
    let mut files: Vec<&Lost> = lost.iter().collect();
    files.retain(|lost| matches!(lost.part, Part::File | Part::Staged));
    for file in &files {
        // A scan would miss a file that is ignored by now.
        if guard.is_damaged(file.id)
            && let Some(bytes) = read_file(root, &file.path)
        {
            store_if_lost(guard, bytes)?;
        }
    }
    files.retain(|file| guard.is_damaged(file.id));
    if !files.is_empty()
        && let Some(git) = GitDirs::find(root)
    {
        // If git fails, the files stay lost, and the next check reports them.
        let _ = git.read(|git| repair_from_git(guard, git, &files));
    }
    Ok(())
}

fn store_if_lost(store: &Store, bytes: Vec<u8>) -> Result<()> {
    let batch = store.batch();
    if store.is_damaged(ObjectId::of(&bytes)) {
        batch.put(bytes)?;
    }
    batch.flush()
}

fn read_file(root: &Path, path: &RelPath) -> Option<Vec<u8>> {
    let folder = DirHandle::open_root(root).ok()??.descend(&path.parent()).ok()??;
    let stat = folder.stat(path.name()).ok()??;
    if stat.kind != Some(EntryKind::File) || stat.size > MAX_FILE_SIZE {
        return None;
    }
    let mut bytes = Vec::new();
    folder.open_file(path.name()).ok()??.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn repair_from_git(guard: &GcGuard<'_>, git: &dyn Reader, lost: &[&Lost]) -> Result<()> {
    let paths: BTreeSet<&RelPath> = lost.iter().map(|lost| &lost.path).collect();
    let records = || lost.iter().flat_map(|lost| &lost.needed_by);
    let heads: BTreeSet<_> =
        records().filter_map(|record| record.details.head.clone()?.head).collect();
    let mut commits: Vec<String> = heads.into_iter().take(MAX_COMMITS).collect();
    // What a checkpoint held as an edit has often been committed since.
    if let Some(head) = git.head()?.head {
        commits.extend(git.commits(None, &head, MAX_COMMITS)?.into_iter().map(|commit| commit.id));
    }

    let mut blobs = BTreeSet::new();
    let index = git.index().map(|index| index.entries);
    for listing in commits.iter().map(|commit| git.files_of(commit)).chain([index]) {
        let mut files = listing.unwrap_or_default();
        files.retain(|file| paths.contains(&file.path));
        blobs.extend(files.into_iter().map(|file| hex::encode(file.oid)));
    }
    let git_states: BTreeSet<_> = records().filter_map(|record| record.snapshot.git).collect();
    for id in git_states {
        let mut index = guard.json::<GitState>(id).unwrap_or_default().index;
        index.retain(|staged| paths.contains(&staged.path));
        blobs.extend(index.into_iter().flat_map(|staged| staged.entries).map(|entry| entry.oid));
    }
    let blobs: Vec<&str> = blobs.iter().map(String::as_str).collect();
    git.blobs(&blobs, MAX_FILE_SIZE, &mut |_, bytes| store_if_lost(guard, bytes))
}

/// Takes a lost file, directory or pack out of the checkpoints that have it, so that the rest of them
/// can be restored. No checkpoint may be added to the repo meanwhile.
pub fn drop_lost(store: &Store, history: &HistoryLock<'_>, lost: &Lost) -> Result<()> {
    if lost.part == Part::Commits {
        return packs::forget(store, lost);
    }
    let batch = store.batch();
    let mut eraser = Eraser::new(&batch, std::slice::from_ref(&lost.path));
    let mut rewrite = Rewrite::default();
    let mut rewritten_ids = HashSet::new();
    for mut record in store.all_checkpoints(history.repo())?.into_iter().rev() {
        let old = record.snapshot;
        if let Ok(Some(entry)) = batch.guard.entry_at(old.tree, &lost.path)
            && entry.id == lost.id
            && let Some(erased) = eraser.erase(old.tree)?
        {
            // The context may be lost too.
            let context = erased.omit_in(&batch, old.context, Reason::Damaged);
            record.snapshot.context = context.unwrap_or(old.context);
            record.snapshot.tree = erased.tree;
            record.details.files = erased.files;
            record.details.skipped.push(skipped_to_wire(&(lost.path.clone(), Reason::Damaged)));
            rewritten_ids.insert(record.id.clone());
        }
        // The steps on either side of it now change other paths.
        if record.parent.iter().chain([&record.id]).any(|id| rewritten_ids.contains(id)) {
            record.details.step.paths = None;
            rewrite.checkpoints.push(RewrittenCheckpoint { old_tree: old.tree, record });
        }
    }
    batch.rewrite(history, &rewrite)
}
