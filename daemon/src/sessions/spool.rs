//! The requests that hooks left in files, in case they did not live to send them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ckpt_api::{Code, HookRequestV2};

use crate::error::Error;
use crate::repos::Daemon;

/// A file that does not parse may be half written for this long.
const TIME_TO_WRITE: Duration = Duration::from_secs(60);
/// After this long, a failure that might have passed is taken to last.
const TIME_TO_RETRY: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Spooled {
    file: PathBuf,
    request: HookRequestV2,
}

/// Reads the spool, and drops the files that will never parse.
pub fn read(dir: &Path) -> Vec<Spooled> {
    let mut all = Vec::new();
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let file = entry.path();
        let parsed = ckpt_api::config::read_file(&file).map_err(Error::from).and_then(|bytes| {
            // Serde's own message may quote the file.
            serde_json::from_slice(&bytes)
                .map_err(|_| Error::new(Code::BadRequest, "it is not a hook's request", ""))
        });
        match parsed {
            Ok(request) => all.push(Spooled { file, request }),
            Err(error) if error.code == Code::BadRequest && age(&file) < TIME_TO_WRITE => {}
            Err(error) => drop_if_lasting(&file, &error),
        }
    }
    all
}

impl Spooled {
    /// Where the hook ran.
    pub fn directory(&self) -> String {
        self.request.base.place.path.clone().unwrap_or_default()
    }

    /// Runs the request, and only then deletes its file. To run one twice does no harm.
    pub fn handle(self, daemon: &Arc<Daemon>) {
        match super::requests::hook(daemon, self.request) {
            Ok(_) => delete(&self.file),
            Err(error) => drop_if_lasting(&self.file, &error),
        }
    }
}

fn drop_if_lasting(file: &Path, error: &Error) {
    if is_lasting(error.code, age(file)) {
        tracing::warn!("dropped the spooled hook {}: {error}", file.display());
        delete(file);
    }
}

fn is_lasting(failure: Code, age: Duration) -> bool {
    match failure {
        Code::BadRequest | Code::NotWatched | Code::RefusedRoot | Code::OutsideRepo => true,
        Code::Busy | Code::Stopping => false,
        _ => age > TIME_TO_RETRY,
    }
}

fn delete(file: &Path) {
    // The hook itself deletes the file if it gets its reply.
    if let Err(cause) = std::fs::remove_file(file)
        && cause.kind() != ErrorKind::NotFound
    {
        tracing::warn!("cannot delete {}: {cause}", file.display());
    }
}

fn age(file: &Path) -> Duration {
    match file.symlink_metadata().and_then(|found| found.modified()) {
        Ok(written) => written.elapsed().unwrap_or_default(),
        Err(_) => Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_lasts_if_the_request_is_at_fault_or_it_has_gone_on_for_long() {
        let old = TIME_TO_RETRY * 2;
        assert!(is_lasting(Code::NotWatched, Duration::ZERO));
        assert!(!is_lasting(Code::DiskFull, Duration::ZERO));
        assert!(is_lasting(Code::DiskFull, old));
        assert!(!is_lasting(Code::Busy, old));
    }
}
