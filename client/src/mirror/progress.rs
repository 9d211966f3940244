//! Shows how far a transfer has come, if there is a terminal to show it on.

use ckpt_api::ProgressReply;
use indicatif::ProgressBar;

use crate::ui;

pub(super) struct Progress {
    bar: Option<ProgressBar>,
    state: ProgressReply,
}

impl Progress {
    pub fn new(activity: &str, total: usize) -> Self {
        let state =
            ProgressReply { activity: Some(activity.into()), done: 0, total: Some(total as u64) };
        let mut progress = Self { bar: ui::progress_bar().filter(|_| total > 0), state };
        progress.advance(0);
        progress
    }

    pub fn advance(&mut self, by: usize) {
        self.state.done += by as u64;
        if let Some(bar) = &self.bar {
            ui::show_progress(bar, &self.state);
        }
    }
}
