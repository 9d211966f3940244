//! A directory with its store, in a temporary place.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ckpt_api::Kind;
use ckpt_core::cancellation::Cancellation;
use ckpt_core::fs::DirHandle;
use ckpt_core::history::{Committed, History, Label, NewCommit};
use ckpt_core::maintenance::delete::delete;
use ckpt_core::model::{ObjectId, Origin, Record, RepoId, RepoRow, Scope};
use ckpt_core::store::{Batch, HistoryLock, HistoryMutex, Store, Swept};
use ckpt_core::tree::diff;
use ckpt_core::working_copy::{Depth, ScanRequest, Scanned, WorkingCopy, WorkingCopyConfig};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use tempfile::TempDir;

pub struct Fixture {
    pub root: PathBuf,
    pub id: RepoId,
    /// Clone it to keep a batch or a guard while the fixture is borrowed mutably.
    pub store: Arc<Store>,
    pub working_copy: WorkingCopy,
    pub history: History,
    history_mutex: HistoryMutex,
    pub temp: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        let temp = TempDir::new().unwrap();
        let store = Store::open(&temp.path().join("store.db")).unwrap();
        Self::with_store(temp, Arc::new(store))
    }

    /// A second directory that shares the store.
    pub fn another_repo(&self) -> Self {
        Self::with_store(TempDir::new().unwrap(), self.store.clone())
    }

    fn with_store(temp: TempDir, store: Arc<Store>) -> Self {
        let root = temp.path().canonicalize().unwrap().join("repo");
        std::fs::create_dir(&root).unwrap();
        let row = RepoRow::new(root.clone());
        store.put_repo(&row).unwrap();
        let mut working_copy = WorkingCopy::new(row.id.clone(), Arc::default(), Arc::default());
        working_copy.configure(WorkingCopyConfig { root: root.clone(), ..Default::default() });
        Self {
            root,
            store,
            working_copy,
            history: History::new(row.id.clone()),
            history_mutex: HistoryMutex::new(row.id.clone()),
            id: row.id,
            temp,
        }
    }

    /// Writes a file, and creates the directories above it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn remove(&self, path: &str) {
        std::fs::remove_file(self.root.join(path)).unwrap();
    }

    /// Makes a manual checkpoint of the files as they are now.
    pub fn save(&mut self) -> Record {
        self.save_as(Label::new(Kind::Manual, Origin::Save)).record
    }

    pub fn save_as(&mut self, label: Label) -> Committed {
        let store = self.store.clone();
        let batch = store.batch();
        let scanned = self.scan(&batch);
        self.commit(&batch, scanned, label)
    }

    /// The first half of a save. It walks the whole directory, so no test waits for a watcher.
    pub fn scan(&mut self, batch: &Batch<'_>) -> Scanned {
        let root = DirHandle::open_root(&self.root).unwrap();
        let request = ScanRequest {
            root: root.as_ref(),
            depth: Depth::Walk,
            should_watch: false,
            cancellation: &Cancellation::default(),
        };
        self.working_copy.snapshot(batch, request).unwrap()
    }

    /// The second half of a save.
    pub fn commit(&mut self, batch: &Batch<'_>, scanned: Scanned, label: Label) -> Committed {
        let new = NewCommit::of(&scanned.capture);
        let committed = self.history.commit(batch, new, None, label).unwrap();
        self.working_copy.adopt(batch, scanned);
        committed
    }

    pub fn lock_history(&self) -> HistoryLock<'_> {
        self.history_mutex.try_lock_for(Duration::ZERO).unwrap()
    }

    pub fn delete(&self, checkpoint: &Record) {
        delete(&self.store, &self.lock_history(), std::slice::from_ref(&checkpoint.id)).unwrap();
    }

    pub fn sweep(&self) -> Swept {
        let cancellation = Cancellation::default();
        let mut sweep = self.store.begin_sweep().unwrap();
        sweep.mark(&cancellation).unwrap().unwrap().delete(&cancellation).unwrap()
    }

    /// Runs a statement on a connection of its own. Returns how many rows it gave.
    pub fn sql(&self, sql: &str) -> usize {
        futures_executor::block_on(async {
            let path = self.temp.path().join("store.db");
            let mut db = SqliteConnection::connect(path.to_str().unwrap()).await.unwrap();
            sqlx::query(AssertSqlSafe(sql)).fetch_all(&mut db).await.unwrap().len()
        })
    }

    /// Whether the store has an object with this content.
    pub fn stores(&self, content: &str) -> bool {
        let id = ObjectId::of(content.as_bytes());
        self.sql(&format!("SELECT 1 FROM objects WHERE hash = x'{id}'")) == 1
    }

    pub fn damage(&self, id: ObjectId) {
        self.sql(&format!("UPDATE objects SET data = x'00' WHERE hash = x'{id}'"));
    }

    /// Newest first.
    pub fn checkpoints(&self) -> Vec<Record> {
        self.store.all_checkpoints(&self.id).unwrap()
    }

    /// Reads every file of a checkpoint from the store, as text.
    pub fn files(&self, checkpoint: &Record) -> BTreeMap<String, String> {
        let guard = self.store.gc_guard();
        let tree = guard.reload(checkpoint).unwrap().snapshot.tree;
        let mut files = BTreeMap::new();
        for change in diff(&guard, None, Some(tree), &Scope::default()).unwrap() {
            if let Some(entry) = change.after.filter(|entry| !entry.is_dir()) {
                let bytes = guard.bytes(entry.id).unwrap();
                files.insert(change.path.to_string(), String::from_utf8_lossy(&bytes).into());
            }
        }
        files
    }
}

/// What [`Fixture::files`] is expected to return.
pub fn files(expected: &[(&str, &str)]) -> BTreeMap<String, String> {
    expected.iter().map(|&(path, text)| (path.into(), text.into())).collect()
}
