//! Reads the index through gitoxide, which takes a fifth of libgit2's time and knows which
//! directories still match a tree.

use std::io::ErrorKind;
use std::path::Path;
use std::time::UNIX_EPOCH;

use ckpt_api::Result;
use gix_index::entry::Flags;
pub use gix_index::extension::Tree as CachedTree;

use super::{Listed, failure};
use crate::model::RelPath;

#[derive(Default)]
pub struct Index {
    /// In any order.
    pub entries: Vec<Listed>,
    /// The ids that git would give the directories, as far as it has noted them.
    pub trees: Option<CachedTree>,
}

/// Fails for a split or sparse index, which git's plumbing reads.
pub fn read(file: &Path) -> Result<Index> {
    let bytes = match std::fs::read(file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Index::default()),
        bytes => bytes.map_err(failure)?,
    };
    let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
    let (mut state, _) = gix_index::State::from_bytes(
        &bytes,
        UNIX_EPOCH.into(),
        gix_index::hash::Kind::Sha1,
        options,
    )
    .map_err(failure)?;
    drop(bytes);
    if state.link().is_some() || state.is_sparse() {
        return Err(failure("the index is split or sparse"));
    }
    let entries = state.entries().iter().map(|entry| Listed {
        path: RelPath::new(entry.path(&state)),
        stage: entry.stage_raw() as u8,
        mode: entry.mode.bits(),
        oid: entry.id.as_bytes().into(),
        intent_to_add: entry.flags.contains(Flags::INTENT_TO_ADD),
        skip_worktree: entry.flags.contains(Flags::SKIP_WORKTREE),
    });
    Ok(Index { entries: entries.collect(), trees: state.remove_tree() })
}
