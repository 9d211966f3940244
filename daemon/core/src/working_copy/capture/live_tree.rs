//! The live tree: a repo as last seen, with the stat cache in its leaves.
//!
//! It never changes. A scan builds a new one that shares the untouched
//! directories, so a capture that fails leaves nothing half updated.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use ckpt_api::Reason;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::patterns::Patterns;
use super::rules::{DirRules, IGNORE_FILE};
use crate::error::Result;
use crate::fs::Stat;
use crate::git::GitView;
use crate::model::{Entry, EntryKind, ObjectId, RelPath};
use crate::store::GcGuard;
use crate::tree::{Tree, Trees};

/// Most names are stored inline, so that copying a directory allocates only once.
type Name = smallvec::SmallVec<[u8; 24]>;
pub(super) type Child = (Name, Node);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Node {
    File(File),
    Dir(Arc<Dir>),
    Omitted(Reason),
    /// An observed file that is not captured.
    Observed(Stat),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct File {
    pub entry: Entry,
    pub stat: Stat,
    /// It was read so soon after a write that equal metadata would not prove equal contents.
    pub racy: bool,
    /// It was changing, so the copy may be inconsistent or out of date.
    pub unstable: bool,
    pub is_observed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dir {
    /// Its entry in its parent's tree. An excluded directory with nothing to save has none.
    pub entry: Option<Entry>,
    pub(super) mode: u16,
    /// Why it is left out, apart from any tracked or rescued files in it.
    pub(super) excluded_because: Option<Reason>,
    /// The same, if the cause is its parent's rules, and not what it contains.
    pub(super) excluded_by_parent: Option<Reason>,
    /// Sorted by name. Ignored paths are not here.
    pub(super) children: Vec<Child>,
    /// Whether every capture must record something at or below it, such as a repo or an omitted
    /// path.
    pub(super) notable: bool,
    #[serde(skip)]
    pub(super) ignore_file: Option<Arc<Patterns>>,
    #[serde(skip)]
    pub(super) git: Option<Arc<GitView>>,
    /// It has a `.git` that is not a repo. That is not watched, so each scan checks it again.
    #[serde(skip)]
    pub(super) has_empty_git: bool,
    /// Its metadata when it was last listed, if the same metadata proves that it has the same names.
    #[serde(skip)]
    pub(super) listed: Option<Box<Stat>>,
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

    pub fn as_file(&self) -> Option<&File> {
        if let Self::File(file) = self { Some(file) } else { None }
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
    pub(super) fn child(&self, name: &[u8]) -> Option<&Node> {
        let at = self.children.binary_search_by(|(known, _)| (**known).cmp(name)).ok()?;
        self.children.get(at).map(|(_, node)| node)
    }

    pub(super) fn dir_at(&self, path: &RelPath) -> Option<&Self> {
        path.names().try_fold(self, |dir, name| dir.child(name)?.as_dir().map(Arc::as_ref))
    }

    /// The metadata which proves, while it is unchanged, that the file at `path` has this content.
    pub(crate) fn stat_of_content(&self, path: &RelPath, content: ObjectId) -> Option<Stat> {
        let file = self.dir_at(&path.parent())?.child(path.name())?.as_file()?;
        (file.entry.id == content && !file.racy).then_some(file.stat)
    }

    /// What its stored tree lists.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&[u8], Entry)> {
        self.children.iter().filter_map(|(name, node)| Some((name.as_slice(), node.entry()?)))
    }

    pub(super) fn has_file(&self, at: &RelPath, condition: &impl Fn(&RelPath) -> bool) -> bool {
        self.children.iter().any(|(name, node)| match node {
            Node::File(_) => condition(&at.join(name)),
            Node::Dir(dir) => dir.has_file(&at.join(name), condition),
            _ => false,
        })
    }

    pub(crate) fn for_each_racy_file(&self, at: &RelPath, visit: &mut impl FnMut(&RelPath)) {
        for (name, node) in &self.children {
            match node {
                Node::File(file) if file.racy => visit(&at.join(name)),
                Node::Dir(dir) => dir.for_each_racy_file(&at.join(name), visit),
                _ => {}
            }
        }
    }

    pub(super) fn rules(&self) -> DirRules {
        DirRules {
            ignore_file: self.ignore_file.clone(),
            repo: self.git.as_ref().map(|git| (git.rules.clone(), git.tracked.clone())),
            excluded_because: self.excluded_because,
        }
    }

    /// The `.gitignore` in force here, if the tree does not hold it.
    pub(super) fn unsaved_ignore_file(&self) -> Option<&Patterns> {
        let file = self.child(IGNORE_FILE).and_then(Node::entry);
        let saved = file.is_some_and(|entry| entry.kind == EntryKind::File);
        self.ignore_file.as_deref().filter(|_| !saved)
    }

    /// Visits the notable nodes below, without entering directories that have none.
    pub(super) fn for_each_notable(&self, at: &RelPath, visit: &mut impl FnMut(&RelPath, &Node)) {
        for (name, node) in self.children.iter().filter(|(_, node)| node.is_notable()) {
            let path = at.join(name);
            visit(&path, node);
            if let Node::Dir(dir) = node {
                dir.for_each_notable(&path, visit);
            }
        }
    }
}

/// Serves trees from live directories where it can, and from the store where not.
pub struct LiveTrees<'a> {
    guard: &'a GcGuard<'a>,
    /// The live directories by their ids. Reading one adds its subdirectories.
    live_dirs: RefCell<HashMap<ObjectId, Arc<Dir>>>,
    cache: RefCell<HashMap<ObjectId, Arc<Tree>>>,
}

impl<'a> LiveTrees<'a> {
    pub fn new<'d>(guard: &'a GcGuard<'a>, roots: impl IntoIterator<Item = &'d Arc<Dir>>) -> Self {
        let trees = Self { guard, live_dirs: RefCell::default(), cache: RefCell::default() };
        trees.add_live_dirs(roots.into_iter());
        trees
    }

    fn add_live_dirs<'d>(&self, dirs: impl Iterator<Item = &'d Arc<Dir>>) {
        let by_id = dirs.filter_map(|dir| Some((dir.entry?.id, dir.clone())));
        self.live_dirs.borrow_mut().extend(by_id);
    }
}

