//! Starts a thread for each copy of commits that is due, so that a git that hangs holds up no other.

use std::sync::Arc;

use crate::maintenance::Maintenance;
use crate::process;
use crate::repos::Daemon;

pub fn start(daemon: &Arc<Daemon>) {
    let daemon = daemon.clone();
    process::keep_running("copies", move || {
        loop {
            let job = daemon.copies.next_job();
            if daemon.stop.cancellation.check().is_err() {
                return;
            }
            let daemon = daemon.clone();
            process::spawn("copy", move || {
                if let Err(error) = job.run(&daemon.store, &daemon.stop.cancellation)
                    && !daemon.stop.is_requested()
                {
                    tracing::warn!("cannot copy commits: {error}");
                }
                Maintenance::of(&daemon).after_commit(&daemon.store);
                process::release_memory();
            });
        }
    });
}
