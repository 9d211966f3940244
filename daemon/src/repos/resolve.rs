//! Finds the checkpoint that a REF names, and the paths that a request names.

use std::path::PathBuf;
use std::sync::Arc;

use chrono::Local;
use ckpt_api::{Code, Kind, Place, WirePath, text};
use ckpt_core::clock;
use ckpt_core::model::reference::{self, Base};
use ckpt_core::model::{Order, Record, RepoId, SessionRow};
use ckpt_core::store::{Filter, Store};

use super::{Daemon, Repo};
use crate::error::{Error, Result};

const MATCHES_SHOWN: u32 = 10;

pub struct Found {
    pub record: Record,
    /// The checkpoint's repo.
    pub owner: Arc<Repo>,
    /// The repo that the request is about; the owner, where it names none. An id reaches any repo.
    pub here: Arc<Repo>,
}

impl Found {
    /// The checkpoint, unless it is another repo's.
    pub fn own(self) -> Result<Record> {
        if self.owner.id == self.here.id {
            return Ok(self.record);
        }
        let (id, root) = (self.record.short_id(), self.owner.root());
        let message = format!("{id} is a checkpoint of another repo: {}", root.display());
        Err(Error::new(Code::UnknownRef, message, "Run the command in that repo."))
    }
}

pub fn resolve(daemon: &Arc<Daemon>, place: &Place, text: &str) -> Result<Found> {
    let reference = reference::parse(text, &clock::now().with_timezone(&Local))?;
    let (store, here) = (&daemon.store, daemon.repo(place));
    let in_repo = |filter: Filter<'_>| -> Result<_> {
        Ok(store.newest(Filter { repo: Some(&here.clone()?.id), ..filter })?)
    };
    let base = match &reference.base {
        Base::Latest => {
            here.iter().for_each(|repo| repo.ensure_startup_checkpoint(daemon));
            in_repo(Filter::default())?
        }
        Base::Kind(kind) => in_repo(Filter { kind: Some(*kind), ..Filter::default() })?,
        Base::Time(time) => in_repo(Filter { made_by: Some(*time), ..Filter::default() })?,
        Base::Word(word) => by_word(store, here.as_ref().ok().map(|repo| &repo.id), word)?,
    };
    let Some(mut record) = base else {
        return Err(unknown(store, &here?.id, text, &reference.base));
    };
    if let Some(skip) = reference.back.checked_sub(1) {
        let earlier = store.newest(Filter {
            before: Some(record.order),
            skip,
            ..Filter::repo(&record.repo)
        })?;
        record = earlier.ok_or_else(|| {
            Error::new(
                Code::UnknownRef,
                format!("`{text}` is further back than the history goes"),
                "See `ckptctl list --all`.",
            )
        })?;
    }
    let owner = daemon.registry.by_id(&record.repo.0)?;
    Ok(Found { record, here: here.unwrap_or_else(|_| owner.clone()), owner })
}

/// Where the work "since" a REF begins. A time before the history means all of it.
pub fn since(daemon: &Arc<Daemon>, place: &Place, text: &str) -> Result<Record> {
    let reference = reference::parse(text, &clock::now().with_timezone(&Local))?;
    if let (Base::Time(time), 0) = (&reference.base, reference.back)
        && let Some(first) = daemon.store.oldest(&daemon.repo(place)?.id)?
        && *time < first.created_at
    {
        return Ok(first);
    }
    resolve(daemon, place, text)?.own()
}

