//! Turns objects into frames, and back.

use std::collections::HashSet;

use ckpt_api::mirror::{Frame, FrameKind, Hash};

use crate::error::Result;
use crate::model::ObjectId;
use crate::store::batch::BULK_ZSTD_LEVEL;
use crate::store::encoding::{Encoded, Encoding, decompress};
use crate::store::{Batch, CHUNKED_ABOVE, GcGuard, Store, to_json};

const IDS_PER_QUERY: usize = 2000;

impl Store {
    /// Appends a frame for each object. A frame is never a delta, so it depends on no other. Only
    /// verified content is written, since the mirror must not get a damaged copy.
    pub fn write_frames(&self, ids: &[ObjectId], bytes: &mut Vec<u8>) -> Result<()> {
        let rows = self.rows(ids)?;
        for &id in ids {
            let expanded;
            let row = match rows.0.get(&id) {
                Some(row) if row.encoding == Encoding::Chunks => Some(row),
                Some(row) if row.encoding != Encoding::Delta => rows.verified(id).and(Some(row)),
                _ => {
                    expanded = rows.verified(id).map(|it| Encoded::whole(it, BULK_ZSTD_LEVEL));
                    expanded.as_ref()
                }
            };
            let kind = match row.map(|row| row.encoding) {
                Some(Encoding::Raw) => FrameKind::Raw,
                Some(Encoding::Zstd) => FrameKind::Zstd,
                Some(Encoding::Chunks) => FrameKind::Chunks,
                Some(Encoding::Delta) | None => FrameKind::Absent,
            };
            Frame { id: Hash(id.0), kind, data: row.map_or(&[], |row| &row.data) }.write_to(bytes);
        }
        Ok(())
    }
}

impl GcGuard<'_> {
    /// Those of these objects that are stored, and not known to be damaged. No sweep deletes them.
    pub(crate) fn present(&self, ids: &[ObjectId]) -> Result<HashSet<ObjectId>> {
        if let Some(used) = &mut *self.gc.used_during_sweep.lock() {
            used.objects.extend(ids);
        }
        let sql = "SELECT hash FROM objects WHERE hash IN (SELECT unhex(value) FROM json_each(?))";
        let mut present = HashSet::new();
        for some in ids.chunks(IDS_PER_QUERY) {
            let found: Vec<ObjectId> = self.read(async |db| {
                sqlx::query_scalar(sql).bind(to_json(&some)?).fetch_all(db).await
            })?;
            present.extend(found.into_iter().filter(|&id| !self.is_damaged(id)));
        }
        Ok(present)
    }
}

impl Batch<'_> {
    /// Stores a frame's content. Returns false if it is not what its hash says.
    pub(crate) fn put_frame(&self, frame: Frame<'_>) -> Result<bool> {
        let id = ObjectId(frame.id.0);
        let is_content = |content: Vec<u8>| ObjectId::of(&content) == id;
        match frame.kind {
            FrameKind::Raw if ObjectId::of(frame.data) == id => drop(self.put(frame.data.into())?),
            FrameKind::Zstd if decompress(frame.data).is_some_and(is_content) => {
                self.put_encoded(
                    id,
                    Encoded { encoding: Encoding::Zstd, data: frame.data.into() },
                )?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Stores a list of chunks that are stored already. Returns false if they do not make up `id`.
    pub(crate) fn put_chunk_list(&self, id: ObjectId, chunks: &[ObjectId]) -> Result<bool> {
        let mut hasher = blake3::Hasher::new();
        for some in chunks.chunks(32) {
            let rows = self.store.rows(some)?;
            for &chunk in some {
                let Some(content) = rows.unverified(chunk) else { return Ok(false) };
                hasher.update(&content);
            }
        }
        let is_valid = hasher.count() > CHUNKED_ABOVE && ObjectId::from(hasher.finalize()) == id;
        if is_valid {
            let data = chunks.iter().flat_map(|chunk| chunk.0).collect();
            self.put_encoded(id, Encoded { encoding: Encoding::Chunks, data })?;
        }
        Ok(is_valid)
    }
}
