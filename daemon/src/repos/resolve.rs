//! Finds what a request names: a checkpoint, a session, a kind or a directory.

use std::path::PathBuf;
use std::sync::Arc;

use chrono::{DateTime, Local, Utc};
use ckpt_api::{Code, Kind, Place, WirePath, text};
use ckpt_core::history::Label;
use ckpt_core::history::reference::{self, Base, Reference, Step};
use ckpt_core::history::time::{self, DayMeans};
use ckpt_core::model::{Order, Origin, Record, RepoId, SessionRow};
use ckpt_core::store::{Filter, Store};
use ckpt_core::working_copy::Depth;
use ckpt_core::{clock, history};

use super::daemon::Daemon;
use super::repo::Repo;
use crate::error::{Error, Result};

/// How many of the newest names are searched for one that resembles a misspelt REF.
const NAMES_SEARCHED: u32 = 200;
const MAX_SESSIONS_LISTED: u32 = 10;
/// A shorter REF is not taken for the start of a session's id.
const MIN_SESSION_PREFIX: usize = 4;

pub struct Found {
    pub record: Record,
    /// The checkpoint's repo.
    pub owner: Arc<Repo>,
    /// The repo that the request is about, or the owner if it names none. The two can differ,
    /// because an id finds a checkpoint of any repo.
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

fn parse(text: &str) -> Result<Reference> {
    Ok(reference::parse(text, &clock::now().with_timezone(&Local))?)
}

/// Brings `latest` up to date if one of these REFs or ranges is based on it: makes the start-up
/// checkpoint if that is still due, and for `latest^` saves the changes that have not settled.
/// A request calls this before [`resolve`], and before it locks the repo.
pub fn update_latest_for(
    daemon: &Arc<Daemon>,
    place: &Place,
    refs: impl IntoIterator<Item: AsRef<str>>,
) {
    let mut parsed = Vec::new();
    for text in refs {
        // `resolve` reports a REF or a place that is not valid.
        parsed.extend(text.as_ref().split("..").filter_map(|part| parse(part).ok()));
    }
    parsed.retain(|reference| reference.base == Base::Latest);
    if !parsed.is_empty()
        && let Ok(repo) = daemon.repo(place)
    {
        repo.ensure_startup_checkpoint(daemon);
        if parsed.iter().any(|reference| reference.steps.contains(&Step::BeforeLastChange)) {
            save_unsettled_edits(daemon, &repo);
        }
    }
}

/// Makes the history end with the files as they are now. Call it before locking the repo.
pub fn save_unsettled_edits(daemon: &Arc<Daemon>, repo: &Arc<Repo>) {
    if repo.is_watched() {
        // History stays readable even if nothing can be saved. The scheduler reports why.
        let label = Label::auto(Origin::Lookup);
        let _ = repo.lock(daemon).and_then(|mut repo| repo.checkpoint(label, Depth::Quick));
    }
}

/// The two REFs of a range `A..B`. `B` is None if it is left out. A name that holds `..` is no range.
pub fn split_range<'a>(
    daemon: &Arc<Daemon>,
    place: &Place,
    text: &'a str,
) -> Option<(&'a str, Option<&'a str>)> {
    let (from, to) = text.split_once("..").filter(|_| resolve(daemon, place, text).is_err())?;
    Some((from, Some(to).filter(|to| !to.is_empty())))
}

/// The moment that a `--since` names. A day means its start.
pub fn since_time(text: &str) -> Result<DateTime<Utc>> {
    let now = clock::now().with_timezone(&Local);
    time::parse(text.trim().trim_start_matches('@'), &now, DayMeans::Start).ok_or_else(|| {
        let hint = "Give one such as `30m`, `2d`, `9am`, `yesterday`, `friday` or `2026-12-25`.";
        Error::new(Code::BadRequest, format!("`{text}` is not a time"), hint)
    })
}

/// Finds the checkpoint that a REF names. It does not lock the repo or add to its history.
pub fn resolve(daemon: &Arc<Daemon>, place: &Place, text: &str) -> Result<Found> {
    let reference = parse(text)?;
    let here = daemon.repo(place);
    let repo_id = here.as_ref().ok().map(|repo| &repo.id);
    let Some(record) = history::resolve(&daemon.store, repo_id, &reference)? else {
        return Err(unknown_ref(&daemon.store, &here?.id, &reference));
    };
    let owner = daemon.registry.by_id(&record.repo.0)?;
    Ok(Found { record, here: here.unwrap_or_else(|_| owner.clone()), owner })
}

