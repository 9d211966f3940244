//! The time of day.

use chrono::{DateTime, SubsecRound, Utc};

/// Now, to the millisecond, which is what the store keeps.
pub fn now() -> DateTime<Utc> {
    (Utc::now() + offset()).trunc_subsecs(3)
}

#[cfg(not(feature = "test-hooks"))]
fn offset() -> chrono::TimeDelta {
    chrono::TimeDelta::zero()
}

/// Tests move the clock by writing seconds to the file that `CKPT_TEST_CLOCK` names.
#[cfg(feature = "test-hooks")]
fn offset() -> chrono::TimeDelta {
    let text =
        std::env::var_os("CKPT_TEST_CLOCK").and_then(|file| std::fs::read_to_string(file).ok());
    text.and_then(|text| chrono::TimeDelta::try_seconds(text.trim().parse().ok()?))
        .unwrap_or_default()
}

/// Whether a hook's deadline has passed. It is by the machine's own clock, as the hook's is.
pub fn is_past(deadline_ms: Option<i64>) -> bool {
    deadline_ms.is_some_and(|deadline| Utc::now().timestamp_millis() > deadline)
}
