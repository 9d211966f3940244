//! What is known of the line that a person typed, and how much of it may be stored.

use ckpt_api::config::Triggers;
use ckpt_api::shell::Intent;
use ckpt_api::{CommandStart, Kind, redact};
use ckpt_core::history::Label;
use ckpt_core::model::Origin;

const MAX_COMMAND: usize = 2000;

pub struct Line {
    pub intent: Intent,
    /// None if it must not be stored.
    pub text: Option<String>,
    /// Set while the line is only a guess: its commands, in the form of `without_separators`.
    guess: Option<String>,
}

impl Line {
    pub fn new(request: &CommandStart, config: &Triggers) -> Self {
        let expanded = request.expanded.as_ref().unwrap_or(&request.command);
        let intent = Intent::of(expanded, &request.env, config);
        // Several lines may have been pasted at once.
        let is_private = intent.purges || request.command.lines().any(|it| it.starts_with(' '));
        Self {
            intent,
            text: (!is_private).then(|| redact::head(request.command.trim(), MAX_COMMAND)),
            guess: request.is_guess.then(|| without_separators(expanded)),
        }
    }

    pub fn is_guess(&self) -> bool {
        self.guess.is_some()
    }

    /// Checks a guess against the commands that ran. If they differ, the shell has kept the line
    /// out of its history, and so does ckpt.
    pub fn confirm(&mut self, traced: &str, config: &Triggers) {
        if self.guess.take().is_some_and(|guess| guess != without_separators(traced)) {
            // The operators between the commands are unknown, so the status proves nothing.
            let intent = Intent::of(traced, &Default::default(), config);
            self.intent = Intent { test: None, ends_with_any_tests: false, ..intent };
            self.text = None;
        }
    }

    pub fn label(&self) -> Label {
        Label {
            command: self.text.clone(),
            description: self.text.clone(),
            ..Label::new(Kind::Auto, Origin::Shell)
        }
    }
}

/// bash traces each simple command by itself, and with spacing of its own.
fn without_separators(line: &str) -> String {
    line.replace(|c: char| c.is_whitespace() || ";&|".contains(c), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(command: &str, is_guess: bool) -> Line {
        let request = CommandStart { command: command.into(), is_guess, ..Default::default() };
        Line::new(&request, &Triggers::default())
    }

    #[test]
    fn a_leading_space_or_a_purge_keeps_the_text_out() {
        assert_eq!(line("git stash ", false).text.unwrap(), "git stash");
        assert!(line(" git stash", false).text.is_none());
        assert!(line("ls\n git stash", false).text.is_none());
        assert!(line(" git stash", false).intent.refactors);
        assert!(line("ckptctl purge --text secret", false).text.is_none());
    }

    #[test]
    fn a_guess_stands_only_if_exactly_its_commands_ran() {
        let confirmed = |traced| {
            let mut guess = line("make && pytest >log", true);
            guess.confirm(traced, &Triggers::default());
            (guess.text.is_some(), guess.intent.test.is_some(), guess.intent.refactors)
        };
        assert_eq!(confirmed("make\npytest > log\n"), (true, true, false));
        assert_eq!(confirmed("make\n"), (false, false, false));
        assert_eq!(confirmed("make\npytest > log\ntrue\n"), (false, false, false));
        assert_eq!(confirmed("git clean -fd\n"), (false, false, true));
    }
}