impl Trees for LiveTrees<'_> {
    fn tree(&self, id: ObjectId) -> Result<Arc<Tree>> {
        if let Some(tree) = self.cache.borrow().get(&id) {
            return Ok(tree.clone());
        }
        let live = self.live_dirs.borrow().get(&id).cloned();
        let tree = match live {
            Some(dir) => {
                self.add_live_dirs(dir.children.iter().filter_map(|(_, node)| node.as_dir()));
                Arc::new(Tree(dir.entries().map(|(name, entry)| (name.into(), entry)).collect()))
            }
            None => self.guard.tree(id)?,
        };
        self.cache.borrow_mut().insert(id, tree.clone());
        Ok(tree)
    }

    fn to_compare(&self, old: ObjectId, new: ObjectId) -> Result<[Arc<Tree>; 2]> {
        let live = [old, new].map(|id| self.live_dirs.borrow().get(&id).cloned());
        let [Some(before), Some(after)] = live else {
            return Ok([self.tree(old)?, self.tree(new)?]);
        };
        let mut trees = [Tree::default(), Tree::default()];
        for pair in before.children.iter().merge_join_by(&after.children, |(a, _), (b, _)| a.cmp(b))
        {
            let sides: [Option<&Child>; 2] = pair.left_and_right().into();
            let entries = sides.map(|side| side.and_then(|(_, node)| node.entry()));
            if entries[0] == entries[1] {
                continue;
            }
            self.add_live_dirs(sides.into_iter().flatten().filter_map(|(_, node)| node.as_dir()));
            for (tree, side) in trees.iter_mut().zip(sides) {
                if let Some((name, node)) = side {
                    tree.0.extend(node.entry().map(|entry| (name.as_slice().into(), entry)));
                }
            }
        }
        Ok(trees.map(Arc::new))
    }
}
