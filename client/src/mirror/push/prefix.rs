//! This machine's part of the mirror, which only it writes and deletes in.

use std::collections::BTreeSet;

use ckpt_api::mirror::{Mark, MarkRequest};
use ckpt_api::{Result, endpoints};

use super::plan::is_own_prefix;
use crate::context::Context;
use crate::mirror::index::IndexFile;
use crate::mirror::layout::{self, IndexKind, IndexName, pack_path};
use crate::mirror::read_index::{Cache, Machine};
use crate::mirror::{Mirror, random_hex};

/// After this many files of changes, a whole index is written.
const MAX_CHANGE_FILES: usize = 50;

pub struct Prefix<'a> {
    context: &'a Context,
    mirror: &'a Mirror,
    mark: Mark,
    pub machine: Machine,
    /// The index files are not a complete chain, or list a pack that is lost.
    pub needs_repair: bool,
    pub bytes_written: u64,
}

impl Mirror {
    /// Where this store has pushed to in this mirror, if it has.
    pub fn mark(&self, context: &Context) -> Result<Option<Mark>> {
        let reply = context.send(endpoints::MIRROR_MARK, &MarkRequest::default())?;
        Ok(reply.mark.filter(|mark| mark.mirror == self.key.id()))
    }
}

impl<'a> Prefix<'a> {
    pub fn open(context: &'a Context, mirror: &'a Mirror) -> Result<Self> {
        let mut own = None;
        if let Some(mark) = mirror.mark(context)? {
            let files = mirror
                .list(&layout::prefix(&mark.machine))?
                .remove(&mark.machine)
                .unwrap_or_default();
            own = is_own_prefix(&mark, &files).then_some((mark, files));
        }
        let (mark, files) = match own {
            Some(own) => own,
            None => {
                let mark = Mark {
                    mirror: mirror.key.id(),
                    machine: random_hex(8),
                    number: 0,
                    nonce: String::new(),
                };
                context.send(endpoints::MIRROR_MARK, &MarkRequest { set: Some(mark.clone()) })?;
                (mark, Default::default())
            }
        };
        let mut machine = mirror.read_machine(mark.machine.clone(), files, Cache::Use)?;

        let damaged = mirror.local.damaged();
        let Machine { id, files, index, first_number, unusable } = &mut machine;
        let listed_packs = index.packs.len();
        index.packs.retain(|name, pack| {
            pack.as_ref().map(|pack| &pack.size) == files.packs.get(name)
                && !damaged.contains(&pack_path(id, name))
        });
        let copies: Vec<&u64> = files
            .indexes
            .iter()
            .filter(|(name, _)| Some(name.number) == *first_number)
            .map(|it| it.1)
            .collect();
        let needs_repair = index.packs.len() < listed_packs
            || !unusable.is_empty()
            || files.indexes.keys().any(|name| damaged.contains(&name.path(id)))
            || !matches!(copies[..], [] | [_, _] if copies.first() == copies.last());
        Ok(Self { context, mirror, mark, machine, needs_repair, bytes_written: 0 })
    }

    /// Whether the next index should be a whole one.
    pub fn is_due_for_whole_index(&self) -> bool {
        self.needs_repair
            || self.machine.first_number.is_none()
            || self.machine.files.indexes.len() > MAX_CHANGE_FILES
    }

    /// The packs that it lists must be in the mirror already.
    pub fn write_index(&mut self, mut changes: IndexFile, is_whole: bool) -> Result<()> {
        // The store learns the name first, so that it knows every index that it has written.
        self.mark.number += 1;
        self.mark.nonce = random_hex(4);
        self.context.send(endpoints::MIRROR_MARK, &MarkRequest { set: Some(self.mark.clone()) })?;

        let Machine { id, files, index, first_number, .. } = &mut self.machine;
        changes.machine.clone_from(id);
        changes.number = self.mark.number;
        changes.previous = Some(index.number);
        changes.written_at = chrono::Utc::now();
        let only_changes = (!is_whole).then(|| changes.encode()).transpose()?;
        index.apply(changes);
        let (bytes, kinds) = match only_changes {
            Some(bytes) => (bytes, &[IndexKind::Changes][..]),
            None => (index.encode()?, &[IndexKind::Whole, IndexKind::WholeCopy][..]),
        };
        let file = self.mirror.key.encrypt(&bytes)?;
        for &kind in kinds {
            let name = IndexName { number: self.mark.number, nonce: self.mark.nonce.clone(), kind };
            self.mirror.storage.write(&name.path(id), &file)?;
            self.mirror.add_to_cache(id, &name, &file);
            self.bytes_written += file.len() as u64;
            files.indexes.insert(name, file.len() as u64);
        }
        if is_whole {
            *first_number = Some(self.mark.number);
            self.needs_repair = false;
        }
        Ok(())
    }

    /// Deletes the files that the index does not need. Returns how many there were.
    pub fn delete_unlisted(&mut self) -> Result<u64> {
        let Machine { id, files, index, first_number, .. } = &mut self.machine;
        // Old indexes go first, so that none is left that lists a deleted pack.
        let old = files.indexes.extract_if(.., |name, _| Some(name.number) < *first_number);
        let mut paths: Vec<String> = old.map(|(name, _)| name.path(id)).collect();
        let unlisted = files.packs.extract_if(.., |name, _| !index.packs.contains_key(name));
        paths.extend(unlisted.map(|(name, _)| pack_path(id, &name)));
        paths.append(&mut files.unfinished);
        for path in &paths {
            self.mirror.storage.delete(path)?;
        }
        self.mirror.trim_cache(id, files);
        if !self.mirror.local.damaged().is_empty() {
            self.mirror.local.set_damaged(&BTreeSet::new())?;
        }
        Ok(paths.len() as u64)
    }
}
