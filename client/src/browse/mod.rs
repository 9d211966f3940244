//! `ckptctl browse`: the history on a full screen.
//!
//! `app` holds the state and handles keys, `view` draws, and `backend` calls the daemon on other
//! threads, so that the screen stays responsive.

mod app;
mod backend;
mod timeline;
mod view;

use std::io::IsTerminal;
use std::sync::mpsc;
use std::time::Duration;

use app::{App, Message};
use ckpt_api::{Code, Error, ListQuery, Result, endpoints};
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::context::Context;
use crate::ui::Out;

/// How often the screen is redrawn when nothing happens, to update times such as "5s ago".
const REDRAW_INTERVAL: Duration = Duration::from_secs(1);

pub fn browse(context: &Context) -> Result<()> {
    if context.json || !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        let hint = "Use `ckptctl list`, `show` and `diff` instead.";
        return Err(Error::new(Code::BadRequest, "`browse` needs a terminal", hint));
    }
    // Fetched before switching to the full screen, so that an error is printed normally.
    let first = context.query(endpoints::LIST, ListQuery::default().into())?;
    let (sender, messages) = mpsc::channel();
    let backend = backend::start(&context.global, &sender);
    let mut signals =
        signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM]).map_err(Error::internal)?;
    let on_signal = sender.clone();
    std::thread::spawn(move || {
        if signals.forever().next().is_some() {
            let _ = on_signal.send(Message::Quit);
        }
    });

    let mut app = App::new(first.checkpoints, Out::stdout().has_colour());
    let outcome = ratatui::try_init().and_then(|mut terminal| {
        std::thread::spawn(move || while sender.send(next_input()).is_ok() {});
        while !app.has_quit {
            app.take_requests().into_iter().for_each(|request| backend.send(request));
            terminal.draw(|frame| view::draw(frame, &mut app))?;
            // Handle what has queued up before drawing again, but not so much that the screen freezes.
            let next = messages.recv_timeout(REDRAW_INTERVAL);
            for message in next.into_iter().chain(messages.try_iter().take(256)) {
                app.update(message);
            }
        }
        terminal.show_cursor()
    });
    let _ = ratatui::try_restore();
    outcome.map_err(|cause| {
        let message = format!("cannot use the terminal: {cause}");
        Error::new(Code::Io, message, "Use `ckptctl list` instead.")
    })
}

fn next_input() -> Message {
    match event::read() {
        Ok(Event::Key(key)) if key.kind != KeyEventKind::Release => Message::Key(key),
        Ok(_) => Message::Redraw,
        Err(_) => Message::Quit,
    }
}
