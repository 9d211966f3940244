//! The unit in which objects travel: on the socket, and in the mirror's packs.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const HEADER_BYTES: usize = 37;

/// The BLAKE3 hash of an object's content. In JSON it is hexadecimal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
pub struct Hash(pub [u8; 32]);

/// The numbers are part of the mirror's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameKind {
    /// The content as it is.
    Raw = 0,
    Zstd = 1,
    /// The hashes of the content's chunks, in order.
    Chunks = 2,
    /// Bytes that mean nothing, and hide a pack's size.
    Padding = 3,
    /// Only on the socket: the store cannot give this object.
    Absent = 100,
    /// Only on the socket: JSON.
    Message = 101,
}

/// Written as the hash, one byte for the kind, the data's length in four little-endian bytes, and the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub id: Hash,
    pub kind: FrameKind,
    pub data: &'a [u8],
}

impl<'a> Frame<'a> {
    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.id.0);
        bytes.push(self.kind as u8);
        bytes.extend((self.data.len() as u32).to_le_bytes());
        bytes.extend(self.data);
    }

    /// Takes a frame off the start of `bytes`. None if no whole frame of a known kind is there.
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        use FrameKind::{Absent, Chunks, Message, Padding, Raw, Zstd};
        let (&[id @ .., kind, a, b, c, d], rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        let kinds = [Raw, Zstd, Chunks, Padding, Absent, Message];
        let kind = kinds.into_iter().find(|&known| known as u8 == kind)?;
        let (data, rest) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?;
        *bytes = rest;
        Some(Self { id: Hash(id), kind, data })
    }

    /// None unless `bytes` is nothing but whole frames.
    pub fn take_all(mut bytes: &'a [u8]) -> Option<Vec<Self>> {
        let frames = std::iter::from_fn(|| Self::take(&mut bytes)).collect();
        bytes.is_empty().then_some(frames)
    }

    /// How many bytes it takes when it is written.
    pub fn size(&self) -> usize {
        HEADER_BYTES + self.data.len()
    }

    /// Empty unless it is a list of chunks.
    pub fn chunks(&self) -> impl Iterator<Item = Hash> + use<'a> {
        let list = if self.kind == FrameKind::Chunks { self.data } else { &[] };
        list.as_chunks().0.iter().copied().map(Hash)
    }
}

impl Hash {
    pub fn of(content: &[u8]) -> Self {
        Self(blake3::hash(content).into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&const_hex::encode(self.0))
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&const_hex::encode(self.0))
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hash = const_hex::decode_to_array(String::deserialize(deserializer)?);
        hash.map(Self).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_that_are_cut_short_are_not_read() {
        let frame = Frame { id: Hash::of(b"data"), kind: FrameKind::Raw, data: b"data" };
        let mut bytes = Vec::new();
        frame.write_to(&mut bytes);
        frame.write_to(&mut bytes);
        for length in 0..=bytes.len() {
            let expected = (length % frame.size() == 0).then(|| vec![frame; length / frame.size()]);
            assert_eq!(Frame::take_all(&bytes[..length]), expected);
        }
    }
}
