//! Fetches from the daemon what the screen needs, and follows the daemon's events.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anstyle::Style;
use ckpt_api::text::{escape, escape_lines};
use ckpt_api::*;

use super::app::{Action, Detail, Dialog, Message, PatchKey, PlannedAction, Request};
use super::timeline::Hits;
use crate::context::{Context, Global};
use crate::ui::patch::Painter;
use crate::ui::plan::Planned;
use crate::ui::{BOLD, DIM, Out, PLAIN, RED, short};

const MAX_PATCH: usize = 1 << 20;
const MAX_LINE: usize = 1000;
const MAX_HITS: u32 = 1000;
/// A shorter text is in nearly every file.
const MIN_CONTENT_SEARCH: usize = 3;
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// Reads, searches and actions have a thread each, so that a slow one does not delay the others.
pub struct Backend {
    reads: Sender<Request>,
    searches: Sender<Request>,
    actions: Sender<Request>,
}

impl Backend {
    pub fn send(&self, request: Request) {
        let _ = match request {
            Request::Detail(..) | Request::Patch(_) => self.reads.send(request),
            Request::Search(_) => self.searches.send(request),
            Request::ListHunks(_) | Request::Plan(_) | Request::Run(_) => {
                self.actions.send(request)
            }
        };
    }
}

pub fn start(global: &Global, replies: &Sender<Message>) -> Backend {
    let worker = || {
        let (sender, requests) = mpsc::channel();
        let replies = replies.clone();
        spawn(global, move |context| serve(context, &requests, &replies));
        sender
    };
    let listings = replies.clone();
    spawn(global, move |context| follow_history(context, &listings));
    Backend { reads: worker(), searches: worker(), actions: worker() }
}

fn spawn(global: &Global, work: impl FnOnce(&Context) + Send + 'static) {
    let global = global.clone();
    std::thread::spawn(move || Context::quiet(global).map(|context| work(&context)));
}

fn serve(context: &Context, requests: &Receiver<Request>, replies: &Sender<Message>) {
    while let Ok(oldest) = requests.recv() {
        // Only the newest request matters: the user has scrolled past the others.
        let reply = match requests.try_iter().last().unwrap_or(oldest) {
            Request::Detail(id, parent) => {
                let failed = |error| Detail {
                    id: id.clone(),
                    files: Vec::new(),
                    note: Some(error_text(error)),
                };
                Message::Detail(Box::new(detail(context, &id, parent).unwrap_or_else(failed)))
            }
            Request::Patch(key) => {
                let failed = |error| vec![(RED, error_text(error))];
                Message::Patch(key.clone(), patch(context, key).unwrap_or_else(failed))
            }
            // What is in memory has been searched already, so a failure only means fewer matches.
            Request::Search(text) => {
                Message::Found(text.clone(), search(context, text.trim()).unwrap_or_default())
            }
            Request::ListHunks(key) => list_hunks(context, key),
            Request::Plan(action) => {
                Message::Dialog(act(context, action, Consent { dry_run: true, approved: None }))
            }
            Request::Run(PlannedAction { action, plan_id: approved }) => {
                Message::Dialog(act(context, action, Consent { dry_run: false, approved }))
            }
        };
        let _ = replies.send(reply);
    }
}

fn error_text(error: Error) -> String {
    escape(Problem::from(error).to_string())
}

fn detail(context: &Context, id: &str, parent: Option<String>) -> Result<Detail> {
    let shown = context.query(endpoints::SHOW, RefQuery { reference: id.into() })?;
    let mut note = None;
    if shown.note.is_some() {
        let query = NoteQuery { reference: Some(id.into()), ..NoteQuery::default() };
        note = Some(escape_lines(context.query(endpoints::NOTE_SHOW, query)?.text));
    }
    let mut files = shown.modified;
    // The step is made of several checkpoints.
    if parent.is_some() && parent != shown.checkpoint.parent {
        let request = DiffRequest {
            place: context.place(),
            from: parent,
            to: Some(id.into()),
            ..Default::default()
        };
        let diff = context.send(endpoints::DIFF, &request.into())?;
        files = diff.files.into_iter().map(|file| file.change).collect();
    }
    Ok(Detail { id: id.into(), files, note })
}

