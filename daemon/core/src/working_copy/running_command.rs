//! Guesses whether the command that made the last edits is still at work.
//!
//! A formatter may compute for seconds between two writes, and `git clean` may spend as long in an
//! ignored directory. No event says who wrote a file, so this looks for a process that started just
//! before the edits, runs in the repo, and is not waiting for anything.

use std::path::Path;
use std::time::{Duration, Instant};

/// A process that started longer than this before the first edit is an editor, a server or the like.
const MAX_TIME_TO_FIRST_EDIT: Duration = Duration::from_secs(30);

/// It is always false where there is no `/proc`.
pub fn is_command_running(root: &Path, first_edit: Instant) -> bool {
    let Some(uptime) = uptime() else { return false };
    let edited_at = uptime.saturating_sub(first_edit.elapsed());
    let started_in_time = edited_at.saturating_sub(MAX_TIME_TO_FIRST_EDIT)..=edited_at;
    let own_pid = std::process::id().to_string();
    let processes = Path::new("/proc").read_dir().into_iter().flatten().flatten();
    processes.filter(|process| process.file_name() != *own_pid).any(|process| {
        let stat = || std::fs::read_to_string(process.path().join("stat")).ok();
        process.path().join("cwd").read_link().is_ok_and(|dir| dir.starts_with(root))
            && stat()
                .and_then(|stat| start_if_busy(&stat))
                .is_some_and(|at| started_in_time.contains(&at))
    })
}

fn uptime() -> Option<Duration> {
    let text = std::fs::read_to_string("/proc/uptime").ok()?;
    Duration::try_from_secs_f64(text.split(' ').next()?.parse().ok()?).ok()
}

/// How long after boot a process started, if it is running or in a call to the disk.
fn start_if_busy(stat: &str) -> Option<Duration> {
    const STATE_TO_START_TIME: usize = 18;
    // The unit of times in `/proc`, on every architecture that Rust supports.
    const TICK: Duration = Duration::from_millis(10);
    // The name before these fields may hold spaces and brackets.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let is_busy = matches!(fields.next()?, "R" | "D");
    let ticks: u64 = fields.nth(STATE_TO_START_TIME)?.parse().ok()?;
    is_busy.then(|| TICK.mul_f64(ticks as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_process_has_a_start() {
        let stat =
            |state| format!("7 (a) b) {state} 1 7 7 0 -1 0 9 0 0 0 3 1 0 0 20 0 1 0 1250 4096 8");
        assert_eq!(start_if_busy(&stat("R")), Some(Duration::from_millis(12_500)));
        assert_eq!(start_if_busy(&stat("S")), None);
    }
}
