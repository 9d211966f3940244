//! The test_runs table, and test results on checkpoints.

use ckpt_api::{Kind, TestResult, TestRun};

use super::{Store, from_json, to_json};
use crate::error::Result;
use crate::model::{Record, RepoId, default_name};

impl Store {
    /// Adds a run, or rewrites the one with this number. Returns the number.
    pub fn put_test_run(&self, repo: &RepoId, number: Option<i64>, run: &TestRun) -> Result<i64> {
        let sql = "INSERT OR REPLACE INTO test_runs (seq, repo, at, run) VALUES (?, ?, ?, ?)";
        self.write(async |db| {
            let insert = sqlx::query(sql).bind(number).bind(repo);
            let insert = insert.bind(run.at.timestamp_millis()).bind(to_json(run)?);
            Ok(insert.execute(db).await?.last_insert_rowid())
        })
    }

    /// Newest first, each with its number.
    pub fn test_runs(&self, repo: &RepoId, limit: u32) -> Result<Vec<(i64, TestRun)>> {
        let sql = "SELECT seq, run FROM test_runs WHERE repo = ? ORDER BY seq DESC LIMIT ?";
        self.read(async |db| {
            let rows: Vec<(i64, String)> =
                sqlx::query_as(sql).bind(repo).bind(limit).fetch_all(db).await?;
            rows.iter().map(|(number, run)| Ok((*number, from_json(run)?))).collect()
        })
    }

    /// Puts a result on a checkpoint. A failure turns a `tests-passing` checkpoint into an `auto`.
    pub fn set_test(&self, record: &mut Record, result: &TestResult) -> Result<()> {
        if record.kind == Kind::TestsPassing && !result.passed {
            let old_stamp = default_name(record.kind, record.created_at);
            let suffix = record.name.strip_prefix(&old_stamp).unwrap_or_default();
            record.name = default_name(Kind::Auto, record.created_at) + suffix;
            record.kind = Kind::Auto;
        }
        record.details.test = Some(result.clone());
        let sql = "UPDATE checkpoints
                   SET kind = ?, name = ?, details = json_set(details, '$.test', json(?)) WHERE id = ?";
        self.write(async |db| {
            let query = sqlx::query(sql).bind(record.kind.as_str()).bind(&record.name);
            query.bind(to_json(result)?).bind(&record.id).execute(db).await.map(drop)
        })
    }
}
