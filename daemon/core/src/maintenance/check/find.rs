//! Finds each object that a checkpoint needs and the store cannot give.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use ckpt_api::Part;
use itertools::Itertools;

use crate::cancellation::Cancellation;
use crate::error::Result;
use crate::model::{Context, MAX_DEPTH, ObjectId, Record, RelPath, RepoId};
use crate::store::{Filter, GcGuard, Object, PackId, Role};

#[non_exhaustive]
pub struct Report {
    /// How many were checked.
    pub checkpoints: u64,
    pub objects: u64,
    /// Sorted by repo, then by path.
    pub lost: Vec<Lost>,
}

/// An object that is damaged or missing, at one path of one repo.
#[non_exhaustive]
pub struct Lost {
    pub repo: RepoId,
    pub part: Part,
    pub path: RelPath,
    pub id: ObjectId,
    /// Newest first.
    pub needed_by: Vec<Record>,
}

/// The lost objects that one object reaches, with paths relative to it.
type LostBelow = Rc<[(RelPath, Object)]>;

struct Checker<'a> {
    guard: &'a GcGuard<'a>,
    deep: bool,
    /// Each stored object, with its base if it is a delta.
    stored: HashMap<ObjectId, Option<ObjectId>>,
    /// Whether each file so far is intact.
    files: HashMap<ObjectId, bool>,
    /// The results for the other objects so far.
    others: HashMap<Object, LostBelow>,
    /// The lost packs that each pack leads to, itself included.
    packs: HashMap<Object, BTreeSet<(ObjectId, PackId)>>,
}

/// Checks every checkpoint of every repo. Unless `deep` is set, a file is read only if a piece of
/// it is missing or is known to be damaged.
pub fn find_lost(guard: &GcGuard<'_>, deep: bool, cancellation: &Cancellation) -> Result<Report> {
    // Checkpoints before objects, or the objects of one that is made in between would seem missing.
    let records = guard.checkpoints(Filter::default(), u32::MAX)?;
    let stored = guard.objects_with_bases()?;
    let mut checker = Checker {
        guard,
        deep,
        stored,
        files: HashMap::new(),
        others: HashMap::new(),
        packs: HashMap::new(),
    };
    let mut needed_by: BTreeMap<_, Vec<Record>> = BTreeMap::new();
    for record in &records {
        cancellation.check()?;
        for root in record.snapshot.roots() {
            for (path, object) in checker.lost_below(root, 0)?.iter() {
                let key = (record.repo.clone(), path.clone(), part_of(object.role), object.id);
                needed_by.entry(key).or_default().push(record.clone());
            }
        }
    }
    let mut lost = Vec::new();
    for ((repo, path, part, id), needed_by) in needed_by {
        lost.push(Lost { repo, part, path, id, needed_by });
    }
    let objects = (checker.files.len() + checker.others.len()) as u64;
    Ok(Report { checkpoints: records.len() as u64, objects, lost })
}

fn part_of(role: Role) -> Part {
    match role {
        Role::Tree => Part::Directory,
        Role::File { .. } => Part::File,
        Role::Staged => Part::Staged,
        Role::GitPack(_) => Part::Commits,
        Role::Context | Role::GitState | Role::Opaque | Role::Chunk => Part::Record,
        Role::SnapshotRefs | Role::RepoRefs | Role::RefList(_) => Part::Record,
    }
}

impl Checker<'_> {
    fn lost_below(&mut self, object: Object, depth: usize) -> Result<LostBelow> {
        if let Some(known) = self.others.get(&object) {
            return Ok(known.clone());
        }
        let read = match object.role {
            // Listing its references would not read it.
            Role::Context => self.guard.json::<Context>(object.id).map(|_| Vec::new()),
            Role::Opaque => self.guard.verify(object.id).map(|()| Vec::new()),
            _ => self.guard.references(object),
        };
        let references = self.unless_lost(object.id, read)?.filter(|_| depth <= MAX_DEPTH + 1);
        let mut lost = Vec::new();
        if references.is_none() {
            lost.push((RelPath::root(), object));
        }
        for reference in references.unwrap_or_default() {
            let path = RelPath::new(&*reference.path);
            match reference.object {
                // Reading the object has checked its chunks.
                Object { role: Role::Chunk, .. } => {}
                pack @ Object { role: Role::GitPack(_), .. } => {
                    for (id, pack) in self.lost_packs(pack)? {
                        lost.push((RelPath::root(), Object::new(id, Role::GitPack(pack))));
                    }
                }
                file if file.is_file() => {
                    if !self.is_intact(file)? {
                        lost.push((path, file));
                    }
                }
                child => {
                    for (below, object) in self.lost_below(child, depth + 1)?.iter() {
                        lost.push((path.join(below.as_bytes()), *object));
                    }
                }
            }
        }
        let lost = lost.into_iter().unique().collect();
        Ok(self.others.entry(object).or_insert(lost).clone())
    }

    /// Packs form chains of thousands, which may even loop, so this does not recurse.
    fn lost_packs(&mut self, first: Object) -> Result<BTreeSet<(ObjectId, PackId)>> {
        let mut lost = BTreeSet::new();
        let mut visited = HashSet::new();
        let mut pending = vec![first];
        while let Some(pack) = pending.pop() {
            let Role::GitPack(id) = pack.role else { continue };
            if let Some(known) = self.packs.get(&pack) {
                lost.extend(known);
            } else if visited.insert(pack) {
                if !self.is_intact(Object::new(pack.id, Role::Opaque))? {
                    lost.insert((pack.id, id));
                }
                pending.extend(self.guard.references(pack)?.iter().map(|base| base.object));
            }
        }
        if lost.is_empty() {
            self.packs.extend(visited.into_iter().map(|pack| (pack, BTreeSet::new())));
        }
        self.packs.insert(first, lost.clone());
        Ok(lost)
    }

    fn is_intact(&mut self, file: Object) -> Result<bool> {
        if let Some(known) = self.files.get(&file.id) {
            return Ok(*known);
        }
        let pieces = self.guard.pieces(file)?;
        let must_read = self.deep || pieces.iter().any(|&id| self.is_suspect(id));
        let is_intact = !must_read || self.verify(file.id)?;
        if !is_intact {
            // Reading stopped at the first bad chunk, and a repair must know of them all.
            for chunk in pieces.into_iter().filter(|id| *id != file.id) {
                self.verify(chunk)?;
            }
        }
        self.files.insert(file.id, is_intact);
        Ok(is_intact)
    }

    /// Whether an object, or one that it is based on, is missing or is known to be damaged.
    fn is_suspect(&self, id: ObjectId) -> bool {
        // The limit ends a loop, which only damage can make.
        let mut chain = std::iter::successors(Some(id), |id| *self.stored.get(id)?).take(8);
        chain.any(|id| !self.stored.contains_key(&id) || self.guard.is_damaged(id))
    }

    fn verify(&self, id: ObjectId) -> Result<bool> {
        Ok(self.unless_lost(id, self.guard.verify(id))?.is_some())
    }

    /// None if the object is lost. That is recorded, so that the next scan to see it stores it.
    fn unless_lost<T>(&self, id: ObjectId, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if error.is_lost() => {
                self.guard.record_lost(id);
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}
