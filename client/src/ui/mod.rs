//! The terminal: output, questions and progress.

pub mod changes;
pub mod checkpoint;
pub mod notes;
mod out;
pub mod patch;
pub mod plan;
mod restore_plan;
pub mod table;
pub mod time;

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use ckpt_api::text::escape;
use ckpt_api::{Code, Error, ProgressReply, Result, VERSION};
use ckpt_client::{Observer, ProgressCallback};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use out::Out;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn print_json(value: &impl serde::Serialize) {
    Out::stdout().line(serde_json::to_string_pretty(value).unwrap_or_default());
}

pub fn report(error: &Error) {
    let mut out = Out::stderr();
    if *error == cancelled() {
        return out.line("Cancelled.");
    }
    out.line(format!("{} {}", out.paint(RED.bold(), "error:"), escape(&error.message)));
    out.line(format!("{} {}", out.paint(CYAN, "hint:"), escape(&error.hint)));
}

pub fn warn(warning: &str) {
    let mut out = Out::stderr();
    out.line(format!("{} {}", out.paint(YELLOW.bold(), "warning:"), escape(warning)));
}

/// Asks whether to go ahead. Any answer but yes is an error, which ends the command.
pub fn confirm(question: &str) -> Result<()> {
    if ask(question)? { Ok(()) } else { Err(cancelled()) }
}

fn cancelled() -> Error {
    let hint = "Run the command again, and answer y to go ahead.";
    Error::new(Code::NotConfirmed, "cancelled; nothing was changed", hint)
}

/// Asks a yes-or-no question. Fails if there is no terminal to ask on.
pub fn ask(question: &str) -> Result<bool> {
    require_terminal()?;
    Ok(matches!(prompt(&format!("{question} [y/N]")).to_lowercase().as_str(), "y" | "yes"))
}

pub fn require_terminal() -> Result<()> {
    can_ask().then_some(()).ok_or_else(|| {
        Error::new(
            Code::NotConfirmed,
            "nothing was changed: this needs your consent, and there is no terminal to ask on",
            "Add --yes to go ahead, or --dry-run to only see the plan.",
        )
    })
}

pub fn can_ask() -> bool {
    std::io::stdin().is_terminal()
}

/// Asks a question and reads one line. The answer is empty at the end of the input.
pub fn prompt(question: &str) -> String {
    let _ = write!(std::io::stderr(), "{question} ");
    let mut answer = String::new();
    let _ = std::io::stdin().read_line(&mut answer);
    answer.trim().into()
}

/// The first line of a text, with control characters escaped.
pub fn first_line(text: &str) -> String {
    escape(text.trim().lines().next().unwrap_or_default())
}

/// The first 8 characters of an id.
pub fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

/// Shows on stderr what happens during calls to the daemon.
pub struct TerminalObserver;

impl Observer for TerminalObserver {
    fn daemon_is_older(&self, version: &str) {
        warn(&format!(
            "the daemon ({version}) is older than ckptctl ({VERSION}). Run `ckptctl daemon restart`."
        ));
    }

    fn call_is_slow(&self) -> Option<ProgressCallback> {
        if !std::io::stderr().is_terminal() {
            return None;
        }
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        Some(Box::new(move |progress| show_progress(&bar, progress)))
    }
}

fn show_progress(bar: &ProgressBar, progress: &ProgressReply) {
    let template = match progress {
        ProgressReply { activity: None, .. } => "{spinner} waiting for the daemon",
        ProgressReply { total: None, .. } => "{spinner} {msg}: {human_pos} files",
        _ => "{spinner} {msg} {wide_bar} {human_pos}/{human_len}",
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style);
    }
    bar.set_length(progress.total.unwrap_or_default());
    bar.set_position(progress.done);
    bar.set_message(escape(progress.activity.as_deref().unwrap_or_default()));
    bar.tick();
}
