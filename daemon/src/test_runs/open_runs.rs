//! The commands that `ckptctl run` has started and not yet finished.

use std::collections::HashMap;

use ckpt_api::is_alive;

use crate::repos::CapturedState;

/// The state that each run began in, by the id of its process.
#[derive(Default)]
pub struct OpenRuns(pub HashMap<u32, CapturedState>);

impl OpenRuns {
    pub fn any_is_alive(&self) -> bool {
        self.0.keys().any(|&pid| is_alive(pid))
    }
}
