//! `ckptctl browse`: the history on a full screen.
//!
//! `app` holds the state and decides, `view` draws, and `backend` asks the daemon, on threads of
//! its own so that the screen never waits.

mod app;
mod backend;
mod timeline;
mod view;

use std::io::IsTerminal;
use std::sync::mpsc;
use std::time::Duration;

use ckpt_api::{Code, Error, ListQuery, Result, endpoints};
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::context::Context;
use crate::ui::Out;
use app::{App, Message};

/// The ages on the screen are redrawn this often.
const TICK: Duration = Duration::from_secs(1);

pub fn browse(context: &Context) -> Result<()> {
    if context.json || !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Err(Error::new(
            Code::BadRequest,
            "`browse` needs a terminal",
            "Use `ckptctl list`, `show` and `diff` instead.",
        ));
    }
    // Before the screen is taken, so that an error stays readable.
    let first =
        context.daemon.call(endpoints::LIST, &context.in_repo(ListQuery::default())).send()?;
    let (sender, messages) = mpsc::channel();
    let backend = backend::start(&context.global, &sender);
    let mut signals =
        signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM]).map_err(Error::internal)?;
    let on_signal = sender.clone();
    std::thread::spawn(move || {
        signals.forever().next().is_some() && on_signal.send(Message::Quit).is_ok()
    });

    let mut app = App::new(first.checkpoints, Out::stdout().has_colour());
    let outcome = ratatui::try_init().and_then(|mut terminal| {
        std::thread::spawn(move || while sender.send(next_input()).is_ok() {});
        while !app.has_quit {
            app.requests().into_iter().for_each(|request| backend.send(request));
            terminal.draw(|frame| view::draw(frame, &mut app))?;
            for message in
                messages.recv_timeout(TICK).into_iter().chain(messages.try_iter().take(256))
            {
                app.update(message);
            }
        }
        terminal.show_cursor()
    });
    let _ = ratatui::try_restore();
    outcome.map_err(|cause| {
        Error::new(
            Code::Io,
            format!("cannot use the terminal: {cause}"),
            "Use `ckptctl list` instead.",
        )
    })
}

fn next_input() -> Message {
    match event::read() {
        Ok(Event::Key(key)) if key.kind != KeyEventKind::Release => Message::Key(key),
        Ok(_) => Message::Redraw,
        Err(_) => Message::Quit,
    }
}
