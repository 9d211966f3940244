//! Reads a machine's index from its files: the newest whole one, and the changes after it.

use std::collections::BTreeMap;
use std::fs;

use ckpt_api::Result;

use super::Mirror;
use super::index::IndexFile;
use super::layout::{IndexKind, IndexName, MACHINES, MachineFiles, by_machine};

/// A machine's part of the mirror.
pub struct Machine {
    pub id: String,
    pub files: MachineFiles,
    /// As of the newest file that could be used. It is empty if none could.
    pub index: IndexFile,
    /// The number of the whole index that it starts from.
    pub(super) first_number: Option<u64>,
    /// The paths of the index files that are damaged, or that follow one which is lost.
    pub unusable: Vec<String>,
}

impl Machine {
    /// Its id, if none of its index can be read.
    pub fn name(&self) -> &str {
        if self.index.machine_name.is_empty() { &self.id } else { &self.index.machine_name }
    }

    pub fn has_unreadable_pushes(&self) -> bool {
        self.files.indexes.keys().any(|name| name.number > self.index.number)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cache {
    Use,
    /// Read every file from the storage, also the copy of a whole index.
    Bypass,
}

impl Mirror {
    pub(super) fn list(&self, dir: &str) -> Result<BTreeMap<String, MachineFiles>> {
        Ok(by_machine(self.storage.list(dir)?))
    }

    /// Every machine that has pushed, apart from `except`.
    pub fn machines(&self, except: Option<&str>) -> Result<Vec<Machine>> {
        self.verify_identity()?;
        let mut listed = self.list(MACHINES)?;
        listed.retain(|id, files| Some(id.as_str()) != except && !files.indexes.is_empty());
        listed.into_iter().map(|(id, files)| self.read_machine(id, files, Cache::Use)).collect()
    }

    pub(super) fn read_machine(
        &self,
        id: String,
        files: MachineFiles,
        cache: Cache,
    ) -> Result<Machine> {
        let mut index = IndexFile::default();
        let mut first_number = None;
        let mut unusable = Vec::new();
        let mut read = |name: &IndexName, previous: Option<u64>| -> Result<Option<IndexFile>> {
            let file = self.read_index_file(&id, name, files.indexes[name], cache)?;
            let file = file
                .filter(|it| (&it.machine, it.number, it.previous) == (&id, name.number, previous));
            unusable.extend(file.is_none().then(|| name.path(&id)));
            Ok(file)
        };
        for name in files.indexes.keys().rev().filter(|name| name.kind != IndexKind::Changes) {
            if first_number.is_some_and(|first| first != name.number || cache == Cache::Use) {
                break;
            }
            if let Some(whole) = read(name, None)? {
                (index, first_number) = (whole, Some(name.number));
            }
        }
        let is_later =
            |name: &&IndexName| name.kind == IndexKind::Changes && Some(name.number) > first_number;
        for name in files.indexes.keys().filter(is_later) {
            if let Some(changes) = read(name, Some(index.number))? {
                index.apply(changes);
            }
        }
        self.trim_cache(&id, &files);
        Ok(Machine { id, files, index, first_number, unusable })
    }

    /// A cache that cannot be read or written only makes it slower.
    fn read_index_file(
        &self,
        machine: &str,
        name: &IndexName,
        size: u64,
        cache: Cache,
    ) -> Result<Option<IndexFile>> {
        let decode = |bytes: &[u8]| IndexFile::decode(&self.key.decrypt(bytes)?);
        let cached = fs::read(self.local.cache(machine).join(name.file_name())).ok();
        let cached = cached.filter(|bytes| cache == Cache::Use && bytes.len() as u64 == size);
        if let Some(file) = cached.as_deref().and_then(decode) {
            return Ok(Some(file));
        }
        let Some(bytes) = self.storage.read(&name.path(machine))? else { return Ok(None) };
        Ok(decode(&bytes).inspect(|_| self.add_to_cache(machine, name, &bytes)))
    }

    pub(super) fn add_to_cache(&self, machine: &str, name: &IndexName, bytes: &[u8]) {
        let dir = self.local.cache(machine);
        if self.storage.is_remote() {
            let _ = fs::create_dir_all(&dir)
                .and_then(|()| fs::write(dir.join(name.file_name()), bytes));
        }
    }

    /// Drops the copies of files that are gone, which may hold what has been purged.
    pub(super) fn trim_cache(&self, machine: &str, files: &MachineFiles) {
        let names: Vec<String> = files.indexes.keys().map(IndexName::file_name).collect();
        for entry in self.local.cache(machine).read_dir().into_iter().flatten().flatten() {
            if !names.iter().any(|name| entry.file_name() == **name) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
