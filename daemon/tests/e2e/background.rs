//! Programs that use a repo's files while a test runs.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::Duration;

/// Repeats an action until it is dropped.
pub struct Background {
    should_stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// The action has run once when this returns.
    pub fn repeat(mut action: impl FnMut() + Send + 'static) -> Self {
        action();
        let should_stop = Arc::new(AtomicBool::new(false));
        let stop = should_stop.clone();
        let thread = std::thread::spawn(move || {
            while !stop.load(SeqCst) {
                action();
            }
        });
        Self { should_stop, thread: Some(thread) }
    }

    /// Appends a line to a log a hundred times a second, through one descriptor or a new one each time.
    pub fn logging_to(path: &Path, keeps_it_open: bool) -> Self {
        let path = path.to_owned();
        let mut log = None;
        Self::repeat(move || {
            let open = || std::fs::File::options().append(true).create(true).open(&path).unwrap();
            log.get_or_insert_with(open).write_all(b"line\n").unwrap();
            if !keeps_it_open {
                log = None;
            }
            std::thread::sleep(Duration::from_millis(10));
        })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.should_stop.store(true, SeqCst);
        let outcome = self.thread.take().unwrap().join();
        assert!(outcome.is_ok() || std::thread::panicking(), "the background job failed");
    }
}
