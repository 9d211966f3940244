//! A scan's visit to one file: whether the stat cache will do, or it must be read.

use std::sync::atomic::Ordering;

use super::live::{File, Node};
use super::read::read_node;
use super::scan::{Scan, Visit};
use crate::error::Result;
use crate::fs::{Folder, Stat};
use crate::model::{Entry, EntryKind};
use crate::working_copy::watch::Hint;

pub const MAX_RESCUED_SIZE: u64 = 1 << 20;

impl Scan<'_> {
    pub fn size_limit(&self, rescued: bool) -> u64 {
        if rescued { self.max_file_size.min(MAX_RESCUED_SIZE) } else { self.max_file_size }
    }

    pub fn file(
        &self,
        folder: &Folder,
        visit: Visit<'_>,
        stat: Stat,
        rescued: bool,
    ) -> Result<Option<Node>> {
        self.site.cancellation.check()?;
        self.site.progress.advance(1);
        self.check_count(self.files_seen.fetch_add(1, Ordering::Relaxed) + 1)?;
        let limit = self.size_limit(rescued);
        let old = if let Some(Node::File(old)) = visit.old { Some(old) } else { None };
        if stat.has_other_links
            && !old.is_some_and(|old| old.stat.has_other_links && old.stat.inode == stat.inode)
        {
            self.found_new_link.store(true, Ordering::Relaxed);
        }
        let written = visit.dirty.is_some_and(|dirty| dirty.hint >= Hint::Written);
        let node = match old.filter(|old| stat.size <= limit && !self.is_damaged(old.entry.id)) {
            Some(old) if old.stat == stat && !old.racy && !written => {
                Some(Node::File(File { unstable: false, ..*old }))
            }
            // The copy is out of date, so it is flagged, and a later scan reads the file.
            Some(old) if self.not_to_read.contains(visit.path) => {
                Some(Node::File(File { unstable: true, racy: true, ..*old }))
            }
            _ => read_node(self.site.batch, folder, visit.path, stat, limit)?.inspect(|node| {
                if matches!(node, Node::File(_)) {
                    self.site.progress.count_read();
                }
            }),
        };
        Ok(node.map(|node| match node {
            Node::File(file) => {
                if old.is_none_or(|old| old.stat != file.stat || old.entry.id != file.entry.id) {
                    self.note_edit(visit.path, file.stat.ctime_ns);
                }
                let is_observed =
                    file.entry.kind == EntryKind::File && self.observed.matches(visit.path);
                Node::File(File { entry: Entry { rescued, ..file.entry }, is_observed, ..file })
            }
            other => other,
        }))
    }
}
