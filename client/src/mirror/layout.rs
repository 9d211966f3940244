//! The names of the mirror's files. A file with any other name is not ours, and is left alone.

use std::collections::BTreeMap;

use ckpt_api::regex;

pub const FORMAT_FILE: &str = "format";
pub const KEY_FILE: &str = "key.age";
pub const MACHINES: &str = "machines/";

/// One file of a machine's index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexName {
    /// It grows with each index that the machine writes.
    pub number: u64,
    pub nonce: String,
    pub kind: IndexKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IndexKind {
    /// A whole index is written twice, since nothing else can be read without it.
    Whole,
    WholeCopy,
    /// What differs from the index before.
    Changes,
}

const KINDS: [(IndexKind, &str); 3] =
    [(IndexKind::Whole, "whole"), (IndexKind::WholeCopy, "copy"), (IndexKind::Changes, "changes")];

/// The files under one machine's prefix, with their sizes.
#[derive(Default)]
pub struct MachineFiles {
    pub indexes: BTreeMap<IndexName, u64>,
    pub packs: BTreeMap<String, u64>,
    /// What a write that was interrupted has left. These are whole paths.
    pub unfinished: Vec<String>,
}

pub fn prefix(machine: &str) -> String {
    format!("{MACHINES}{machine}/")
}

pub fn pack_path(machine: &str, pack: &str) -> String {
    format!("{}packs/{pack}.age", prefix(machine))
}

pub fn is_pack_name(name: &str) -> bool {
    regex!("^[0-9a-f]{32}$").is_match(name)
}

impl IndexName {
    pub fn file_name(&self) -> String {
        let kind = KINDS.iter().find(|(kind, _)| *kind == self.kind).map_or("", |(_, name)| name);
        format!("{:010}-{}-{kind}.age", self.number, self.nonce)
    }

    pub fn path(&self, machine: &str) -> String {
        format!("{}index/{}", prefix(machine), self.file_name())
    }

    fn parse(file_name: &str) -> Option<Self> {
        let parts = regex!(r"^(\d{10})-([0-9a-f]{8})-([a-z]+)\.age$").captures(file_name)?;
        let (kind, _) = KINDS.into_iter().find(|(_, name)| *name == &parts[3])?;
        Some(Self { number: parts[1].parse().ok()?, nonce: parts[2].into(), kind })
    }
}

/// Sorts the paths and sizes of a listing by machine.
pub fn by_machine(listing: Vec<(String, u64)>) -> BTreeMap<String, MachineFiles> {
    let mut machines: BTreeMap<String, MachineFiles> = BTreeMap::new();
    for (path, size) in listing {
        let pattern = regex!(r"^machines/([0-9a-f]{16})/(index|packs)/([^/]+)$");
        let Some(parts) = pattern.captures(&path) else { continue };
        let files = machines.entry(parts[1].into()).or_default();
        let pack = parts[3].strip_suffix(".age").filter(|name| is_pack_name(name));
        match (&parts[2], IndexName::parse(&parts[3]), pack) {
            ("index", Some(name), _) => drop(files.indexes.insert(name, size)),
            ("packs", _, Some(name)) => drop(files.packs.insert(name.into(), size)),
            _ if parts[3].starts_with(super::storage::UNFINISHED) => {
                files.unfinished.push(path.clone())
            }
            _ => {}
        }
    }
    machines
}
