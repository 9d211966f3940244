//! A temporary directory that is removed even if a signal ends the command.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ckpt_api::{Code, Error, IoContext, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// After a signal, how long the command gets to end by itself.
const GRACE: Duration = Duration::from_secs(2);
/// Removal is retried, because the daemon or git may still be adding files.
const REMOVAL_ATTEMPTS: usize = 100;

pub struct Scratch {
    path: PathBuf,
    is_interrupted: Arc<AtomicBool>,
}

impl Scratch {
    pub fn new(prefix: &str) -> Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM]).map_err(Error::internal)?;
        let dir = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .cannot("create a directory in", std::env::temp_dir())?;
        let scratch = Self { path: dir.keep(), is_interrupted: Arc::default() };
        let path = scratch.path.clone();
        let is_interrupted = scratch.is_interrupted.clone();
        let on_signal = move || {
            if let Some(signal) = signals.forever().next() {
                is_interrupted.store(true, SeqCst);
                std::thread::sleep(GRACE);
                remove(&path);
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        };
        std::thread::Builder::new().spawn(on_signal).map_err(Error::internal)?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Call this after reading from the directory: after a signal, it may have been half removed.
    pub fn fail_if_interrupted(&self) -> Result<()> {
        if self.is_interrupted.load(SeqCst) {
            let message = "it was interrupted, and nothing was changed";
            return Err(Error::new(Code::NotConfirmed, message, "Run the command again."));
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn remove(dir: &Path) {
    for _ in 0..REMOVAL_ATTEMPTS {
        if fs::remove_dir_all(dir).is_ok() || !dir.exists() {
            return;
        }
        make_writable(dir);
    }
    crate::ui::warn(&format!("cannot remove {}", dir.display()));
}

/// A checkpoint may hold read-only directories, from which nothing can be deleted.
fn make_writable(dir: &Path) {
    let _ = fs::set_permissions(dir, fs::Permissions::from_mode(0o700));
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}
