//! Tells when a file's timestamps can be trusted to show its next change.

use std::time::Duration;

use super::Stat;

/// Linux stamps files from a clock that ticks every 10 ms at worst.
pub const CLOCK_TICK: Duration = Duration::from_millis(25);
const SECOND: i64 = 1_000_000_000;

pub(crate) fn now_ns() -> i64 {
    chrono::Utc::now().timestamp_nanos_opt().unwrap_or_default()
}

/// False for FAT and exFAT, which also do not always stamp a directory when its names change.
pub(crate) fn has_fine_timestamps(stat: &Stat) -> bool {
    stat.ctime_ns % (SECOND / 100) != 0
}

/// Whether a later write could leave the same timestamps, having fallen in the
/// same tick of the file system's clock.
pub(crate) fn is_racy(stat: &Stat, read_at: i64) -> bool {
    // Whole seconds mean a coarse clock, such as FAT's, which ticks every two seconds.
    let tick =
        |stamp: i64| if stamp % SECOND == 0 { 2 * SECOND } else { CLOCK_TICK.as_nanos() as i64 };
    let is_recent = |stamp: i64| stamp > read_at - tick(stamp);
    // An mtime can be set to any time. One far in the future is not from a write, and the next
    // write will change it.
    is_recent(stat.ctime_ns) || (is_recent(stat.mtime_ns) && stat.mtime_ns < read_at + 60 * SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stamp_within_one_tick_of_the_read_is_racy() {
        let read_at = 1000 * SECOND + SECOND / 2;
        let racy = |mtime_ns, ctime_ns| {
            let stat = Stat {
                kind: None,
                mode: 0,
                has_other_links: false,
                size: 0,
                inode: 0,
                mtime_ns,
                ctime_ns,
            };
            is_racy(&stat, read_at)
        };
        assert!(racy(1, read_at - 1_000_000), "an mtime that was put back hides nothing");
        assert!(racy(999 * SECOND, 999 * SECOND), "whole seconds mean a coarse clock");
        assert!(!racy(read_at - SECOND / 10, read_at - SECOND / 10));
        assert!(!racy(9999 * SECOND, 1));
    }
}
