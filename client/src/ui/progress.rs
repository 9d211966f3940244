//! Shows on stderr what happens during calls to the daemon.

use std::io::IsTerminal;

use ckpt_api::text::escape;
use ckpt_api::{ProgressReply, VERSION};
use ckpt_client::{Observer, ProgressCallback};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::messages::warn;

pub struct TerminalObserver;

impl Observer for TerminalObserver {
    fn daemon_is_older(&self, version: &str) {
        warn(&format!(
            "the daemon ({version}) is older than ckptctl ({VERSION}). Run `ckptctl daemon restart`."
        ));
    }

    fn call_is_slow(&self) -> Option<ProgressCallback> {
        let bar = progress_bar()?;
        Some(Box::new(move |progress| show_progress(&bar, progress)))
    }
}

/// None if stderr is not a terminal. The bar is cleared when it is dropped.
pub fn progress_bar() -> Option<ProgressBar> {
    let bar = || ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    std::io::stderr().is_terminal().then(bar)
}

pub fn show_progress(bar: &ProgressBar, progress: &ProgressReply) {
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
