//! Goes back through a repo's history, a page at a time.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use super::{Filter, Store, to_json};
use crate::error::Result;
use crate::model::{Order, Record, RepoId};

/// Pages start small, since most callers stop after a few checkpoints.
const FIRST_PAGE: u32 = 8;
const LARGEST_PAGE: u32 = 512;

impl Store {
    /// The checkpoints before `before`, newest first, without those that a bisect made.
    pub fn timeline<'a>(
        &'a self,
        repo: &'a RepoId,
        mut before: Option<Order>,
    ) -> impl Iterator<Item = Result<Record>> + 'a {
        let mut size = Some(FIRST_PAGE);
        let pages = std::iter::from_fn(move || {
            let wanted = size.take()?;
            Some(match self.checkpoints(Filter { before, ..Filter::repo(repo) }, wanted) {
                Ok(page) => {
                    size = (page.len() == wanted as usize).then_some(LARGEST_PAGE.min(wanted * 4));
                    before = page.last().map(|last| last.order);
                    page.into_iter().filter(|record| !record.is_bisect_checkout()).map(Ok).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }

    /// For each different state of git's refs, the newest checkpoint that has it. Newest first,
    /// and none from before `position`.
    pub fn checkpoints_by_refs(&self, repo: &RepoId, position: i64) -> Result<Vec<Record>> {
        // With `max`, SQLite takes the other columns from the row that has the maximum.
        let sql = "SELECT *, max(position) FROM checkpoints
                   WHERE repo = ? AND position >= ? AND refs IS NOT NULL
                   GROUP BY refs ORDER BY position DESC, seq DESC";
        self.read(async |db| sqlx::query_as(sql).bind(repo).bind(position).fetch_all(db).await)
    }

    /// When the checkpoint after this one was made.
    pub fn time_of_next(&self, record: &Record) -> Result<Option<DateTime<Utc>>> {
        let sql = "SELECT created_at FROM checkpoints WHERE repo = ? AND position > ?
                   ORDER BY position LIMIT 1";
        let query = sqlx::query_scalar(sql).bind(&record.repo).bind(record.order.position);
        let millis = self.read(async |db| query.fetch_optional(db).await)?;
        Ok(millis.and_then(DateTime::from_timestamp_millis))
    }

    /// The places of those of these checkpoints that exist, by their ids.
    pub fn orders(&self, ids: &[&str]) -> Result<HashMap<String, Order>> {
        let sql = "SELECT id, position, seq FROM checkpoints
                   WHERE id IN (SELECT value FROM json_each(?))";
        let rows: Vec<(String, i64, i64)> =
            self.read(async |db| sqlx::query_as(sql).bind(to_json(&ids)?).fetch_all(db).await)?;
        Ok(rows.into_iter().map(|(id, position, seq)| (id, Order { position, seq })).collect())
    }

    /// The step that led to a checkpoint's tree: the last checkpoint before it, and the first that
    /// has it. The checkpoints in the middle of one command's writes are a part of the step.
    pub fn step_to(&self, record: &Record) -> Result<(Option<Record>, Record)> {
        self.step_to_where(record, |_| true)
    }

    /// The same, but the step also starts at a checkpoint that `is_unchanged` does not accept.
    pub(crate) fn step_to_where(
        &self,
        record: &Record,
        is_unchanged: impl Fn(&Record) -> bool,
    ) -> Result<(Option<Record>, Record)> {
        let mut first = record.clone();
        let mut newer = record.clone();
        for earlier in self.timeline(&record.repo, Some(record.order)) {
            let earlier = earlier?;
            let has_same_tree = earlier.snapshot.tree == newer.snapshot.tree;
            if !is_unchanged(&earlier) || !(has_same_tree || newer.details.step.continues) {
                return Ok((Some(earlier), first));
            }
            if has_same_tree && first.id == newer.id {
                first = earlier.clone();
            }
            newer = earlier;
        }
        Ok((None, first))
    }
}
