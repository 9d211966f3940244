//! The connections that read. sqlx's own pool would need a tokio runtime.

use std::time::Duration;

use parking_lot::Mutex;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_CONNECTIONS: usize = 4;

pub(super) struct Readers {
    options: SqliteConnectOptions,
    idle: Mutex<Vec<SqliteConnection>>,
    /// It is fair, so a long job's many reads cannot starve a request.
    permits: Semaphore,
}

impl Readers {
    /// Opens one connection now, and the others when they are needed.
    pub async fn connect(options: SqliteConnectOptions) -> sqlx::Result<Self> {
        let idle = Mutex::new(vec![options.connect().await?]);
        Ok(Self { options, idle, permits: Semaphore::new(MAX_CONNECTIONS) })
    }

    pub async fn read<T>(
        &self,
        query: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let _permit = self.permits.acquire().await.map_err(|_| sqlx::Error::PoolClosed)?;
        let idle = self.idle.lock().pop();
        let mut db = match idle {
            Some(db) => db,
            None => self.options.connect().await?,
        };
        let outcome = query(&mut db).await;
        if !matches!(outcome, Err(sqlx::Error::WorkerCrashed)) {
            self.idle.lock().push(db);
        }
        outcome
    }

    /// Closes every connection. No read begins until the result is dropped.
    pub async fn close(&self) -> sqlx::Result<SemaphorePermit<'_>> {
        const TRIES: usize = 2000;
        let all = MAX_CONNECTIONS as u32;
        // Queueing for the permits would make every read wait for the longest, so it is the last resort.
        let try_once = || {
            self.permits
                .try_acquire_many(all)
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(5)))
        };
        let permits = match (0..TRIES).find_map(|_| try_once().ok()) {
            Some(permits) => permits,
            None => self.permits.acquire_many(all).await.map_err(|_| sqlx::Error::PoolClosed)?,
        };
        let idle = std::mem::take(&mut *self.idle.lock());
        for db in idle {
            db.close().await?;
        }
        Ok(permits)
    }

    /// A connection for a long job, which takes none from other readers.
    pub async fn extra_connection(&self) -> sqlx::Result<SqliteConnection> {
        self.options.connect().await
    }
}
