//! Learns from the operating system which paths changed.

mod activity;
pub(super) mod dirty;
mod event_queue;
mod watcher;

pub(super) use activity::BusyFiles;
pub use dirty::event_time_ns;
pub use event_queue::EventQueue;
#[cfg(target_os = "linux")]
pub(crate) use watcher::is_remote;
pub use watcher::{PollReason, Watcher, WatcherStatus};
