//! Finds the checkpoint that a REF names. It takes no lock and writes nothing.

use super::reference::{Base, Reference, id_prefix};
use crate::error::{Error, Result};
use crate::model::{Record, RepoId};
use crate::store::{Filter, Store};

/// How many candidates the error for an ambiguous id lists.
const MAX_CANDIDATES: u32 = 10;

/// Returns None if nothing matches the REF's base. An id finds a checkpoint of any repo, and is the
/// only form that works without `repo`.
pub fn resolve(
    store: &Store,
    repo: Option<&RepoId>,
    reference: &Reference,
) -> Result<Option<Record>> {
    let in_repo = Filter { repo, ..Filter::default() };
    let base = match &reference.base {
        Base::Word(word) => find_by_name_or_id(store, repo, word)?,
        _ if repo.is_none() => None,
        Base::Latest => store.newest(in_repo)?,
        Base::Kind(kind) => store.newest(Filter { kind: Some(*kind), ..in_repo })?,
        Base::Time(time) => store.newest(Filter { made_by: Some(*time), ..in_repo })?,
    };
    let (Some(base), Some(skip)) = (&base, reference.back.checked_sub(1)) else { return Ok(base) };
    match store.newest(Filter { before: Some(base.order), skip, ..Filter::repo(&base.repo) })? {
        None => Err(Error::RefTooFarBack { text: reference.text.clone() }),
        earlier => Ok(earlier),
    }
}

fn find_by_name_or_id(store: &Store, repo: Option<&RepoId>, word: &str) -> Result<Option<Record>> {
    let mut matches = find_by_id(store, repo, word)?;
    if let Some(repo) = repo
        && let Some(named) = store.newest(Filter { name: Some(word), ..Filter::repo(repo) })?
        // A whole id wins over a name, or a name could make a checkpoint unreachable.
        && matches.iter().all(|other| other.id != named.id && other.id.0 != word)
    {
        matches.push(named);
    }
    if matches.is_empty() {
        matches = find_by_id(store, None, word)?;
    }
    if matches.len() > 1 {
        let candidates = matches.iter().map(|record| format!("{} ({})", record.id, record.name));
        return Err(Error::AmbiguousRef { text: word.into(), candidates: candidates.collect() });
    }
    Ok(matches.pop())
}

fn find_by_id(store: &Store, repo: Option<&RepoId>, word: &str) -> Result<Vec<Record>> {
    let Some(prefix) = id_prefix(word) else { return Ok(Vec::new()) };
    let filter = Filter { repo, id_prefix: Some(&prefix), ..Filter::default() };
    store.checkpoints(filter, MAX_CANDIDATES)
}
