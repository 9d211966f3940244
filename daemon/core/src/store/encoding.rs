//! The forms in which a row holds an object. Nothing here touches the database.
//!
//! A delta is the id of its base, its generation as two little-endian bytes, and a zstd frame that
//! has the base's content as its prefix. An object that is stored whole has generation 0, and each
//! later version of the same path has the next.
//!
//! The base is not the version before, but the one whose generation is found by clearing the lowest
//! octal digit that is not zero: 0o123 is based on 0o120, that on 0o100, and that on 0. So reading
//! any of 512 versions takes at most four rows.

use std::cell::RefCell;
use std::collections::HashMap;

use zstd::zstd_safe::{CCtx, CParameter, DCtx, get_frame_content_size};

use super::objects::CHUNKED_ABOVE;
use crate::model::ObjectId;

/// In SQL, a row's base. Null unless it is a delta.
macro_rules! base_sql {
    () => {
        "iif(encoding = 3 AND length(data) > 34, substr(data, 1, 32), NULL)"
    };
}
pub(super) use base_sql;

/// Shorter content is always stored whole.
pub(super) const MIN_DELTA_BYTES: usize = 256;
const MAX_DELTAS_IN_CHAIN: usize = 3;
/// Without long-distance matching, zstd forgets the start of a base that is larger than this.
const LONG_BASE: usize = 32 << 10;
/// The window covers a base and a version of the largest size.
const WINDOW_LOG: u32 = CHUNKED_ABOVE.ilog2() + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Raw = 0,
    Zstd = 1,
    /// The ids of its chunks, in order.
    Chunks = 2,
    Delta = 3,
}

/// An object as its row holds it.
pub(super) struct Encoded {
    pub encoding: Encoding,
    pub data: Vec<u8>,
}

/// What a new version is stored as a difference from.
pub(super) struct Base {
    pub id: ObjectId,
    pub content: Vec<u8>,
    /// That of the new version.
    pub generation: u16,
}

/// Some objects' rows, and those of their bases.
#[derive(Default)]
pub(super) struct Rows(pub HashMap<ObjectId, Encoded>);

struct Delta<'a> {
    base: ObjectId,
    generation: u16,
    frame: &'a [u8],
}

impl Encoded {
    /// An unknown encoding is read as raw, and so fails the check against its hash.
    pub fn from_row(encoding: i32, data: Vec<u8>) -> Self {
        let known = [Encoding::Zstd, Encoding::Chunks, Encoding::Delta];
        let encoding = known.into_iter().find(|&known| known as i32 == encoding);
        Self { encoding: encoding.unwrap_or(Encoding::Raw), data }
    }

    /// A delta must save half, since it makes the object depend on another.
    pub fn smallest(content: Vec<u8>, base: Option<&Base>, level: i32) -> Self {
        let delta = base.and_then(|base| encode_delta(&content, base, level));
        let delta = delta.map(|data| Self { encoding: Encoding::Delta, data });
        match delta {
            // Few things compress this well by themselves, so that is not even tried.
            Some(delta) if delta.data.len() <= content.len() / 16 => delta,
            delta => {
                let whole = Self::whole(content, level);
                delta.filter(|delta| delta.data.len() <= whole.data.len() / 2).unwrap_or(whole)
            }
        }
    }

    pub fn whole(content: Vec<u8>, level: i32) -> Self {
        thread_local! {
            static CONTEXT: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
        }
        let mut frame = Vec::with_capacity(zstd::zstd_safe::compress_bound(content.len()));
        match CONTEXT.with_borrow_mut(|context| context.compress(&mut frame, &content, level)) {
            Ok(size) if size < content.len() => Self { encoding: Encoding::Zstd, data: frame },
            _ => Self { encoding: Encoding::Raw, data: content },
        }
    }

    /// None unless it is a list of chunks.
    pub fn chunks(&self) -> Option<Vec<ObjectId>> {
        let ids = self.data.as_chunks().0.iter().copied().map(ObjectId);
        (self.encoding == Encoding::Chunks && self.data.len() >= 32).then(|| ids.collect())
    }

    pub fn base(&self) -> Option<ObjectId> {
        Some(self.delta()?.base)
    }

    pub fn generation(&self) -> u16 {
        self.delta().map_or(0, |delta| delta.generation)
    }

    fn delta(&self) -> Option<Delta<'_>> {
        let (base, rest) = self.data.split_first_chunk()?;
        let (generation, frame) = rest.split_first_chunk()?;
        let generation = u16::from_le_bytes(*generation);
        (self.encoding == Encoding::Delta).then_some(Delta {
            base: ObjectId(*base),
            generation,
            frame,
        })
    }
}

impl Rows {
    /// An object, and then its bases as far as their rows are here.
    pub fn chain(&self, id: ObjectId) -> impl Iterator<Item = (ObjectId, &Encoded)> {
        let row = |id| Some((id, self.0.get(&id)?));
        // The limit ends a loop, which only damage can make.
        std::iter::successors(row(id), move |(_, last)| row(last.base()?))
            .take(MAX_DELTAS_IN_CHAIN + 1)
    }

