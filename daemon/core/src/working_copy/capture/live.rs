//! The live tree: a repo as last seen, with the stat cache in its leaves.
//!
//! It never changes. A scan builds a new one that shares the untouched
//! directories, so a capture that fails leaves nothing half updated.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use ckpt_api::Reason;
use serde::{Deserialize, Serialize};

use super::patterns::Patterns;
use super::rules::DirRules;
use crate::error::Result;
use crate::fs::Stat;
use crate::git::GitView;
use crate::model::diff::merge_join;
use crate::model::{Entry, EntryKind, ObjectId, RelPath, Tree, Trees};
use crate::store::GcGuard;

/// Most names fit in place, so copying a directory touches no other memory.
pub type Name = smallvec::SmallVec<[u8; 24]>;

#[derive(Clone, Serialize, Deserialize)]
pub enum Node {
    File(File),
    Dir(Arc<Dir>),
    Omitted(Reason),
    /// A test report that is not captured.
    Observed(Stat),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct File {
    pub entry: Entry,
    pub stat: Stat,
    /// Equal metadata would not prove equal contents.
    pub racy: bool,
    pub unstable: bool,
    pub is_observed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dir {
    /// Its entry in its parent's tree. A excluded_because directory with nothing to save has none.
    pub entry: Option<Entry>,
    pub mode: u16,
    /// Why it is left out, but for some files in it: by the rules from above, or by what it holds.
    pub excluded_because: Option<Reason>,
    pub excluded_by_parent: Option<Reason>,
    /// Sorted by name. Ignored paths are not here.
    pub children: Vec<(Name, Node)>,
    /// Whether anything at or below it needs attention at every capture.
    pub notable: bool,
    #[serde(skip)]
    pub ignore_file: Option<Arc<Patterns>>,
    #[serde(skip)]
    pub git: Option<Arc<GitView>>,
    /// It has a `.git` that is no repo. Nothing in there is watched, so each scan looks again.
    #[serde(skip)]
    pub has_empty_git: bool,
}

impl Node {
    pub fn entry(&self) -> Option<Entry> {
        match self {
            Self::File(file) => Some(file.entry),
            Self::Dir(dir) => dir.entry,
            Self::Omitted(_) | Self::Observed(_) => None,
        }
    }

    pub fn as_dir(&self) -> Option<&Arc<Dir>> {
        if let Self::Dir(dir) = self { Some(dir) } else { None }
    }

    pub fn is_notable(&self) -> bool {
        match self {
            Self::File(file) => file.unstable || file.is_observed || file.stat.has_other_links,
            Self::Dir(dir) => dir.notable,
            Self::Omitted(_) | Self::Observed(_) => true,
        }
    }
}

impl Dir {
    pub fn child(&self, name: &[u8]) -> Option<&Node> {
        let at = self.children.binary_search_by(|(known, _)| (**known).cmp(name)).ok()?;
        self.children.get(at).map(|(_, node)| node)
    }

    pub fn dir_at(&self, path: &RelPath) -> Option<&Self> {
        path.names().try_fold(self, |dir, name| dir.child(name)?.as_dir().map(Arc::as_ref))
    }

    /// What its stored tree lists.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], Entry)> {
        self.children.iter().filter_map(|(name, node)| Some((name.as_slice(), node.entry()?)))
    }

    /// Adds the files that were read too soon after a write for their metadata to vouch for them.
    pub fn racy_files(&self, at: &RelPath, found: &mut Vec<RelPath>) {
        for (name, node) in &self.children {
            match node {
                Node::File(file) if file.racy => found.push(at.join(name)),
                Node::Dir(dir) => dir.racy_files(&at.join(name), found),
                _ => {}
            }
        }
    }

    pub fn facts(&self) -> DirRules {
        DirRules {
            ignore_file: self.ignore_file.clone(),
            repo: self.git.as_ref().map(|git| (git.rules.clone(), git.tracked.clone())),
            excluded_because: self.excluded_because,
        }
    }

    /// The `.gitignore` in force here, if the tree does not hold it.
    pub fn unsaved_ignore_file(&self) -> Option<&Patterns> {
        let saved = self
            .child(super::rules::IGNORE_FILE)
            .and_then(Node::entry)
            .is_some_and(|e| e.kind == EntryKind::File);
        self.ignore_file.as_deref().filter(|_| !saved)
    }

    /// Visits the notable nodes below, at a cost that follows their number.
    pub fn each_notable(&self, at: &RelPath, visit: &mut impl FnMut(&RelPath, &Node)) {
        for (name, node) in self.children.iter().filter(|(_, node)| node.is_notable()) {
            let path = at.join(name);
            visit(&path, node);
            if let Node::Dir(dir) = node {
                dir.each_notable(&path, visit);
            }
        }
    }
}

/// Serves trees from live directories where it can, and from the store where not.
pub struct LiveTrees<'a> {
    guard: &'a GcGuard<'a>,
    /// Reading a live directory puts its subdirectories within reach.
    within_reach: RefCell<HashMap<ObjectId, Arc<Dir>>>,
    read: RefCell<HashMap<ObjectId, Arc<Tree>>>,
}

impl<'a> LiveTrees<'a> {
    pub fn new<'d>(guard: &'a GcGuard<'a>, roots: impl IntoIterator<Item = &'d Arc<Dir>>) -> Self {
        let trees = Self { guard, within_reach: RefCell::default(), read: RefCell::default() };
        trees.reach(roots.into_iter());
        trees
    }

    fn reach<'d>(&self, dirs: impl Iterator<Item = &'d Arc<Dir>>) {
        self.within_reach
            .borrow_mut()
            .extend(dirs.filter_map(|dir| Some((dir.entry?.id, dir.clone()))));
    }
}

impl Trees for LiveTrees<'_> {
    fn tree(&self, id: ObjectId) -> Result<Arc<Tree>> {
        if let Some(tree) = self.read.borrow().get(&id) {
            return Ok(tree.clone());
        }
        let live = self.within_reach.borrow().get(&id).cloned();
        let tree = match live {
            Some(dir) => {
                self.reach(dir.children.iter().filter_map(|(_, node)| node.as_dir()));
                Arc::new(Tree(dir.entries().map(|(name, entry)| (name.into(), entry)).collect()))
            }
            None => self.guard.tree(id)?,
        };
        self.read.borrow_mut().insert(id, tree.clone());
        Ok(tree)
    }

    fn to_compare(&self, old: ObjectId, new: ObjectId) -> Result<[Arc<Tree>; 2]> {
        let live = [old, new].map(|id| self.within_reach.borrow().get(&id).cloned());
        let [Some(before), Some(after)] = live else {
            return Ok([self.tree(old)?, self.tree(new)?]);
        };
        let mut trees = [Tree::default(), Tree::default()];
        for sides in merge_join(&before.children, &after.children, |a, b| a.0.cmp(&b.0)) {
            let sides = [sides.0, sides.1];
            let entries = sides.map(|side| side.and_then(|(_, node)| node.entry()));
            if entries[0] == entries[1] {
                continue;
            }
            self.reach(sides.into_iter().flatten().filter_map(|(_, node)| node.as_dir()));
            for (tree, side) in trees.iter_mut().zip(sides) {
                tree.0.extend(
                    side.and_then(|(name, node)| Some((name.as_slice().into(), node.entry()?))),
                );
            }
        }
        Ok(trees.map(Arc::new))
    }
}
