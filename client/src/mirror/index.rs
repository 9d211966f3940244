//! A machine's index: its projects, their records, and which pack has which object.

use std::collections::BTreeMap;
use std::io::Read;

use chrono::{DateTime, Utc};
use ckpt_api::mirror::{Hash, Project};
use ckpt_api::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::crypto::padding;

const ZSTD_LEVEL: i32 = 3;
/// zstd skips a frame that starts with these bytes and its length.
const SKIPPABLE_FRAME: [u8; 4] = [0x50, 0x2A, 0x4D, 0x18];
const MAX_JSON_BYTES: u64 = 2 << 30;

/// One file. In a file of changes, a null removes what the index before had under that key.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct IndexFile {
    /// The two bind the content to the file's path.
    pub machine: String,
    pub number: u64,
    /// The number of the index that it changes. None in a whole one.
    pub previous: Option<u64>,
    pub machine_name: String,
    pub written_at: DateTime<Utc>,
    /// The store's count of purges when the last one was carried out here.
    pub purges: u64,
    pub with_secrets: bool,
    pub projects: BTreeMap<String, Project>,
    /// By project, and then by key.
    pub records: BTreeMap<String, BTreeMap<String, Option<Box<RawValue>>>>,
    pub packs: BTreeMap<String, Option<Pack>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pack {
    /// Of the encrypted file.
    pub size: u64,
    /// It has directories and the like, and no contents of files.
    pub is_metadata: bool,
    /// Each object, with the size of its frame.
    pub objects: Vec<(Hash, u32)>,
}

impl IndexFile {
    pub fn packs(&self) -> impl Iterator<Item = (&String, &Pack)> {
        self.packs.iter().filter_map(|(name, pack)| Some((name, pack.as_ref()?)))
    }

    pub fn records_of(&self, project: &str) -> impl Iterator<Item = (&String, &str)> {
        let records = self.records.get(project).into_iter().flatten();
        records.filter_map(|(key, record)| Some((key, record.as_ref()?.get())))
    }

    /// Makes this the whole index that results from some changes.
    pub fn apply(&mut self, mut changes: Self) {
        self.packs.append(&mut changes.packs);
        self.packs.retain(|_, pack| pack.is_some());
        for (project, changed) in std::mem::take(&mut changes.records) {
            let records = self.records.entry(project).or_default();
            for (key, record) in changed {
                match record {
                    Some(record) => records.insert(key, Some(record)),
                    None => records.remove(&key),
                };
            }
        }
        self.records.retain(|project, _| changes.projects.contains_key(project));
        let (packs, records) = (std::mem::take(&mut self.packs), std::mem::take(&mut self.records));
        *self = Self { previous: None, packs, records, ..changes };
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).map_err(Error::internal)?;
        let mut bytes = zstd::bulk::compress(&json, ZSTD_LEVEL).map_err(Error::internal)?;
        let filler = padding(bytes.len(), 8) - 8;
        bytes.extend(SKIPPABLE_FRAME);
        bytes.extend((filler as u32).to_le_bytes());
        bytes.resize(bytes.len() + filler, 0);
        Ok(bytes)
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut json = Vec::new();
        zstd::Decoder::new(bytes).ok()?.take(MAX_JSON_BYTES).read_to_end(&mut json).ok()?;
        let index: Self = serde_json::from_slice(&json).ok()?;
        index.packs.keys().all(|name| super::layout::is_pack_name(name)).then_some(index)
    }
}
