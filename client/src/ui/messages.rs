//! Errors, warnings and questions.

use std::io::{IsTerminal, Write};

use ckpt_api::text::escape;
use ckpt_api::{Code, Error, Result};

use super::out::{CYAN, Out, RED, YELLOW};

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

pub fn warn_all(warnings: &[String]) {
    warnings.iter().for_each(|warning| warn(warning));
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
    if can_ask() {
        return Ok(());
    }
    let message =
        "nothing was changed: this needs your consent, and there is no terminal to ask on";
    let hint = "Add --yes to go ahead, or --dry-run to only see the plan.";
    Err(Error::new(Code::NotConfirmed, message, hint))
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
