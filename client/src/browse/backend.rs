//! Asks the daemon for what the screen needs, and follows its events.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anstyle::Style;
use ckpt_api::text::{escape, escape_lines};
use ckpt_api::*;

use super::app::{Action, Detail, Dialog, Message, PatchOf, Request};
use crate::context::{Context, Global};
use crate::ui::patch::Painter;
use crate::ui::plan::Planned;
use crate::ui::{DIM, Out, PLAIN, RED, short};

const MAX_PATCH: usize = 1 << 20;
const MAX_LINE: usize = 1000;
const RECONNECT: Duration = Duration::from_secs(1);

/// A slow diff must not hold up a plan, so each has a thread.
pub struct Backend {
    looking: Sender<Request>,
    acting: Sender<Request>,
}

impl Backend {
    pub fn send(&self, request: Request) {
        let is_look = matches!(request, Request::Detail(_) | Request::Patch(_));
        let _ = if is_look { &self.looking } else { &self.acting }.send(request);
    }
}

pub fn start(global: &Global, replies: &Sender<Message>) -> Backend {
    let worker = || {
        let ((sender, requests), replies) = (mpsc::channel(), replies.clone());
        spawn(global, move |context| serve(context, &requests, &replies));
        sender
    };
    let listings = replies.clone();
    spawn(global, move |context| follow(context, &listings));
    Backend { looking: worker(), acting: worker() }
}

fn spawn(global: &Global, work: impl FnOnce(&Context) + Send + 'static) {
    let global = global.clone();
    std::thread::spawn(move || Context::quiet(global).map(|context| work(&context)));
}

fn serve(context: &Context, requests: &Receiver<Request>, replies: &Sender<Message>) {
    while let Ok(oldest) = requests.recv() {
        // What has been scrolled past is of no interest any more.
        let reply = match requests.try_iter().last().unwrap_or(oldest) {
            Request::Detail(id) => {
                Message::Detail(Box::new(detail(context, &id).unwrap_or_else(|error| Detail {
                    id,
                    files: Vec::new(),
                    note: Some(problem(error)),
                })))
            }
            Request::Patch(of) => {
                let lines = patch(context, &of).unwrap_or_else(|error| vec![(RED, problem(error))]);
                Message::Patch(of, lines)
            }
            Request::Plan(action) => {
                Message::Dialog(act(context, action, Consent { dry_run: true, approved: None }))
            }
            Request::Run(action, approved) => {
                Message::Dialog(act(context, action, Consent { dry_run: false, approved }))
            }
        };
        let _ = replies.send(reply);
    }
}

fn problem(error: Error) -> String {
    escape(Problem::from(error).to_string())
}

fn detail(context: &Context, id: &str) -> Result<Detail> {
    let query = context.in_repo(RefQuery { reference: id.into() });
    let shown = context.daemon.call(endpoints::SHOW, &query).send()?;
    let query = context.in_repo(NoteQuery { reference: Some(id.into()), ..NoteQuery::default() });
    let note =
        shown.note.map(|_| context.daemon.call(endpoints::NOTE_SHOW, &query).send()).transpose()?;
    Ok(Detail {
        id: id.into(),
        files: shown.modified,
        note: note.map(|note| escape_lines(note.text)),
    })
}

fn patch(
    context: &Context,
    PatchOf { checkpoint, parent, file }: &PatchOf,
) -> Result<Vec<(Style, String)>> {
    if file.directory || parent.is_none() {
        let why = if file.directory {
            "A directory."
        } else {
            "The oldest checkpoint has nothing to be compared with."
        };
        return Ok(vec![(DIM, why.into())]);
    }
    let paths = file.from.iter().chain([&file.path]).cloned().collect();
    let request = DiffRequest {
        place: context.place(),
        from: parent.clone(),
        to: Some(checkpoint.clone()),
        paths,
        conceal_rescued: true,
        ..DiffRequest::default()
    };
    let mut bytes = Vec::new();
    context
        .daemon
        .call(endpoints::PATCH, &request)
        .stream(|piece| bytes.extend(piece.iter().take(MAX_PATCH - bytes.len())))?;
    let mut painter = Painter::default();
    let lines = bytes.split(|&byte| byte == b'\n').map(|line| (painter.style(line), line));
    // The list above it has the file's name.
    let is_name = |line: &[u8]| {
        ["diff --git ", "index ", "--- ", "+++ "]
            .iter()
            .any(|start| line.starts_with(start.as_bytes()))
    };
    let lines = lines.filter(|(style, line)| *style != crate::ui::BOLD || !is_name(line));
    let text = |line: &[u8]| escape_lines(&line[..line.len().min(MAX_LINE)]).replace('\t', "    ");
    let end = (bytes.len() == MAX_PATCH)
        .then(|| (DIM, "Cut short. `ckptctl diff` shows all of it.".to_owned()));
    Ok(lines
        .map(|(style, line)| (if line.is_empty() { PLAIN } else { style }, text(line)))
        .chain(end)
        .collect())
}

