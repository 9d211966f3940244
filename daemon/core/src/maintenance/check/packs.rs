//! Repairs the saved packs of git's objects.

use std::collections::BTreeSet;
use std::path::Path;

use super::find::Lost;
use crate::cancellation::Cancellation;
use crate::commits::copy::Packer;
use crate::commits::refs::RefsReader;
use crate::commits::scratch::ScratchRepo;
use crate::error::Result;
use crate::git::GitDirs;
use crate::store::{GcGuard, Store};

/// Copies the commits of a lost pack again, if git still has all of them.
pub(super) fn copy_again(guard: &GcGuard<'_>, root: &Path, lost: &Lost) -> Result<()> {
    let Some(git) = GitDirs::find(&lost.path.parent().on_disk(root)) else { return Ok(()) };
    let setup = RefsReader::read_once(&git)?.setup;
    let scratch = ScratchRepo::new(guard, &setup, &[git.common.join("objects")])?;
    for pack in guard.packs(None)?.into_iter().filter(|pack| pack.data == Some(lost.id)) {
        let commits = guard.commits_in(pack.id)?;
        let commits: Vec<&str> = commits.iter().map(String::as_str).collect();
        let bases: Vec<&str> = pack.bases.iter().map(|base| base.id.as_str()).collect();
        let cancellation = &Cancellation::default();
        let mut packer = Packer {
            store: guard,
            key: pack.key,
            git: &scratch,
            shallow: &setup.shallow,
            room: u64::MAX,
            cancellation,
        };
        packer.copy(&commits, &bases, false)?;
        // The new pack may have the same bytes, and then has healed the old one.
        if guard.is_damaged(lost.id)
            && packer.held_or_purged(commits.iter().copied())?.len() == commits.len()
        {
            guard.retire_packs(&[pack.id].into(), false)?;
        }
    }
    Ok(())
}

/// Gives up on a lost pack, so that its commits count as not saved.
pub(super) fn forget(store: &Store, lost: &Lost) -> Result<()> {
    let packs = store.gc_guard().packs(None)?.into_iter().filter(|pack| pack.data == Some(lost.id));
    store.retire_packs(&BTreeSet::from_iter(packs.map(|pack| pack.id)), false)
}