    /// None if a row is missing or cannot be decoded, or if the object is cut into chunks.
    pub fn unverified(&self, id: ObjectId) -> Option<Vec<u8>> {
        let mut chain: Vec<&Encoded> = self.chain(id).map(|(_, row)| row).collect();
        let whole = chain.pop()?;
        let mut content = match whole.encoding {
            Encoding::Raw => whole.data.clone(),
            Encoding::Zstd => decompress(&whole.data)?,
            Encoding::Chunks | Encoding::Delta => return None,
        };
        for row in chain.iter().rev() {
            content = apply_delta(row.delta()?.frame, &content)?;
        }
        Some(content)
    }

    pub fn verified(&self, id: ObjectId) -> Option<Vec<u8>> {
        self.unverified(id).filter(|content| ObjectId::of(content) == id)
    }

    /// The base for a version of `size` bytes that follows `previous`. None if it is time for a whole copy.
    pub fn base_after(&self, previous: ObjectId, size: usize) -> Option<Base> {
        let generation = self.0.get(&previous)?.generation().saturating_add(1);
        let is_base = |row: &Encoded| row.generation() <= base_generation(generation);
        let (id, _) = self.chain(previous).find(|(_, row)| is_base(row))?;
        if generation > last_generation(size) || self.chain(id).count() > MAX_DELTAS_IN_CHAIN {
            return None;
        }
        // A small version must not keep a large one in the store.
        let content = self.verified(id).filter(|content| content.len() <= size * 2)?;
        Some(Base { id, content, generation })
    }
}

fn base_generation(generation: u16) -> u16 {
    let lowest_digit = generation.trailing_zeros() / 3 * 3;
    generation & !(0o7 << lowest_digit)
}

/// Damage to a whole copy takes the versions that are based on it. So one is stored as often as
/// that costs little.
fn last_generation(size: usize) -> u16 {
    match size >> 10 {
        ..8 => 0o7,
        8..128 => 0o77,
        _ => 0o777,
    }
}

fn encode_delta(content: &[u8], base: &Base, level: i32) -> Option<Vec<u8>> {
    let mut context = CCtx::try_create()?;
    context.set_parameter(CParameter::CompressionLevel(level)).ok()?;
    if base.content.len() > LONG_BASE {
        context.set_parameter(CParameter::WindowLog(WINDOW_LOG)).ok()?;
        context.set_parameter(CParameter::EnableLongDistanceMatching(true)).ok()?;
    }
    context.ref_prefix(&base.content).ok()?;
    let mut frame = Vec::with_capacity(zstd::zstd_safe::compress_bound(content.len()));
    context.compress2(&mut frame, content).ok()?;
    Some([&base.id.0[..], &base.generation.to_le_bytes(), &frame].concat())
}

fn apply_delta(frame: &[u8], base: &[u8]) -> Option<Vec<u8>> {
    let mut context = DCtx::try_create()?;
    context.ref_prefix(base).ok()?;
    decompress_with(&mut context, frame)
}

pub(super) fn decompress(frame: &[u8]) -> Option<Vec<u8>> {
    thread_local! {
        static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    }
    CONTEXT.with_borrow_mut(|context| decompress_with(context, frame))
}

fn decompress_with(context: &mut DCtx<'_>, frame: &[u8]) -> Option<Vec<u8>> {
    let size = get_frame_content_size(frame).ok()??;
    let mut content = Vec::with_capacity(size.min(CHUNKED_ABOVE) as usize);
    context.decompress(&mut content, frame).ok()?;
    Some(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(rows: &mut Rows, content: &[u8], previous: Option<ObjectId>) -> ObjectId {
        let base = previous.and_then(|previous| rows.base_after(previous, content.len()));
        let id = ObjectId::of(content);
        rows.0.insert(id, Encoded::smallest(content.into(), base.as_ref(), 1));
        id
    }

    fn random_bytes(count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        bytes
    }

    #[test]
    fn every_version_is_read_from_a_short_chain_and_few_are_whole() {
        let mut content = random_bytes(130 << 10);
        let mut rows = Rows::default();
        let mut previous = None;
        for n in 0..600 {
            content[n * 200] ^= 1;
            let id = add(&mut rows, &content, previous);
            assert!(rows.verified(id).unwrap() == content, "version {n}");
            assert_eq!(rows.0[&id].base().is_none(), n % 512 == 0, "version {n}");
            previous = Some(id);
        }
    }

    #[test]
    fn an_insertion_at_the_start_of_the_largest_object_costs_little() {
        let mut content = random_bytes(CHUNKED_ABOVE as usize - 10);
        let mut rows = Rows::default();
        let first = add(&mut rows, &content, None);
        content.splice(100..100, *b"inserted");
        let second = add(&mut rows, &content, Some(first));
        assert!(rows.0[&second].data.len() < 1000, "{}", rows.0[&second].data.len());
    }

    #[test]
    fn a_damaged_or_unrelated_version_is_no_base() {
        let content = random_bytes(4000);
        let mut rows = Rows::default();
        let first = add(&mut rows, &content[..2000], None);
        let unrelated = add(&mut rows, &content[2000..], Some(first));
        assert_eq!(rows.0[&unrelated].base(), None);

        rows.0.get_mut(&first).unwrap().data[0] ^= 1;
        let similar = add(&mut rows, &content[..2001], Some(first));
        assert_eq!(rows.0[&similar].base(), None);
    }
}
