//! The request that erases a text from everything but the saved files: prompts, notes, logs and
//! the like.
//!
//! It covers every repo: they share one store and one log, and the bytes are to leave both.

mod own_files;
mod search;
mod secret;
mod transcripts;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use ckpt_api::{PurgeTextReply, PurgeTextRequest, StreamEvent, TextPlace, WirePath};
use ckpt_core::store::TextCursor;
use secret::{Fields, Secret};

use super::sweep::finish_purge;
use crate::error::Result;
use crate::repos::{Daemon, LockedRepo, Repo};

pub fn purge_text(daemon: &Arc<Daemon>, request: PurgeTextRequest) -> Result<PurgeTextReply> {
    let secret = Secret::new(&request.text)?;
    // This is slow, so it comes before the plan, which must not go stale.
    let (files, warnings) = search::files_holding(daemon, &secret)?;

    let mut digest = blake3::Hasher::new();
    let mut erased = Vec::new();
    let mut affected = Vec::new();
    let mut agents_files = Vec::new();
    for repo in daemon.registry.all() {
        let mut places = plan_for(daemon, &repo, &secret, &mut digest)?;
        crate::transcripts::copy_all_tails(daemon, &repo)?;
        let files = transcripts::files_holding(&daemon.store, &repo.id, &secret)?;
        if !files.is_empty() {
            places.push(TextPlace::new(Some(repo.to_wire()), "transcript", files.len() as u64));
        }
        for file in files {
            digest.update(file.as_os_str().as_encoded_bytes());
            agents_files.extend(file.exists().then(|| WirePath::from(&file)));
        }
        // An open session or command may hold the text in memory alone.
        if !places.is_empty()
            || !daemon.store.open_sessions(&repo.id)?.is_empty()
            || crate::terminals::may_have_open_command(daemon, &repo)
        {
            affected.push(repo);
        }
        erased.extend(places);
    }
    erased.extend(own_files::plan(&daemon.dirs, &secret, &mut digest)?);
    let id = digest.finalize().to_hex()[..16].to_owned();
    let applied = request.consent.allows(&id)?;
    let mut files_on_disk = own_files::not_erased(daemon, &secret);
    files_on_disk.extend(agents_files);
    if applied {
        apply(daemon, &affected, &secret)?;
    }
    let mut reply = PurgeTextReply::default();
    reply.applied = applied;
    reply.id = id;
    reply.erased = erased;
    reply.files = files;
    reply.files_on_disk = files_on_disk;
    reply.warnings = warnings;
    reply.warnings.extend(crate::mirror::purge_warning(daemon)?);
    Ok(reply)
}

/// Counts a repo's records that hold the text, and adds what they would become to the plan's digest.
fn plan_for(
    daemon: &Daemon,
    repo: &Repo,
    secret: &Secret,
    digest: &mut blake3::Hasher,
) -> Result<Vec<TextPlace>> {
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    daemon.store.read_text(&repo.id, &mut |table, column, value| {
        let holds_it = erase_in_column(secret, table, column, value);
        if holds_it {
            *counts.entry(describe(table, column)).or_default() += 1;
            // A session's state changes with each of its hooks, which is no reason to ask again.
            digest.update(if table == "sessions" { table.as_bytes() } else { value.as_bytes() });
        }
        holds_it
    })?;
    let place = |(kind, count): (&str, u64)| TextPlace::new(Some(repo.to_wire()), kind, count);
    Ok(counts.into_iter().map(place).collect())
}

/// A failure in one repo does not stop the text from being erased in the others.
fn apply(daemon: &Arc<Daemon>, repos: &[Arc<Repo>], secret: &Secret) -> Result<()> {
    let mut outcomes = Vec::new();
    for repo in repos {
        let outcome = erase_in_repo(daemon, repo, secret);
        let context = format!("the text may still be in the records of {}", repo.root().display());
        outcomes.push(outcome.map_err(|error| error.context(context)));
    }
    outcomes.push(own_files::erase(&daemon.dirs, secret));
    daemon.events.publish(None, StreamEvent::Lagged);

    // Even if no row held the text, a deleted one may have left it in a free page.
    daemon.store.request_vacuum()?;
    outcomes.push(finish_purge(daemon));
    outcomes.into_iter().collect()
}

fn erase_in_repo(daemon: &Arc<Daemon>, repo: &Arc<Repo>, secret: &Secret) -> Result<()> {
    let history_lock = repo.lock_history(daemon)?;
    transcripts::erase(&daemon.store, &history_lock, &repo.id, secret)?;
    let erase_in_memory = |locked: &mut LockedRepo<'_>| {
        let erase = |text: &mut String| {
            secret.erase(text);
        };
        crate::sessions::edit_text(locked, erase);
        crate::terminals::edit_text(locked, erase);
    };
    let mut cursor = TextCursor::default();
    let mut erase_in_store = || {
        daemon.store.rewrite_text(&history_lock, &mut cursor, &mut |table, column, value| {
            erase_in_column(secret, table, column, value)
        })
    };
    // Hooks wait for the repo's lock, so the long pass is made without it. A short one then
    // covers what they have written meanwhile.
    erase_in_memory(&mut repo.lock(daemon)?);
    erase_in_store()?;
    let mut locked = repo.lock(daemon)?;
    erase_in_memory(&mut locked);
    Ok(erase_in_store()?)
}

fn erase_in_column(secret: &Secret, table: &str, column: &str, value: &mut String) -> bool {
    let fields = match (table, column) {
        ("checkpoints", "name") => return secret.erase_in_name(value),
        ("notes", "file") => {
            let name = Path::new(value).file_stem().unwrap_or_default().to_string_lossy();
            return secret.erase_in_name(&mut name.trim_end_matches("-checkpoint").to_owned());
        }
        ("notes", _) => Fields::Except(&["time", "head", "path_b64"]),
        ("journal", _) => {
            Fields::Only(&["text", "tool", "command", "output", "failing", "file", "path"])
        }
        ("sessions", _) => Fields::Only(&[
            "first_prompt",
            "last_prompt",
            "last_reply",
            "text",
            "files_changed",
            "unsaved_buffers",
        ]),
        _ => Fields::Only(&[
            "description",
            "git_action",
            "tags",
            "prompt",
            "command",
            "env",
            "text",
            "failing",
        ]),
    };
    secret.erase_in_document(value, fields)
}

fn describe(table: &'static str, column: &str) -> &'static str {
    match (table, column) {
        ("journal", _) => "journal entry",
        ("sessions", _) => "session",
        ("checkpoints", "name") => "checkpoint name",
        ("checkpoints", _) => "checkpoint",
        ("test_runs", _) => "test run",
        ("notes", "file") => "note file name",
        ("notes", _) => "note",
        _ => table,
    }
}
