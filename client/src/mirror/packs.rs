//! Writes and reads packs: files of frames.

use std::collections::BTreeMap;

use ckpt_api::Result;
use ckpt_api::mirror::{Frame, FrameKind, Hash};

use super::crypto::padding;
use super::index::Pack;
use super::layout::pack_path;
use super::{Mirror, random_hex};

/// A pack ends with the first frame that takes it past this size.
const PACK_BYTES: usize = 12 << 20;

/// Writes metadata and the contents of files to different packs, so that a reader can find out what
/// it needs before it fetches much.
pub(super) struct PackWriter<'a> {
    pub mirror: &'a Mirror,
    machine: &'a str,
    data: OpenPack,
    metadata: OpenPack,
    /// The packs that are in the mirror, and in no index yet.
    pub written: BTreeMap<String, Pack>,
    pub bytes_written: u64,
}

#[derive(Default)]
struct OpenPack {
    bytes: Vec<u8>,
    objects: Vec<(Hash, u32)>,
}

impl<'a> PackWriter<'a> {
    pub fn new(mirror: &'a Mirror, machine: &'a str) -> Self {
        let (data, metadata, written) = Default::default();
        Self { mirror, machine, data, metadata, written, bytes_written: 0 }
    }

    pub fn add(&mut self, frame: Frame<'_>, is_metadata: bool) -> Result<()> {
        let is_metadata = is_metadata || frame.kind == FrameKind::Chunks;
        let pack = if is_metadata { &mut self.metadata } else { &mut self.data };
        frame.write_to(&mut pack.bytes);
        pack.objects.push((frame.id, frame.size() as u32));
        if pack.bytes.len() >= PACK_BYTES { self.write(is_metadata) } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.write(false)?;
        self.write(true)
    }

    fn write(&mut self, is_metadata: bool) -> Result<()> {
        let open = if is_metadata { &mut self.metadata } else { &mut self.data };
        let OpenPack { mut bytes, objects } = std::mem::take(open);
        if objects.is_empty() {
            return Ok(());
        }
        let empty = Frame { id: Hash::default(), kind: FrameKind::Padding, data: &[] };
        let filler = vec![0; padding(bytes.len(), empty.size()) - empty.size()];
        Frame { data: &filler, ..empty }.write_to(&mut bytes);
        let file = self.mirror.key.encrypt(&bytes)?;
        let name = random_hex(16);
        self.mirror.storage.write(&pack_path(self.machine, &name), &file)?;
        self.bytes_written += file.len() as u64;
        self.written.insert(name, Pack { size: file.len() as u64, is_metadata, objects });
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    Missing,
    CutShort,
    Altered,
    /// An index file that cannot be read, or that follows one which is lost.
    Unusable,
}

impl Fault {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Missing => "is missing",
            Self::CutShort => "is cut short",
            Self::Altered => "has been altered",
            Self::Unusable => "is damaged, or follows an index file that is lost",
        }
    }
}

impl Mirror {
    /// A pack's frames, as bytes. They are those that the index lists for it.
    pub(super) fn read_pack(
        &self,
        machine: &str,
        name: &str,
        pack: &Pack,
    ) -> Result<Result<Vec<u8>, Fault>> {
        let Some(file) = self.storage.read(&pack_path(machine, name))? else {
            return Ok(Err(Fault::Missing));
        };
        let has_listed_objects = |bytes: &Vec<u8>| {
            let frames = Frame::take_all(bytes).unwrap_or_default().into_iter();
            let objects = frames.filter(|frame| frame.kind != FrameKind::Padding);
            objects.map(|frame| frame.id).eq(pack.objects.iter().map(|(id, _)| *id))
        };
        let fault = if (file.len() as u64) < pack.size { Fault::CutShort } else { Fault::Altered };
        Ok(self.key.decrypt(&file).filter(has_listed_objects).ok_or(fault))
    }
}
