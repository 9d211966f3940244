//! Finds the checkpoint that a REF names. It takes no lock and writes nothing.

use super::reference::{Base, Reference, Step, id_prefix};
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
    let mut steps = reference.steps.as_slice();
    // A name may end in `^`, and then wins over the meaning of that sign.
    let word = reference.text.trim().split('~').next().unwrap_or_default();
    let mut named = None;
    for carets in (1..=word.len() - word.trim_end_matches('^').len()).rev() {
        let name = &word[..word.trim_end_matches('^').len() + carets];
        named = store.newest(Filter { name: Some(name), ..in_repo })?.filter(|_| repo.is_some());
        if named.is_some() {
            steps = &steps[carets..];
            break;
        }
    }
    let base = match &reference.base {
        _ if named.is_some() => named,
        Base::Word(word) => find_by_name_or_id(store, repo, word)?,
        _ if repo.is_none() => None,
        Base::Latest => store.newest(Filter { own: true, ..in_repo })?,
        Base::Kind(kind) => store.newest(Filter { kind: Some(*kind), ..in_repo })?,
        Base::Time(time) => store.newest(Filter { made_by: Some(*time), ..in_repo })?,
    };
    let Some(mut record) = base else { return Ok(None) };
    for &step in steps {
        let earlier = go_back(store, record, step)?;
        record = earlier.ok_or_else(|| Error::RefTooFarBack { text: reference.text.clone() })?;
    }
    Ok(Some(record))
}

fn go_back(store: &Store, from: Record, step: Step) -> Result<Option<Record>> {
    let before = Some(from.order);
    match step {
        Step::Back(0) => Ok(Some(from)),
        Step::Back(n) => store.newest(Filter { before, skip: n - 1, ..Filter::repo(&from.repo) }),
        Step::BeforeLastChange => {
            let has_same_head = |earlier: &Record| earlier.details.head == from.details.head;
            Ok(store.step_to_where(&from, has_same_head)?.0)
        }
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
