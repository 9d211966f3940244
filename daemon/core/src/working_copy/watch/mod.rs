//! Learns from the operating system which paths changed.
//!
//! A [`Watcher`] has a subscription to inotify or to FSEvents. That reports to a `Listener`, which
//! fills the repo's [`EventQueue`].

mod activity;
pub(super) mod dirty;
mod event_queue;
#[cfg(not(target_os = "linux"))]
mod fsevents;
#[cfg(target_os = "linux")]
mod inotify;
mod listener;
mod remote;
mod watcher;

pub(super) use activity::BusyFiles;
pub use dirty::event_time_ns;
pub use event_queue::EventQueue;
#[cfg(target_os = "linux")]
pub(crate) use remote::is_remote;
pub use watcher::{PollReason, Watcher, WatcherStatus};