fn search(context: &Context, text: &str) -> Result<Hits> {
    let filter = ListFilter { changed: Some(text.into()), ..ListFilter::default() };
    let by_path = context.list_checkpoints(ListQuery::default(), filter, MAX_HITS)?;
    let mut hits: Hits = by_path.checkpoints.into_iter().map(|found| (found.id, None)).collect();
    if text.chars().count() < MIN_CONTENT_SEARCH {
        return Ok(hits);
    }
    let request = SearchRequest {
        place: context.place(),
        text: text.into(),
        ignore_case: true,
        limit: Some(MAX_HITS),
        ..SearchRequest::default()
    };
    context.search(&request, |event| {
        let SearchEvent::Match(found) = event else { return };
        for id in [&found.first].into_iter().chain((!found.present).then_some(&found.last)) {
            hits.entry(id.clone()).or_default().get_or_insert_with(|| found.clone());
        }
    })?;
    Ok(hits)
}

/// A revert of some hunks of one file's change in one step.
fn revert_hunks(
    context: &Context,
    key: PatchKey,
    choice: HunkChoice,
    consent: Consent,
) -> Result<RestoreReply> {
    let base = RevertRequest {
        place: context.place(),
        consent,
        reference: Some(key.checkpoint),
        paths: key.file.from.into_iter().chain([key.file.path]).collect(),
        ..RevertRequest::default()
    };
    context.send(endpoints::REVERT, &RevertRequestV2 { base, choice, turn: None })
}

fn list_hunks(context: &Context, key: PatchKey) -> Message {
    let dry_run = Consent { dry_run: true, approved: None };
    let text = match revert_hunks(context, key.clone(), HunkChoice::list(), dry_run) {
        Ok(reply) if !reply.plan.hunks.is_empty() => return Message::Hunks(key, reply.plan.hunks),
        Ok(reply) => Out::capture(|out| reply.show_plan(out, true)),
        Err(error) => error_text(error),
    };
    Message::Dialog(Dialog { title: "Revert".into(), text, action: None })
}

fn patch(context: &Context, key: PatchKey) -> Result<Vec<(Style, String)>> {
    if key.file.directory {
        return Ok(vec![(DIM, "A directory.".into())]);
    }
    if key.parent.is_none() {
        return Ok(vec![(DIM, "The oldest checkpoint has nothing to be compared with.".into())]);
    }
    let request = DiffRequest {
        place: context.place(),
        from: key.parent,
        to: Some(key.checkpoint),
        paths: key.file.from.into_iter().chain([key.file.path]).collect(),
        conceal_rescued: true,
        ..DiffRequest::default()
    };
    let bytes = context.daemon.call(endpoints::PATCH, &request.into()).read_up_to(MAX_PATCH)?;
    let mut painter = Painter::default();
    let mut lines = Vec::new();
    for line in bytes.split(|&byte| byte == b'\n') {
        let style = if line.is_empty() { PLAIN } else { painter.style(line) };
        let text = escape_lines(&line[..line.len().min(MAX_LINE)]).replace('\t', "    ");
        // Header lines that only name the file are left out, since the list of files shows that.
        let names_file =
            ["diff --git ", "index ", "--- ", "+++ "].iter().any(|start| text.starts_with(start));
        if !(style == BOLD && names_file) {
            lines.push((style, text));
        }
    }
    if bytes.len() == MAX_PATCH {
        lines.push((DIM, "Cut short. `ckptctl diff` shows all of it.".into()));
    }
    Ok(lines)
}

