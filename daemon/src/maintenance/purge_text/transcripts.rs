//! Finds and erases a text in the copies of agents' conversations.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ckpt_core::model::RepoId;
use ckpt_core::store::{HistoryLock, Store};

use super::secret::{Fields, Secret};
use crate::error::Result;

/// The agents' own files whose copies hold the text.
pub fn files_holding(store: &Store, repo: &RepoId, secret: &Secret) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for stored in store.transcript_pieces(repo, None)? {
        if !files.contains(&stored.piece.file) && erased(store, stored.seq, secret)?.is_some() {
            files.insert(stored.piece.file);
        }
    }
    Ok(files)
}

pub fn erase(
    store: &Store,
    history: &HistoryLock<'_>,
    repo: &RepoId,
    secret: &Secret,
) -> Result<()> {
    for stored in store.transcript_pieces(repo, None)? {
        if let Some(text) = erased(store, stored.seq, secret)? {
            store.replace_transcript_text(history, stored.seq, text.as_bytes())?;
        }
    }
    Ok(())
}

/// A piece without the text, if it holds it. Its lines stay JSON, so that it can still be forked.
fn erased(store: &Store, seq: i64, secret: &Secret) -> Result<Option<String>> {
    let text = store.transcript_text(seq)?.unwrap_or_default();
    let mut erased = String::new();
    let mut holds_it = false;
    for line in String::from_utf8_lossy(&text).lines() {
        let mut line = line.to_owned();
        holds_it |= secret.erase_in_document(&mut line, Fields::Except(&[]));
        // That leaves the keys of objects.
        holds_it |= secret.erase(&mut line);
        erased += &line;
        erased.push('\n');
    }
    Ok(holds_it.then_some(erased))
}
