//! A file that a restore is about to write.

use crate::model::{Change, Entry};

/// One file to write. It has several names where hard links get the same contents.
pub(super) struct NewFile<'s> {
    pub entry: Entry,
    pub first: Name<'s>,
    pub others: Vec<Name<'s>>,
}

pub(super) struct Name<'s> {
    pub change: &'s Change,
    pub temporary: String,
}

impl<'s> NewFile<'s> {
    pub fn names(&self) -> impl Iterator<Item = &Name<'s>> {
        std::iter::once(&self.first).chain(&self.others)
    }
}