/// Plans or runs an action, as `consent` says. Returns the dialog that shows the result.
fn act(context: &Context, action: Action, consent: Consent) -> Dialog {
    let place = context.place();
    let is_plan = consent.dry_run;
    let (title, reply) = match action.clone() {
        Action::Pin(id, pinned) => return pin(context, id, pinned, is_plan),
        Action::Undo => ("Undo", context.send(endpoints::UNDO, &UndoRequest { place, consent })),
        Action::Revert(id) => {
            let request =
                RevertRequest { place, consent, reference: Some(id), ..Default::default() };
            ("Revert", context.send(endpoints::REVERT, &request.into()))
        }
        Action::RevertHunks(key, ids) => {
            ("Revert", revert_hunks(context, key, HunkChoice::only(ids), consent))
        }
        Action::Restore(reference, file) => {
            let paths = file.into_iter().collect();
            let request = RestoreRequest { place, consent, reference, paths, ..Default::default() };
            ("Restore", context.send(endpoints::RESTORE, &request.into()))
        }
    };
    let mut planned = None;
    let text = match reply {
        Err(error) => error_text(error),
        Ok(reply) if is_plan => {
            if reply.question().is_some() && !reply.is_blocked() {
                planned = Some(PlannedAction { action, plan_id: reply.id() });
            }
            Out::capture(|out| reply.show_plan(out, true))
        }
        Ok(reply) => Out::capture(|out| reply.show_outcome(out)).replace("`ckptctl undo`", "`u`"),
    };
    Dialog { title: title.into(), text, action: planned }
}

fn pin(context: &Context, id: String, pinned: bool, is_plan: bool) -> Dialog {
    let title = if pinned { "Pin" } else { "Unpin" }.into();
    let effect = if pinned { "is never pruned" } else { "may be pruned" };
    let text = format!("From now on {} {effect}.", short(&id));
    if is_plan {
        let action = PlannedAction { action: Action::Pin(id, pinned), plan_id: None };
        return Dialog { title, text, action: Some(action) };
    }
    let request = PinRequest { place: context.place(), reference: id, pinned };
    let done = context.send(endpoints::PIN, &request);
    Dialog { title, text: done.map_or_else(error_text, |_| format!("Done. {text}")), action: None }
}

/// Keeps the timeline up to date. It passes on each new or changed checkpoint, and lists the whole
/// history again if events were missed or checkpoints were deleted.
fn follow_history(context: &Context, replies: &Sender<Message>) {
    let (sender, events) = mpsc::channel();
    spawn(&context.global, move |context| forward_events(context, &sender));
    let mut repo = None;
    while let Ok(first) = events.recv() {
        let mut must_list = false;
        for event in std::iter::once(first).chain(events.try_iter()) {
            match event {
                StreamEvent::Checkpoint { checkpoint } | StreamEvent::Updated { checkpoint }
                    if repo.as_ref() == Some(&checkpoint.repo.id) =>
                {
                    let _ = replies.send(Message::Updated(checkpoint));
                }
                StreamEvent::Deleted { .. } | StreamEvent::Lagged => must_list = true,
                _ => must_list |= repo.is_none(),
            }
        }
        if must_list
            && let Ok(all) =
                context.list_checkpoints(ListQuery::default(), ListFilter::default(), u32::MAX)
        {
            repo = all.checkpoints.first().map(|checkpoint| checkpoint.repo.id.clone());
            let _ = replies.send(Message::Listed(all.checkpoints));
        }
    }
}

fn forward_events(context: &Context, events: &Sender<StreamEvent>) {
    loop {
        let call = context.daemon.call(endpoints::STREAM, &()).only_if_running();
        if let Ok(stream) = call.subscribe() {
            // Events may have been missed while the stream was closed.
            let _ = events.send(StreamEvent::Lagged);
            for event in stream.map_while(Result::ok) {
                let _ = events.send(event);
            }
        }
        std::thread::sleep(RECONNECT_DELAY);
    }
}
