//! Takes in the objects that a client sends for an import.

use std::collections::{HashMap, HashSet};

use ckpt_api::mirror::{Frame, FrameKind};

use crate::error::Result;
use crate::model::ObjectId;
use crate::store::Store;

/// Keep one for as long as an import lasts.
#[derive(Default)]
pub struct Incoming {
    /// A list of chunks can be checked, and so stored, only once all its chunks are.
    chunk_lists: HashMap<ObjectId, Vec<ObjectId>>,
}

impl Incoming {
    /// A frame that is not what its hash says is dropped. Returns how many were taken.
    pub fn add(&mut self, store: &Store, frames: &[Frame<'_>]) -> Result<u64> {
        let batch = store.batch();
        let mut taken = 0;
        for &frame in frames {
            if frame.kind == FrameKind::Chunks {
                let chunks = frame.chunks().map(|chunk| ObjectId(chunk.0)).collect();
                self.chunk_lists.insert(ObjectId(frame.id.0), chunks);
            } else if !batch.put_frame(frame)? {
                continue;
            }
            taken += 1;
        }
        batch.flush()?;
        Ok(taken)
    }

    /// Those of `ids` that the store has. What it takes to get the others is added to `wanted`.
    pub(super) fn available(
        &mut self,
        store: &Store,
        ids: &[ObjectId],
        wanted: &mut Vec<ObjectId>,
    ) -> Result<HashSet<ObjectId>> {
        let batch = store.batch();
        let mut present = batch.guard.present(ids)?;
        for &id in ids {
            if present.contains(&id) {
                continue;
            }
            let Some(chunks) = self.chunk_lists.get(&id) else {
                wanted.push(id);
                continue;
            };
            let stored = batch.guard.present(chunks)?;
            if !chunks.iter().all(|chunk| stored.contains(chunk)) {
                wanted.extend(chunks.iter().filter(|chunk| !stored.contains(chunk)));
            } else if batch.put_chunk_list(id, chunks)? {
                present.insert(id);
            }
        }
        batch.flush()?;
        Ok(present)
    }

    /// Adds the objects that have one of `lost` as a chunk.
    pub(super) fn add_owners_of(&self, lost: &mut HashSet<ObjectId>) {
        let has_lost =
            |(_, chunks): &(_, &Vec<ObjectId>)| chunks.iter().any(|it| lost.contains(it));
        let owners: Vec<&ObjectId> =
            self.chunk_lists.iter().filter(has_lost).map(|it| it.0).collect();
        lost.extend(owners);
    }
}
