//! Opens the database and brings its schema up to date.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use futures_executor::block_on;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use super::{Newest, Readers, Store, Writer};
use crate::error::{Error, IoContext, Result};

static MIGRATOR: Migrator = sqlx::migrate!("./migrations");

impl Store {
    pub(super) async fn refuse_if_newer(path: &Path) -> Result<()> {
        let reading =
            SqliteConnectOptions::new().filename(path).read_only(true).disable_statement_logging();
        if !is_from_newer_release(&reading).await.map_err(|cause| Error::database(path, cause))? {
            return Ok(());
        }
        Err(Error::StoreTooNew { path: path.to_owned() })
    }

    /// Creates the store if it is missing. No other process may be opening it: SQLite has no lock
    /// for migrations.
    pub fn open(path: &Path) -> Result<Self> {
        let store = block_on(Self::connect(path))?;
        // A crash may have left files there.
        let _ = std::fs::remove_dir_all(store.scratch_dir());
        store.remove_unfinished_copy();
        Ok(store)
    }

    pub(super) async fn connect(path: &Path) -> Result<Self> {
        // SQLite gives its log files the mode of the database.
        let file = std::fs::OpenOptions::new().append(true).create(true).mode(0o600).open(path);
        let is_new =
            file.and_then(|file| file.metadata()).cannot("open the store", path)?.len() == 0;
        let failed = |cause: sqlx::Error| Error::database(path, cause);
        let options = SqliteConnectOptions::new()
            .filename(path)
            .busy_timeout(Duration::from_secs(30))
            .disable_statement_logging();
        let reading = options.clone().read_only(true);
        if !is_new {
            Self::refuse_if_newer(path).await?;
        }
        // Setting `auto_vacuum` writes to the file, and an old store must open on a full disk too.
        let writing =
            if is_new { options.auto_vacuum(SqliteAutoVacuum::Incremental) } else { options };
        let writing = writing
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("fullfsync", "ON")
            .pragma("journal_size_limit", (8 << 20).to_string())
            .pragma("cache_size", "-8192");
        let newest = Newest::default();
        let mut writer = Writer::new(writing, newest.clone());
        let db = writer.db().await.map_err(failed)?;
        migrate(db).await.map_err(failed)?;
        let damaged = sqlx::query_scalar("SELECT hash FROM damaged_objects").fetch_all(db).await;
        Ok(Self {
            path: path.to_owned(),
            readers: Readers::connect(reading).await.map_err(failed)?,
            damaged: parking_lot::RwLock::new(damaged.map_err(failed)?.into_iter().collect()),
            writer: writer.into(),
            outlines: Default::default(),
            bulk_turn: Default::default(),
            newest,
            gc: Default::default(),
            damage_count: Default::default(),
            bytes_written: Default::default(),
            vacuums_requested: Default::default(),
        })
    }
}

/// Each migration is one transaction.
async fn migrate(db: &mut SqliteConnection) -> sqlx::Result<()> {
    for migration in MIGRATOR.iter() {
        MIGRATOR.run_to(migration.version, &mut *db).await.map_err(|cause| match cause {
            MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => cause,
            other => other.into(),
        })?;
        crate::test_hooks::point("migration");
    }
    Ok(())
}

async fn is_from_newer_release(reading: &SqliteConnectOptions) -> sqlx::Result<bool> {
    let mut db = reading.connect().await?;
    let sql = "SELECT count(*) > 0 FROM sqlite_schema WHERE name = '_sqlx_migrations'";
    let mut applied: Vec<i64> = Vec::new();
    if sqlx::query_scalar(sql).fetch_one(&mut db).await? {
        applied =
            sqlx::query_scalar("SELECT version FROM _sqlx_migrations").fetch_all(&mut db).await?;
    }
    db.close().await?;
    Ok(applied.into_iter().any(|version| !MIGRATOR.version_exists(version)))
}
