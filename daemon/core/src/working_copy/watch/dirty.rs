//! The paths that may have changed since the last capture.

use std::collections::BTreeMap;

use crate::model::RelPath;

/// What an event says of a path. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    /// Compare its metadata.
    #[default]
    Look,
    /// Read it whatever its metadata says: a write through a mapping can leave that unchanged.
    Written,
    /// It came, went or moved. If it is a directory, its watches are gone.
    Replaced,
}

#[derive(Clone, Debug, Default)]
pub struct Dirty {
    pub hint: Hint,
    /// When it last came, went or moved.
    pub at_ns: Option<i64>,
    pub below: BTreeMap<Box<[u8]>, Dirty>,
}

/// Now, on the scale of file timestamps, whose clock runs up to a tick behind.
pub fn event_time_ns() -> i64 {
    chrono::Utc::now().timestamp_nanos_opt().unwrap_or_default() - 10_000_000
}

impl Dirty {
    /// Returns how many paths are new to the set.
    pub fn mark(&mut self, path: &RelPath, hint: Hint) -> usize {
        let mut added = 0;
        let marked = path.names().fold(self, |dir, name| {
            dir.below.entry(name.into()).or_insert_with(|| {
                added += 1;
                Self::default()
            })
        });
        marked.hint = marked.hint.max(hint);
        if hint == Hint::Replaced {
            marked.at_ns = Some(event_time_ns());
        }
        added
    }

    pub fn merge(&mut self, other: Self) {
        (self.hint, self.at_ns) = (self.hint.max(other.hint), self.at_ns.max(other.at_ns));
        for (name, dirty) in other.below {
            self.below.entry(name).or_default().merge(dirty);
        }
    }

    /// The outermost paths that were replaced.
    pub fn replaced(&self, at: &RelPath, found: &mut Vec<RelPath>) {
        if self.hint == Hint::Replaced {
            return found.push(at.clone());
        }
        for (name, dirty) in &self.below {
            dirty.replaced(&at.join(name), found);
        }
    }
}