fn act(context: &Context, action: Action, consent: Consent) -> Dialog {
    let (place, is_plan) = (context.place(), consent.dry_run);
    let (title, call) = match action.clone() {
        Action::Pin(id, pinned) => return pin(context, id, pinned, is_plan),
        Action::Undo => {
            ("Undo", context.daemon.call(endpoints::UNDO, &UndoRequest { place, consent }))
        }
        Action::Revert(id) => (
            "Revert",
            context.daemon.call(
                endpoints::REVERT,
                &RevertRequest { place, consent, reference: Some(id), ..RevertRequest::default() },
            ),
        ),
        Action::Restore(reference, file) => {
            let request = RestoreRequest {
                place,
                consent,
                reference,
                paths: file.into_iter().collect(),
                ..RestoreRequest::default()
            };
            ("Restore", context.daemon.call(endpoints::RESTORE, &request))
        }
    };
    let (text, action) = match call.send() {
        Err(error) => (problem(error), None),
        Ok(reply) if is_plan => {
            let can_run = reply.question().is_some() && !reply.is_blocked();
            (Out::capture(|out| reply.show_plan(out, true)), can_run.then(|| (action, reply.id())))
        }
        Ok(reply) => {
            (Out::capture(|out| reply.show_outcome(out)).replace("`ckptctl undo`", "`u`"), None)
        }
    };
    Dialog { title: title.into(), text, action }
}

fn pin(context: &Context, id: String, pinned: bool, is_plan: bool) -> Dialog {
    let (title, effect) =
        if pinned { ("Pin", "is kept whatever the limits") } else { ("Unpin", "may be pruned") };
    let text = format!("From now on {} {effect}.", short(&id));
    if is_plan {
        return Dialog { title: title.into(), text, action: Some((Action::Pin(id, pinned), None)) };
    }
    let done = context
        .daemon
        .call(endpoints::PIN, &PinRequest { place: context.place(), reference: id, pinned })
        .send();
    Dialog {
        title: title.into(),
        text: done.map_or_else(problem, |_| format!("Done. {text}")),
        action: None,
    }
}

/// Lists everything once the stream is open, and again whenever events cannot say what changed.
fn follow(context: &Context, replies: &Sender<Message>) {
    let (stale, wanted) = mpsc::channel::<Option<StreamEvent>>();
    spawn(&context.global, move |context| listen(context, &stale));
    let mut repo = None;
    while let Ok(first) = wanted.recv() {
        let mut must_list = false;
        for event in std::iter::once(first).chain(wanted.try_iter()) {
            match event {
                Some(
                    StreamEvent::Checkpoint { checkpoint } | StreamEvent::Updated { checkpoint },
                ) if repo.as_ref() == Some(&checkpoint.repo.id) => {
                    let _ = replies.send(Message::Put(checkpoint));
                }
                None | Some(StreamEvent::Deleted { .. } | StreamEvent::Lagged) => must_list = true,
                _ => must_list |= repo.is_none(),
            }
        }
        if let Some(all) = must_list.then(|| list(context).ok()).flatten() {
            repo = all.first().map(|checkpoint| checkpoint.repo.id.clone());
            let _ = replies.send(Message::Listed(all));
        }
    }
}

/// Sends None each time that the stream has opened.
fn listen(context: &Context, events: &Sender<Option<StreamEvent>>) {
    loop {
        let call = context.daemon.call(endpoints::STREAM, &()).only_if_running();
        if let Ok(stream) = call.subscribe() {
            let _ = events.send(None);
            for event in stream.map_while(Result::ok) {
                let _ = events.send(Some(event));
            }
        }
        std::thread::sleep(RECONNECT);
    }
}

fn list(context: &Context) -> Result<Vec<Checkpoint>> {
    let (mut all, mut query) =
        (Vec::new(), ListQuery { limit: Some(u32::MAX), ..ListQuery::default() });
    loop {
        let page = context.daemon.call(endpoints::LIST, &context.in_repo(query.clone())).send()?;
        all.extend(page.checkpoints);
        query.cursor = page.next;
        if query.cursor.is_none() {
            return Ok(all);
        }
    }
}
