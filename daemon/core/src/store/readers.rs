//! The connections that read. sqlx's own pool would need a tokio runtime.

use parking_lot::Mutex;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::sync::Semaphore;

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

    pub async fn close(self) -> sqlx::Result<()> {
        for db in self.idle.into_inner() {
            db.close().await?;
        }
        Ok(())
    }
}
