//! Carries out a restore's steps.
//!
//! Editors take no lock of ours. Each path is rechecked just before it is
//! touched, which narrows that race without closing it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::rc::Rc;

use ckpt_api::{Code, Error, IoContext, Result};
use rustix::fs::{AtFlags, Mode, OFlags};

use super::folders::Folders;
use crate::disk::{Folder, Stat};
use crate::model::diff::Change;
use crate::model::{Entry, EntryKind, ObjectId, RelPath, is_safe_name};
use crate::progress::Progress;
use crate::store::Store;

/// Files are written, synced and renamed a group at a time, so that one sync serves many.
const GROUP_FILES: usize = 2048;
const GROUP_BYTES: u64 = 64 << 20;
/// From this many on, one sync of the file system is quicker than one for each.
const SYNC_ALL_FROM: usize = 32;

pub struct Applier<'a> {
    store: &'a Store,
    root: &'a Folder,
    folders: Folders<'a>,
    progress: &'a Progress,
    nonce: u32,
    /// While rolling back, a path that fails does not stop the others.
    pressing_on: bool,
    first_failure: Option<Error>,
    done: BTreeMap<RelPath, Change>,
    /// The modes that directories end with. Until then their owner can write to them.
    final_modes: BTreeMap<RelPath, u16>,
    unsynced: BTreeSet<RelPath>,
    /// Files that are replaced or deleted even if they have changed since the plan.
    pub forced: BTreeSet<RelPath>,
    /// The path that stopped the restore by changing since the plan.
    pub changed: Option<RelPath>,
}

impl<'a> Applier<'a> {
    pub fn new(store: &'a Store, root: &'a Folder, progress: &'a Progress, nonce: u32) -> Self {
        let (done, final_modes, unsynced) = Default::default();
        let folders = Folders::new(root);
        Self {
            store,
            root,
            folders,
            progress,
            nonce,
            pressing_on: false,
            first_failure: None,
            done,
            final_modes,
            unsynced,
            forced: BTreeSet::new(),
            changed: None,
        }
    }

    /// When it returns, all that it did is on disk.
    pub fn apply(&mut self, steps: &[Change]) -> Result<()> {
        let _job = self.progress.start("restoring", Some(steps.len() as u64));
        let outcome = self.run(steps);
        if outcome.is_err() || self.first_failure.is_some() {
            remove_temporaries(self.root, steps, self.nonce);
        }
        let finished = self.finish();
        outcome.and(self.first_failure.take().map_or(finished, Err))
    }

    /// Takes back what [`Self::apply`] did, but for paths that have been edited since.
    pub fn roll_back(&mut self) -> Result<()> {
        let steps: Vec<Change> =
            std::mem::take(&mut self.done).values().map(Change::inverted).collect();
        self.pressing_on = true;
        self.apply(&steps)
    }