/// Like [`resolve`], but a time before the first checkpoint means that checkpoint.
pub fn since(daemon: &Arc<Daemon>, place: &Place, text: &str) -> Result<Record> {
    if let Reference { base: Base::Time(time), steps, .. } = parse(text)?
        && steps.is_empty()
        && let Some(first) = daemon.store.oldest(&daemon.repo(place)?.id)?
        && time < first.created_at
    {
        return Ok(first);
    }
    resolve(daemon, place, text)?.own()
}

fn unknown_ref(store: &Store, repo: &RepoId, reference: &Reference) -> Error {
    let mut hint = String::new();
    let message = match &reference.base {
        Base::Latest => "this repo has no checkpoints".into(),
        Base::Kind(kind) => format!("this repo has no {kind} checkpoint"),
        Base::Time(_) => format!("no checkpoint is as old as `{}`", reference.text),
        Base::Word(word) => {
            if word.len() >= MIN_SESSION_PREFIX
                && let Ok(Some(session)) = session(store, repo, word)
            {
                let message = format!("`{word}` is the id of a session, and not of a checkpoint");
                let hint = format!(
                    "`ckptctl diff --session {0}` shows what it changed, `ckptctl revert --session {0}` takes that back, and `ckptctl sessions {0}` shows its turns.",
                    text::shell_word(&format!("{:.8}", session.id))
                );
                return Error::new(Code::UnknownRef, message, hint);
            }
            if reference::id_prefix(word).is_some() {
                hint += "If that was a checkpoint's id, it has been pruned or deleted. ";
            }
            if word.contains(['/', '.']) {
                hint += &format!("A path goes after `--`, as in `-- {}`. ", text::shell_word(word));
            }
            let manual = Filter { kind: Some(Kind::Manual), ..Filter::repo(repo) };
            let named = store.checkpoints(manual, NAMES_SEARCHED).unwrap_or_default();
            let names = named.iter().map(|record| record.name.as_str());
            let known = names.chain(Kind::ALL.map(Kind::as_str)).chain(["latest"]);
            if let Some(nearest) = text::nearest(word, known)
                && text::is_near(word, nearest)
            {
                hint += &format!("Did you mean `{nearest}`? ");
            }
            format!("no checkpoint has the name or id `{word}`")
        }
    };
    Error::new(Code::UnknownRef, message, hint + "`ckptctl list --all` shows what there is.")
}

/// Finds a session by its id, or the start of it.
pub fn session(store: &Store, repo: &RepoId, word: &str) -> Result<Option<SessionRow>> {
    if let Some(exact) = store.session(repo, word)? {
        return Ok(Some(exact));
    }
    let mut matches = store.sessions(repo, word, MAX_SESSIONS_LISTED)?;
    if matches.len() > 1 {
        let ids: Vec<_> = matches.iter().map(|row| row.id.as_str()).collect();
        let message = format!("`{word}` could be {}", ids.join(" or "));
        return Err(Error::new(Code::AmbiguousRef, message, "Give more of the id."));
    }
    Ok(matches.pop())
}

/// Like [`session`], but fails if there is none.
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
    let hint = "Pass the `next` of the previous page.";
    let invalid = || Error::new(Code::BadRequest, "the cursor is not valid", hint);
    text.map(|text| Order::from_cursor(text).ok_or_else(invalid)).transpose()
}

/// The real path of a directory, which need not be in a repo. `path` must be absolute.
pub fn directory(path: &WirePath) -> Result<PathBuf> {
    Ok(ckpt_api::real_path(&Place::at(&path.to_path()?).absolute_path()?))
}

/// Parses a kind, which must be one of `allowed`.
pub fn kind(text: &str, allowed: &[Kind]) -> Result<Kind> {
    if let Some(kind) = Kind::parse(&text.trim().replace('_', "-"))
        && allowed.contains(&kind)
    {
        return Ok(kind);
    }
    let names: Vec<_> = allowed.iter().map(|kind| kind.as_str()).collect();
    let message = format!("`{text}` is not a kind that can be used here");
    Err(Error::new(Code::BadRequest, message, format!("Use one of: {}.", names.join(", "))))
}