fn by_word(store: &Store, repo: Option<&RepoId>, word: &str) -> Result<Option<Record>> {
    let prefix = reference::id_prefix(word);
    let by_id = |repo| match &prefix {
        Some(prefix) => store.checkpoints(
            Filter { repo, id_prefix: Some(prefix), ..Filter::default() },
            MATCHES_SHOWN,
        ),
        None => Ok(Vec::new()),
    };
    let mut matches = by_id(repo)?;
    if let Some(repo) = repo {
        let named = store.newest(Filter { name: Some(word), ..Filter::repo(repo) })?;
        // A whole id always means itself, or a name could make a checkpoint unreachable.
        matches.extend(named.filter(|named| {
            matches.iter().all(|other| other.id != named.id && other.id.0 != word)
        }));
    }
    if matches.is_empty() {
        matches = by_id(None)?;
    }
    if matches.len() > 1 {
        let listed: Vec<_> =
            matches.iter().map(|record| format!("{} ({})", record.id, record.name)).collect();
        return Err(Error::new(
            Code::AmbiguousRef,
            format!("`{word}` could be {}", listed.join(" or ")),
            "Give the whole id.",
        ));
    }
    Ok(matches.pop())
}

fn unknown(store: &Store, repo: &RepoId, text: &str, base: &Base) -> Error {
    let mut hint = "`ckptctl list --all` shows what there is.".to_owned();
    let message = match base {
        Base::Latest => "this repo has no checkpoints".into(),
        Base::Kind(kind) => format!("this repo has no {kind} checkpoint"),
        Base::Time(_) => format!("no checkpoint is as old as `{text}`"),
        Base::Word(word) => {
            let named = store
                .checkpoints(Filter { kind: Some(Kind::Manual), ..Filter::repo(repo) }, 200)
                .unwrap_or_default();
            let known = named
                .iter()
                .map(|record| record.name.as_str())
                .chain(Kind::ALL.map(Kind::as_str))
                .chain(["latest"]);
            if let Some(near) = text::nearest(word, known).filter(|near| text::is_near(word, near))
            {
                hint = format!("Did you mean `{near}`? {hint}");
            }
            if reference::id_prefix(word).is_some() {
                hint =
                    format!("If that was a checkpoint's id, it has been pruned or deleted. {hint}");
            }
            format!("no checkpoint has the name or id `{word}`")
        }
    };
    Error::new(Code::UnknownRef, message, hint)
}

/// Finds a session by its id, or the start of it.
pub fn session(store: &Store, repo: &RepoId, word: &str) -> Result<Option<SessionRow>> {
    if let Some(exact) = store.session(repo, word)? {
        return Ok(Some(exact));
    }
    let mut matches = store.sessions(repo, word, MATCHES_SHOWN)?;
    if matches.len() > 1 {
        let ids: Vec<_> = matches.iter().map(|row| row.id.as_str()).collect();
        return Err(Error::new(
            Code::AmbiguousRef,
            format!("`{word}` could be {}", ids.join(" or ")),
            "Give more of the id.",
        ));
    }
    Ok(matches.pop())
}

pub fn known_session(store: &Store, repo: &RepoId, word: &str) -> Result<SessionRow> {
    if let Some(row) = session(store, repo, word)? {
        return Ok(row);
    }
    let message = if store.session_was_pruned(repo, word)? {
        format!("session `{word}` was pruned, with its checkpoints")
    } else {
        format!("no session's id starts with `{word}`")
    };
    Err(Error::new(Code::UnknownRef, message, "`ckptctl sessions` lists those that are kept."))
}

pub fn cursor(text: Option<&str>) -> Result<Option<Order>> {
    let bad =
        || Error::new(Code::BadRequest, "that is no cursor", "Pass the `next` of the page before.");
    text.map(|text| Order::from_cursor(text).ok_or_else(bad)).transpose()
}

/// A directory anywhere, by its absolute path.
pub fn directory(path: &WirePath) -> Result<PathBuf> {
    Ok(ckpt_api::real_path(&Place::at(&path.to_path()?).absolute_path()?))
}

/// Reads a kind, out of those allowed.
pub fn kind(text: &str, allowed: &[Kind]) -> Result<Kind> {
    Kind::parse(&text.trim().replace('_', "-")).filter(|kind| allowed.contains(kind)).ok_or_else(
        || {
            let names: Vec<_> = allowed.iter().map(|kind| kind.as_str()).collect();
            Error::new(
                Code::BadRequest,
                format!("`{text}` is not a kind that can be used here"),
                format!("Use one of: {}.", names.join(", ")),
            )
        },
    )
}
