//! Finds each object that a checkpoint needs and the store cannot give.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use ckpt_api::{CheckReply, Damage, Part};
use ckpt_core::model::{Context, GitState, MAX_DEPTH, ObjectId, Record, RelPath, Trees};
use ckpt_core::store::{CHUNKED_ABOVE, Filter, GcGuard};

use crate::error::Result;
use crate::repos::{Daemon, Repo};

pub struct Lost {
    pub repo: Arc<Repo>,
    pub part: Part,
    pub path: RelPath,
    pub id: ObjectId,
    /// Newest first.
    pub needed_by: Vec<Record>,
}

impl Lost {
    pub fn to_wire(&self) -> Damage {
        let path = if self.path.is_root() { RelPath::new(".") } else { self.path.clone() };
        let checkpoints = self.needed_by.iter().map(|record| record.id.0.clone()).collect();
        Damage { repo: self.repo.to_wire(), part: self.part, path: path.to_wire(), checkpoints }
    }
}

/// With paths relative to the directory that they were found in.
type Found = Rc<Vec<(RelPath, Part, ObjectId)>>;

struct Survey<'a> {
    guard: &'a GcGuard<'a>,
    deep: bool,
    present: HashSet<ObjectId>,
    files: HashMap<ObjectId, bool>,
    dirs: HashMap<ObjectId, Found>,
    records: HashMap<ObjectId, Found>,
}

/// It counts into `reply`.
pub fn survey(daemon: &Daemon, deep: bool, reply: &mut CheckReply) -> Result<Vec<Lost>> {
    let guard = &daemon.store.gc_guard();
    // Checkpoints first: the objects of one that is made afterwards would seem to be missing.
    let records = guard.checkpoints(Filter::default(), u32::MAX)?;
    let (files, dirs, parts) = Default::default();
    let mut survey =
        Survey { guard, deep, present: guard.object_ids()?, files, dirs, records: parts };
    let mut lost: BTreeMap<_, Vec<Record>> = BTreeMap::new();
    for record in &records {
        daemon.stop.check()?;
        let snapshot = record.snapshot;
        let git = snapshot.git.map(|git| survey.git_state(git)).transpose()?;
        for (path, part, id) in [survey.dir(snapshot.tree, 0)?, survey.context(snapshot.context)?]
            .iter()
            .chain(&git)
            .flat_map(|found| found.iter())
        {
            lost.entry((record.repo.clone(), path.clone(), *part, *id))
                .or_default()
                .push(record.clone());
        }
    }
    reply.checkpoints = records.len() as u64;
    reply.objects = (survey.files.len() + survey.dirs.len() + survey.records.len()) as u64;
    let entry = |((repo, path, part, id), needed_by): ((ckpt_core::model::RepoId, _, _, _), _)| {
        Ok(Lost { repo: daemon.registry.by_id(&repo.0)?, part, path, id, needed_by })
    };
    lost.into_iter().map(entry).collect()
}

impl Survey<'_> {
    /// None if the object is lost. It is recorded then, so that it is stored afresh when next seen.
    fn unless_lost<T>(&self, id: ObjectId, read: ckpt_core::Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if error.is_lost() => {
                self.guard.record_lost(id);
                Ok(None)
            }
            read => Ok(Some(read?)),
        }
    }

    fn is_intact(&mut self, id: ObjectId, may_have_chunks: bool) -> Result<bool> {
        if let Some(known) = self.files.get(&id) {
            return Ok(*known);
        }
        let chunks = if may_have_chunks { self.guard.chunks_of(id)? } else { Vec::new() };
        let pieces = || chunks.iter().chain([&id]).copied();
        let is_in_doubt = self.deep
            || pieces().any(|piece| !self.present.contains(&piece) || self.guard.is_damaged(piece));
        let is_intact = !is_in_doubt || self.unless_lost(id, self.guard.verify(id))?.is_some();
        for &chunk in chunks.iter().filter(|_| !is_intact) {
            self.unless_lost(chunk, self.guard.verify(chunk))?;
        }
        self.files.insert(id, is_intact);
        Ok(is_intact)
    }

    fn dir(&mut self, id: ObjectId, depth: usize) -> Result<Found> {
        if let Some(known) = self.dirs.get(&id) {
            return Ok(known.clone());
        }
        let tree = self.unless_lost(id, self.guard.tree(id))?.filter(|_| depth <= MAX_DEPTH + 1);
        let mut found =
            Vec::from_iter(tree.is_none().then(|| (RelPath::root(), Part::Directory, id)));
        for (name, entry) in tree.iter().flat_map(|tree| &tree.0) {
            let path = RelPath::new(&**name);
            if entry.is_dir() {
                found.extend(
                    self.dir(entry.id, depth + 1)?
                        .iter()
                        .map(|(below, part, id)| (path.join(below.as_bytes()), *part, *id)),
                );
            } else if !self.is_intact(entry.id, entry.size > CHUNKED_ABOVE)? {
                found.push((path, Part::File, entry.id));
            }
        }
        Ok(self.dirs.entry(id).or_insert(found.into()).clone())
    }

    fn context(&mut self, id: ObjectId) -> Result<Found> {
        self.record(id, |_, _: Context| Ok(Vec::new()))
    }

    fn git_state(&mut self, id: ObjectId) -> Result<Found> {
        self.record(id, |survey, state: GitState| {
            let mut found = Vec::new();
            for (path, content) in state.index.iter().flat_map(|staged| {
                staged.entries.iter().filter_map(|entry| Some((&staged.path, entry.content?)))
            }) {
                found.extend(
                    (!survey.is_intact(content, true)?)
                        .then(|| (path.clone(), Part::Staged, content)),
                );
            }
            Ok(found)
        })
    }

    fn record<T: serde::de::DeserializeOwned>(
        &mut self,
        id: ObjectId,
        inside: impl FnOnce(&mut Self, T) -> Result<Vec<(RelPath, Part, ObjectId)>>,
    ) -> Result<Found> {
        if let Some(known) = self.records.get(&id) {
            return Ok(known.clone());
        }
        let found = match self.unless_lost(id, self.guard.json(id))? {
            Some(value) => inside(self, value)?,
            None => vec![(RelPath::root(), Part::Record, id)],
        };
        Ok(self.records.entry(id).or_insert(found.into()).clone())
    }
}
