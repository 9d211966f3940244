//! Finds the last checkpoint from before a repo's directory was deleted.

use chrono::{DateTime, TimeDelta, Utc};
use ckpt_api::Kind;

use crate::error::Result;
use crate::model::{Change, Record, RepoId, Scope};
use crate::store::GcGuard;
use crate::tree::diff;
use crate::working_copy::capture::rules::IGNORE_FILE;

/// The longest that deleting a directory is taken to last.
const MAX_DELETION_TIME: TimeDelta = TimeDelta::minutes(10);

/// A deletion takes time, so automatic checkpoints may have caught it half done. This skips those.
/// `gone_at` is when the directory was found to be gone or empty.
pub fn last_before_deletion(
    guard: &GcGuard<'_>,
    repo: &RepoId,
    gone_at: DateTime<Utc>,
) -> Result<Option<Record>> {
    let mut newest_first = guard.timeline(repo, None);
    let Some(mut record) = newest_first.next().transpose()? else { return Ok(None) };
    for earlier in newest_first {
        let earlier = earlier?;
        if earlier.order.source() != record.order.source() {
            break;
        }
        let is_recent = gone_at - record.created_at < MAX_DELETION_TIME;
        // A commit of a deletion shows that it was meant.
        let is_commit = record.details.head.as_ref().is_some_and(|head| head.head.is_some())
            && record.details.head != earlier.details.head;
        let may_be_partial = is_recent && record.kind != Kind::Manual && !is_commit;
        let changes = || {
            diff(guard, Some(earlier.snapshot.tree), Some(record.snapshot.tree), &Scope::default())
        };
        if record.details.files > 0 && !(may_be_partial && adds_no_work(&changes()?)) {
            break;
        }
        record = earlier;
    }
    Ok(Some(record))
}

/// Files seem to be added when the `.gitignore` that hid them is deleted first.
fn adds_no_work(changes: &[Change]) -> bool {
    let lost_ignore_rules =
        changes.iter().any(|change| change.after.is_none() && change.path.name() == IGNORE_FILE);
    let mut files = changes.iter().filter(|change| change.file_after().is_some());
    files
        .all(|change| lost_ignore_rules && change.file_before().is_none_or(|before| before.rescued))
}
