//! The time of day.

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

/// Now, to the millisecond, which is what the store keeps.
pub fn now() -> DateTime<Utc> {
    (Utc::now() + test_offset().unwrap_or_default()).trunc_subsecs(3)
}

/// Tests move the clock by writing a number of seconds to the file that `CKPT_TEST_CLOCK` names.
fn test_offset() -> Option<TimeDelta> {
    if !cfg!(feature = "test-hooks") {
        return None;
    }
    let text = std::fs::read_to_string(std::env::var_os("CKPT_TEST_CLOCK")?).ok()?;
    TimeDelta::try_seconds(text.trim().parse().ok()?)
}

/// Whether a hook's deadline has passed. Like the hook, this ignores the test offset.
pub fn is_past(deadline_ms: Option<i64>) -> bool {
    deadline_ms.is_some_and(|deadline| Utc::now().timestamp_millis() > deadline)
}
