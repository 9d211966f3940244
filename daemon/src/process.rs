//! The daemon as a process: its lock, its threads and its limits.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use ckpt_api::{Code, Dirs};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::{Error, IoContext, Result};

const MAX_RESTART_DELAY: Duration = Duration::from_secs(60);

/// Opens a file for appending. If it is new, only its owner may read it.
pub fn open_for_append(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

/// Takes the store's lock, which the kernel releases however the process ends.
pub fn lock(dirs: &Dirs) -> Result<File> {
    let path = dirs.lock();
    let file = open_for_append(&path).cannot("open", &path)?;
    // A client holds it for an instant to see whether a daemon runs.
    for _ in 0..20 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
            Err(TryLockError::Error(cause)) => return Err(cause).cannot("lock", &path),
        }
    }
    let message = format!("another ckptd is already running for {}", dirs.state.display());
    let hint = "Give it a repo with `ckptctl watch DIR`, or stop it with `ckptctl daemon stop`.";
    Err(Error::new(Code::AlreadyRunning, message, hint))
}

/// Starts a thread. If that fails, the daemon exits rather than silently stop saving or pruning.
/// The service manager or the next command then starts a new one.
pub fn spawn(name: &str, job: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(ckpt_core::STACK_SIZE);
    if let Err(cause) = thread.spawn(job) {
        tracing::error!("exiting, because the {name} thread cannot be started: {cause}");
        std::process::exit(1);
    }
}

/// Runs `job` for each item, on a thread each. It waits until all have ended, or for `max_wait`.
pub fn run_in_parallel<T: Send + 'static>(
    name: &str,
    items: Vec<T>,
    max_wait: Duration,
    job: impl FnOnce(T) + Clone + Send + 'static,
) {
    let (running, all_ended) = std::sync::mpsc::channel::<()>();
    for item in items {
        let job = job.clone();
        let running = running.clone();
        spawn(name, move || {
            job(item);
            drop(running);
        });
    }
    drop(running);
    // Nothing is ever sent, so this returns when the last sender has been dropped.
    let _ = all_ended.recv_timeout(max_wait);
}

/// Starts a thread that runs `job` again whenever it panics, until it returns.
pub fn keep_running(name: &'static str, job: impl Fn() + Send + 'static) {
    spawn(name, move || {
        let mut pause = Duration::from_secs(1);
        while catch_unwind(AssertUnwindSafe(&job)).is_err() {
            tracing::error!("the {name} thread panicked, and starts again in {pause:?}");
            std::thread::sleep(pause);
            pause = (pause * 2).min(MAX_RESTART_DELAY);
        }
    });
}

/// A walk holds a directory open per level and thread, and FSEvents allows one root per twelve files.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_240);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

/// On macOS, reading a file that iCloud has evicted would wait for its download. With this policy
/// the read fails at once, and the file is listed as unreadable. See Apple's technote TN3150.
#[allow(unsafe_code)]
pub fn never_download_files() {
    #[cfg(target_os = "macos")]
    {
        use libc::c_int;
        // From <sys/resource.h>.
        const IOPOL_TYPE_VFS_MATERIALIZE_DATALESS_FILES: c_int = 3;
        const IOPOL_SCOPE_PROCESS: c_int = 0;
        const IOPOL_MATERIALIZE_DATALESS_FILES_OFF: c_int = 1;
        unsafe extern "C" {
            /// It takes no pointer, so any call is safe.
            safe fn setiopolicy_np(kind: c_int, scope: c_int, policy: c_int) -> c_int;
        }
        setiopolicy_np(
            IOPOL_TYPE_VFS_MATERIALIZE_DATALESS_FILES,
            IOPOL_SCOPE_PROCESS,
            IOPOL_MATERIALIZE_DATALESS_FILES_OFF,
        );
    }
}

/// By default, glibc raises these limits after one large allocation, such as git's index. Each
/// thread's heap then keeps that much permanently, and [`release_memory`] cannot free it.
#[allow(unsafe_code)]
pub fn keep_heaps_small() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
    }
}

/// Returns freed memory to the system after a large job. glibc keeps it otherwise.
#[allow(unsafe_code)]
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}
