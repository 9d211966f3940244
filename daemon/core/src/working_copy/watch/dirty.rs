//! The paths that may have changed since the last capture.

use std::collections::BTreeMap;

use crate::fs::Stat;
use crate::fs::timestamps::now_ns;
use crate::model::RelPath;

/// How much a scan must do for a path. Each variant implies those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    /// Compare its metadata.
    #[default]
    Stat,
    /// Read it whatever its metadata says: a write through a memory mapping can leave that
    /// unchanged.
    Written,
    /// It was created, removed or renamed. If it is a directory, its watches are gone.
    Replaced,
}

/// A set of paths, as a tree of names.
#[derive(Clone, Debug, Default)]
pub struct Dirty {
    pub hint: Hint,
    /// When it was last created, removed or renamed.
    pub replaced_at_ns: Option<i64>,
    /// For a directory whose new names have all been marked: its metadata from before it was listed.
    pub listed: Option<Box<Stat>>,
    pub children: BTreeMap<Box<[u8]>, Dirty>,
}

/// The current time, made comparable with file timestamps, whose clock lags by up to 10 ms.
pub fn event_time_ns() -> i64 {
    now_ns() - 10_000_000
}

impl Dirty {
    pub fn with_hint(hint: Hint) -> Self {
        Self { hint, ..Self::default() }
    }

    /// Returns how many paths are new to the set.
    pub fn mark(&mut self, path: &RelPath, hint: Hint) -> usize {
        let mut added = 0;
        let marked = path.names().fold(self, |dir, name| {
            dir.children.entry(name.into()).or_insert_with(|| {
                added += 1;
                Self::default()
            })
        });
        marked.hint = marked.hint.max(hint);
        if hint == Hint::Replaced {
            marked.replaced_at_ns = Some(event_time_ns());
        }
        added
    }

    pub fn merge(&mut self, other: Self) {
        self.hint = self.hint.max(other.hint);
        self.replaced_at_ns = self.replaced_at_ns.max(other.replaced_at_ns);
        self.listed = other.listed.or(self.listed.take());
        for (name, dirty) in other.children {
            self.children.entry(name).or_default().merge(dirty);
        }
    }

    /// Visits the outermost paths that were replaced. `path` is that of `self`.
    pub fn for_each_replaced(&self, path: &RelPath, visit: &impl Fn(&RelPath)) {
        if self.hint == Hint::Replaced {
            return visit(path);
        }
        for (name, child) in &self.children {
            child.for_each_replaced(&path.join(name), visit);
        }
    }
}
