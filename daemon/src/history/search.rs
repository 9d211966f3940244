//! The request that finds lines in every version of every file.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use ckpt_api::text::count;
use ckpt_api::{Code, SearchEnd, SearchEvent, SearchMatch, SearchRequest};
use ckpt_core::history::search::{Event, FilesOnDisk, Match, Pattern, Search};
use ckpt_core::model::{Record, Scope};
use ckpt_core::store::GcGuard;

use crate::error::{Error, Result};
use crate::process;
use crate::repos::{Daemon, Repo, paths, resolve};
use crate::wire::Sink;

const DEFAULT_LIMIT: u32 = 10_000;
const MAX_LIMIT: u32 = 100_000;

pub fn search(daemon: &Arc<Daemon>, request: SearchRequest, sink: &mut Sink<'_>) -> Result<()> {
    let pattern = Pattern::new(&request.text, request.regex, request.ignore_case)?;
    let since = request.since.as_deref().map(resolve::since_time).transpose()?;
    let repo = daemon.repo(&request.place)?;
    resolve::save_unsettled_edits(daemon, &repo);
    // Without these, every file is read from the store.
    let live = repo
        .lock(daemon)
        .ok()
        .and_then(|locked| locked.open_root().ok()?.zip(locked.last_capture().cloned()));
    let scope = paths::find_scope(&daemon.store, &repo, &request.paths)?;
    let guard = daemon.store.gc_guard();
    let mut history = Vec::new();
    for record in guard.timeline(&repo.id, None) {
        let record = record?;
        // The last checkpoint from before that time shows what the files were then.
        let is_last = since.is_some_and(|since| record.created_at < since);
        history.push(record);
        if is_last {
            break;
        }
    }
    if since.is_none() {
        require_paths(&guard, &repo, &scope)?;
    }
    let limit = request.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT) as usize;
    let is_older = |record: &Record| since.is_some_and(|since| record.created_at < since);
    let search = Search {
        history: &history,
        pattern: &pattern,
        scope: &scope,
        on_disk: live
            .as_ref()
            .map(|(root, capture)| FilesOnDisk { root, live_tree: &capture.root }),
        only_changed: history.last().is_some_and(is_older),
        // One more, to tell whether the limit has cut anything off.
        limit: limit + 1,
    };

    // The search does not wait for a slow reader, so that its guard holds up no sweep for long.
    let (sender, events) = mpsc::channel();
    std::thread::scope(|threads| {
        threads.spawn(move || {
            let last = match run(daemon, &repo, &guard, &search, limit, &sender) {
                Ok(end) => SearchEvent::Done(end),
                Err(error) => SearchEvent::Failed { error: error.into() },
            };
            let _ = sender.send(last);
            process::release_memory();
        });
        let events = events;
        while let Ok(first) = events.recv() {
            let mut lines = Vec::new();
            for event in std::iter::once(first).chain(events.try_iter()) {
                serde_json::to_writer(&mut lines, &event).map_err(Error::internal)?;
                lines.push(b'\n');
            }
            sink(lines)?;
        }
        Ok(())
    })
}

/// A misspelt path must not look like a path without matches.
fn require_paths(guard: &GcGuard<'_>, repo: &Repo, scope: &Scope) -> Result<()> {
    for path in &scope.0 {
        if ckpt_core::history::log::versions(guard, &repo.id, path.clone(), None).next().is_none() {
            let hint = "A path is not a pattern. Check the spelling, or ask `ckptctl why PATH`.";
            return Err(Error::new(Code::NoSuchPath, format!("no checkpoint holds {path}"), hint));
        }
    }
    Ok(())
}

fn run(
    daemon: &Daemon,
    repo: &Repo,
    guard: &GcGuard<'_>,
    search: &Search<'_>,
    limit: usize,
    sender: &Sender<SearchEvent>,
) -> Result<SearchEnd> {
    let has_files = repo.row().missing_since.is_none();
    let mut found = 0;
    let damaged = search.run(guard, &mut |event| {
        let event = match event {
            Event::Progress { done, total } => SearchEvent::Progress { done, total },
            Event::Match(line) => {
                found += 1;
                SearchEvent::Match(to_wire(line, search.history, has_files))
            }
        };
        let goes_on = found <= limit && !daemon.stop.is_requested() && sender.send(event).is_ok();
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    if daemon.stop.is_requested() {
        return Err(ckpt_core::Error::Cancelled.into());
    }
    let mut warnings = Vec::new();
    if damaged > 0 {
        let damaged = count(damaged, "damaged object");
        warnings.push(format!("{damaged} could not be searched; run `ckptctl check --repair`"));
    }
    Ok(SearchEnd { truncated: found > limit, warnings })
}

fn to_wire(found: Match, history: &[Record], has_files: bool) -> SearchMatch {
    let last = &history[found.newest];
    SearchMatch {
        path: found.path.to_wire(),
        line: found.line,
        text: found.text,
        first: history[found.oldest].id.0.clone(),
        last: last.id.0.clone(),
        last_at: last.created_at,
        other_branch: last
            .branch()
            .filter(|_| last.branch() != history[0].branch())
            .map(Into::into),
        present: has_files && found.newest == 0,
    }
}
