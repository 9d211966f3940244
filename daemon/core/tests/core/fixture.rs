//! A directory with its store, in a temporary place.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ckpt_api::Kind;
use ckpt_core::cancellation::Cancellation;
use ckpt_core::fs::DirHandle;
use ckpt_core::history::{Committed, History, Label, NewCommit};
use ckpt_core::model::diff::diff;
use ckpt_core::model::{Origin, Record, RepoId, RepoRow, Scope};
use ckpt_core::store::{Batch, Filter, HistoryLock, HistoryMutex, Store};
use ckpt_core::working_copy::{Depth, ScanRequest, Scanned, WorkingCopy, WorkingCopyConfig};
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
        let root = temp.path().canonicalize().unwrap().join("repo");
        std::fs::create_dir(&root).unwrap();
        let store = Store::open(&temp.path().join("store.db")).unwrap();
        let row = RepoRow::new(root.clone());
        store.put_repo(&row).unwrap();
        let mut working_copy = WorkingCopy::new(row.id.clone(), Arc::default(), Arc::default());
        working_copy.configure(WorkingCopyConfig { root: root.clone(), ..Default::default() });
        Self {
            root,
            store: Arc::new(store),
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
            cookie_dir: None,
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

    /// Newest first.
    pub fn checkpoints(&self) -> Vec<Record> {
        self.store.checkpoints(Filter::repo(&self.id), u32::MAX).unwrap()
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
