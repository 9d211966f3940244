//! Points at which a test can have the daemon die, or a thread panic. Other builds have none.

#[cfg(any(test, feature = "test-hooks"))]
pub mod fuzz;

/// With `CKPT_TEST_ABORT=NAME:N`, dies as by `kill -9` the Nth time that NAME is reached. `any` stands for all.
#[cfg(feature = "test-hooks")]
pub fn point(name: &str) {
    use std::sync::atomic::{AtomicU32, Ordering};
    static REACHED: AtomicU32 = AtomicU32::new(0);

    let wanted = std::env::var("CKPT_TEST_ABORT").unwrap_or_default();
    if let Some((_, count)) =
        wanted.split_once(':').filter(|(point, _)| [name, "any"].contains(point))
        && count.parse() == Ok(REACHED.fetch_add(1, Ordering::SeqCst) + 1)
    {
        let _ =
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}

#[cfg(not(feature = "test-hooks"))]
pub fn point(_: &str) {}

/// Panics once, if `CKPT_HOME` has a file named `panic-NAME`.
#[cfg(feature = "test-hooks")]
pub fn panic_point(name: &str) {
    let home = std::path::PathBuf::from(std::env::var_os("CKPT_HOME").unwrap_or_default());
    assert!(
        std::fs::remove_file(home.join(format!("panic-{name}"))).is_err(),
        "a test asked for it"
    );
}

#[cfg(not(feature = "test-hooks"))]
pub fn panic_point(_: &str) {}