    fn run(&mut self, steps: &[Change]) -> Result<()> {
        if let Some(step) =
            steps.iter().find(|step| step.path.is_root() || !step.path.names().all(is_safe_name))
        {
            return Err(Error::internal(format!("{} is no path to restore", step.path)));
        }
        for step in steps.iter().rev() {
            // A rename puts a file in a file's place. Everything else has to go first.
            if let Some(before) = step
                .before
                .filter(|before| step.after.is_none_or(|a| a.is_dir() != before.is_dir()))
            {
                self.attempt(|this| this.remove(step, &before))?;
            }
        }
        self.folders.forget();
        for step in steps {
            if let Some(dir) = step.after.filter(Entry::is_dir) {
                self.attempt(|this| this.make_dir(step, dir))?;
            }
        }
        let files: Vec<_> = steps
            .iter()
            .enumerate()
            .filter_map(|(n, step)| Some((n, step, *step.file_after()?)))
            .collect();
        self.progress.advance(steps.len() - files.len());
        let mut rest = files.as_slice();
        while !rest.is_empty() {
            let totals = rest.iter().take(GROUP_FILES).scan(0, |bytes, (_, _, entry)| {
                *bytes += entry.size;
                Some(*bytes)
            });
            let (group, later) =
                rest.split_at(totals.take_while(|&bytes| bytes <= GROUP_BYTES).count().max(1));
            self.write_group(group)?;
            rest = later;
        }
        Ok(())
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) -> Result<bool> {
        match action(self) {
            Err(error) if self.pressing_on => {
                self.first_failure.get_or_insert(error);
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    fn note_done(&mut self, step: &Change, after: Option<Entry>) {
        self.done.insert(step.path.clone(), Change { after, ..step.clone() });
    }

    /// Opens the directory that holds `path`, in order to change it.
    fn parent(&mut self, path: &RelPath) -> Result<Rc<Folder>> {
        let dir = path.parent();
        let folder = self.folders.open(&dir).cannot("reach", path.to_string())?;
        if self.unsynced.insert(dir.clone()) {
            let mode = Stat::of(&folder.0).cannot("inspect", dir.to_string())?.mode;
            if mode & 0o700 != 0o700
                && rustix::fs::fchmod(&folder.0, permissions(mode | 0o700)).is_ok()
            {
                self.final_modes.entry(dir).or_insert(mode);
            }
        }
        Ok(folder)
    }

    fn remove(&mut self, step: &Change, before: &Entry) -> Result<()> {
        let folder = self.parent(&step.path)?;
        self.recheck(&folder, &step.path, Some(before))?;
        let flags = if before.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        rustix::fs::unlinkat(&folder.0, step.path.name(), flags)
            .cannot("delete", step.path.to_string())?;
        self.final_modes.remove(&step.path);
        self.unsynced.remove(&step.path);
        self.note_done(step, None);
        crate::abort::point("restore-removed");
        Ok(())
    }

    fn make_dir(&mut self, step: &Change, dir: Entry) -> Result<()> {
        if !step.before.is_some_and(|before| before.is_dir()) {
            let folder = self.parent(&step.path)?;
            rustix::fs::mkdirat(&folder.0, step.path.name(), Mode::RWXU)
                .cannot("create", step.path.to_string())?;
        }
        self.final_modes.insert(step.path.clone(), dir.mode);
        self.note_done(step, Some(dir));
        crate::abort::point("restore-dir");
        Ok(())
    }

    fn write_group(&mut self, group: &[(usize, &Change, Entry)]) -> Result<()> {
        let sync_each = group.len() < SYNC_ALL_FROM || !cfg!(target_os = "linux");
        let mut written = Vec::new();
        for &(n, step, entry) in group {
            let temporary = format!("{}{n}", temporary_prefix(self.nonce));
            if self
                .attempt(|this| this.write_temporary(&step.path, &entry, &temporary, sync_each))?
            {
                written.push((temporary, step, entry));
                crate::abort::point("restore-temporary");
            }
            self.progress.advance(1);
        }
        if !sync_each {
            self.sync_all()?;
        }
        for (temporary, step, entry) in written {
            self.attempt(|this| {
                let folder = this.parent(&step.path)?;
                this.recheck(&folder, &step.path, step.file_before())?;
                rustix::fs::renameat(&folder.0, &temporary, &folder.0, step.path.name())
                    .cannot("replace", step.path.to_string())?;
                this.note_done(step, Some(entry));
                crate::abort::point("restore-file");
                Ok(())
            })?;
        }
        Ok(())
    }

    fn write_temporary(
        &mut self,
        path: &RelPath,
        entry: &Entry,
        name: &str,
        sync: bool,
    ) -> Result<()> {
        let (folder, shown) = (self.parent(path)?, path.to_string());
        if entry.kind == EntryKind::Symlink {
            return rustix::fs::symlinkat(self.store.bytes(entry.id)?, &folder.0, name)
                .cannot("write", &shown);
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = std::fs::File::from(
            rustix::fs::openat(&folder.0, name, flags, Mode::RUSR).cannot("write", &shown)?,
        );
        for piece in self.store.content(entry.id)? {
            file.write_all(&piece?).cannot("write", &shown)?;
        }
        rustix::fs::fchmod(&file, permissions(entry.mode)).cannot("set the mode of", &shown)?;
        if sync { file.sync_all().cannot("write", &shown) } else { Ok(()) }
    }

    /// Fails unless the path is just as the safety checkpoint has it.
    fn recheck(&mut self, folder: &Folder, path: &RelPath, expected: Option<&Entry>) -> Result<()> {
        if self.forced.contains(path)
            || is_as_expected(folder, path.name(), expected).cannot("check", path.to_string())?
        {
            return Ok(());
        }
        self.changed = Some(path.clone());
        Err(Error::new(
            Code::PlanChanged,
            format!("{path} changed while it was being restored"),
            "Stop whatever is writing to it, then try again.",
        ))
    }

    fn sync_all(&self) -> Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&self.root.0).cannot("sync", ".")?;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.folders.forget();
        let modes = std::mem::take(&mut self.final_modes);
        let mut dirs = std::mem::take(&mut self.unsynced);
        dirs.extend(modes.keys().cloned());
        let sync_each = dirs.len() < SYNC_ALL_FROM || !cfg!(target_os = "linux");
        let mut outcome = Ok(());
        for dir in dirs.iter().rev() {
            let settled = self.folders.open(dir).and_then(|folder| {
                modes
                    .get(dir)
                    .map_or(Ok(()), |&mode| rustix::fs::fchmod(&folder.0, permissions(mode)))?;
                if sync_each { Ok(rustix::fs::fsync(&folder.0)?) } else { Ok(()) }
            });
            outcome = outcome.and(settled.cannot("finish", dir.to_string()));
        }
        if sync_each { outcome } else { outcome.and(self.sync_all()) }
    }
}

fn permissions(mode: u16) -> Mode {
    Mode::from_bits_truncate(mode as rustix::fs::RawMode)
}

fn temporary_prefix(nonce: u32) -> String {
    format!(".ckpt-tmp-{nonce:08x}-")
}

/// Removes what a restore that failed or crashed may have left.
pub fn remove_temporaries(root: &Folder, steps: &[Change], nonce: u32) {
    let (mut folders, prefix) = (Folders::new(root), temporary_prefix(nonce));
    for dir in steps.iter().map(|step| step.path.parent()).collect::<BTreeSet<_>>() {
        let Ok(folder) = folders.open(&dir) else { continue };
        for name in folder
            .list()
            .unwrap_or_default()
            .iter()
            .filter(|name| name.starts_with(prefix.as_bytes()))
        {
            let _ = rustix::fs::unlinkat(&folder.0, &**name, AtFlags::empty());
        }
    }
}

fn is_as_expected(folder: &Folder, name: &[u8], expected: Option<&Entry>) -> io::Result<bool> {
    let (stat, expected) = match (folder.stat(name)?, expected) {
        (Some(stat), Some(expected)) if stat.kind == Some(expected.kind) => (stat, expected),
        (stat, expected) => return Ok(stat.is_none() && expected.is_none()),
    };
    let id = match expected.kind {
        EntryKind::Dir => return Ok(true),
        EntryKind::Symlink => folder.read_link(name)?.map(|target| ObjectId::of(&target)),
        EntryKind::File if (stat.size, stat.mode) != (expected.size, expected.mode) => None,
        EntryKind::File => match folder.open_file(name)? {
            Some(file) => Some(blake3::Hasher::new().update_reader(file)?.finalize().into()),
            None => None,
        },
    };
    Ok(id == Some(expected.id) && folder.stat(name)? == Some(stat))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_edited_after_the_plan_stops_the_restore_and_survives_the_rollback() {
        let (dir, runtime) =
            (tempfile::tempdir().unwrap(), tokio::runtime::Runtime::new().unwrap());
        let store = runtime.block_on(Store::open(&dir.path().join("db"))).unwrap();
        let tree = dir.path().join("tree");
        fs::create_dir(&tree).unwrap();
        let batch = store.batch();
        let steps = ["a", "b"].map(|name| {
            fs::write(tree.join(name), "now").unwrap();
            let mode = Stat::of(fs::File::open(tree.join(name)).unwrap()).unwrap().mode;
            let file = |text: &str| Entry {
                kind: EntryKind::File,
                mode,
                rescued: false,
                size: 3,
                id: batch.put(text.into()).unwrap(),
            };
            Change { path: RelPath::new(name), before: Some(file("now")), after: Some(file("old")) }
        });
        batch.flush().unwrap();
        fs::write(tree.join("b"), "new").unwrap();

        let (root, progress) = (Folder::open_root(&tree).unwrap().unwrap(), Progress::default());
        let mut applier = Applier::new(&store, &root, &progress, 7);
        let contents = || ["a", "b"].map(|name| fs::read_to_string(tree.join(name)).unwrap());
        assert_eq!(applier.apply(&steps).unwrap_err().code, Code::PlanChanged);
        assert_eq!(contents(), ["old", "new"]);
        applier.roll_back().unwrap();
        assert_eq!(contents(), ["now", "new"]);
        assert_eq!(root.list().unwrap().len(), 2, "no temporary file is left");
    }
}
