//! The request that erases a text from all that is recorded beside the files.
//!
//! It covers every repo: they share one store and one log, and the bytes are to leave both.

mod needle;
mod own_files;
mod search;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use ckpt_api::{PurgeTextReply, PurgeTextRequest, StreamEvent, TextPlace};
use needle::{Fields, Needle};

use crate::error::Result;
use crate::repos::{Daemon, Repo};

pub fn purge_text(daemon: &Arc<Daemon>, request: PurgeTextRequest) -> Result<PurgeTextReply> {
    let needle = Needle::new(&request.text)?;
    // This is slow, so it comes before the plan, which must not go stale.
    let (files, warnings) = search::files_holding(daemon, &needle)?;

    let mut digest = blake3::Hasher::new();
    let mut erased = Vec::new();
    let mut affected = Vec::new();
    for repo in daemon.registry.all() {
        let places = plan_for(daemon, &repo, &needle, &mut digest)?;
        // An open session may hold the text in memory alone.
        if !places.is_empty() || !daemon.store.open_sessions(&repo.id)?.is_empty() {
            affected.push(repo);
        }
        erased.extend(places);
    }
    erased.extend(own_files::plan(&daemon.dirs, &needle, &mut digest)?);
    let id = digest.finalize().to_hex()[..16].to_owned();
    let applied = request.consent.allows(&id)?;
    let files_on_disk = own_files::left_alone(daemon, &needle);
    if applied {
        apply(daemon, &affected, &needle)?;
    }
    let mut reply = PurgeTextReply::default();
    reply.applied = applied;
    reply.id = id;
    reply.erased = erased;
    reply.files = files;
    reply.files_on_disk = files_on_disk;
    reply.warnings = warnings;
    Ok(reply)
}

/// Counts a repo's records that hold the text, and adds what they would become to the plan's digest.
fn plan_for(
    daemon: &Daemon,
    repo: &Repo,
    needle: &Needle,
    digest: &mut blake3::Hasher,
) -> Result<Vec<TextPlace>> {
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    daemon.store.read_text(&repo.id, &mut |table, column, value| {
        let holds_it = erase_in_column(needle, table, column, value);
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

/// A repo that fails does not keep the text in the others.
fn apply(daemon: &Arc<Daemon>, repos: &[Arc<Repo>], needle: &Needle) -> Result<()> {
    let mut outcomes = Vec::new();
    for repo in repos {
        let outcome = erase_in_repo(daemon, repo, needle);
        let context = format!("the text may still be in the records of {}", repo.root().display());
        outcomes.push(outcome.map_err(|error| error.within(context)));
    }
    outcomes.push(own_files::erase(&daemon.dirs, needle));
    daemon.publish(|| StreamEvent::Lagged);

    // Even if no row held the text, a deleted one may have left it in a free page.
    daemon.store.schedule_wipe()?;
    outcomes.push(daemon.janitor.finish_purge(daemon));
    outcomes.into_iter().collect()
}

fn erase_in_repo(daemon: &Arc<Daemon>, repo: &Arc<Repo>, needle: &Needle) -> Result<()> {
    let history_lock = repo.lock_history(daemon)?;
    let mut work = repo.lock(daemon)?;
    crate::sessions::edit_text(&mut work, |text| {
        needle.erase(text);
    });
    Ok(daemon.store.rewrite_text(&history_lock, &mut |table, column, value| {
        erase_in_column(needle, table, column, value)
    })?)
}

fn erase_in_column(needle: &Needle, table: &str, column: &str, value: &mut String) -> bool {
    let fields = match (table, column) {
        ("checkpoints", "name") => return needle.erase_in_name(value),
        ("notes", "file") => {
            let name = Path::new(value).file_stem().unwrap_or_default().to_string_lossy();
            return needle.erase_in_name(&mut name.trim_end_matches("-checkpoint").to_owned());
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
        _ => Fields::Only(&["description", "tags", "prompt", "command", "env", "text", "failing"]),
    };
    needle.erase_in_document(value, fields)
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
