//! Keeps an [`Outline`] of every checkpoint in memory, so that a prune or a `log` reads only the
//! rows that have changed since the last one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Store, to_json};
use crate::error::Result;
use crate::model::{Outline, Record, RepoId};

const ROWS_PER_QUERY: usize = 1000;

/// One repo's checkpoints, newest first. An outline is replaced only when its row changes.
pub type Outlines = Arc<Vec<Arc<Outline>>>;

#[derive(Default)]
pub(super) struct OutlineCache {
    /// None until the rows have been read, and after a failure.
    by_repo: Option<HashMap<RepoId, Outlines>>,
}

impl Store {
    pub fn outlines(&self, repo: &RepoId) -> Result<Outlines> {
        Ok(self.all_outlines()?.remove(repo).unwrap_or_default())
    }

    pub(super) fn all_outlines(&self) -> Result<HashMap<RepoId, Outlines>> {
        let mut cache = self.outlines.lock();
        let known = cache.by_repo.take();
        let by_repo = match (known, self.take_changed_checkpoints()?) {
            (Some(known), Some(changed)) => self.with_changes(known, &changed)?,
            _ => self.read_outlines()?,
        };
        Ok(cache.by_repo.insert(by_repo).clone())
    }

    fn read_outlines(&self) -> Result<HashMap<RepoId, Outlines>> {
        let sql = "SELECT * FROM checkpoints WHERE seq > ? ORDER BY seq LIMIT ?";
        let mut by_repo = HashMap::new();
        let mut after = 0;
        loop {
            let query = sqlx::query_as(sql).bind(after).bind(ROWS_PER_QUERY as i64);
            let page: Vec<Record> = self.read(async |db| query.fetch_all(db).await)?;
            let Some(last) = page.last() else { break };
            after = last.order.seq;
            add(&mut by_repo, page);
        }
        by_repo.values_mut().for_each(sort);
        Ok(by_repo)
    }

    fn with_changes(
        &self,
        mut by_repo: HashMap<RepoId, Outlines>,
        changed: &HashSet<i64>,
    ) -> Result<HashMap<RepoId, Outlines>> {
        let mut changed = Vec::from_iter(changed.iter().copied());
        if changed.is_empty() {
            return Ok(by_repo);
        }
        changed.sort_unstable();
        let is_stale = |outline: &Arc<Outline>| changed.binary_search(&outline.order.seq).is_ok();
        for outlines in by_repo.values_mut().filter(|outlines| outlines.iter().any(is_stale)) {
            Arc::make_mut(outlines).retain(|outline| !is_stale(outline));
        }
        let sql = "SELECT * FROM checkpoints WHERE seq IN (SELECT value FROM json_each(?))";
        for some in changed.chunks(ROWS_PER_QUERY) {
            let page = self
                .read(async |db| sqlx::query_as(sql).bind(to_json(&some)?).fetch_all(db).await)?;
            add(&mut by_repo, page);
        }
        by_repo.values_mut().for_each(sort);
        Ok(by_repo)
    }
}

fn add(by_repo: &mut HashMap<RepoId, Outlines>, records: Vec<Record>) {
    for record in records {
        let outlines = by_repo.entry(record.repo.clone()).or_default();
        Arc::make_mut(outlines).push(Arc::new(record.into()));
    }
}

fn sort(outlines: &mut Outlines) {
    let newest_first = |outline: &Arc<Outline>| std::cmp::Reverse(outline.order);
    if !outlines.is_sorted_by_key(newest_first) {
        Arc::make_mut(outlines).sort_by_key(newest_first);
    }
}
