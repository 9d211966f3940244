//! Makes this machine's prefix hold what the store holds.
//!
//! Packs are written first, then the index, and only then is anything deleted. So the mirror can be
//! read wherever a push stops.

mod inventory;
mod plan;
mod prefix;

use std::collections::HashSet;

use ckpt_api::mirror::{Frame, FrameKind, Hash, ObjectsRequest};
use ckpt_api::text::count;
use ckpt_api::{Code, Error, Result, endpoints};
use prefix::Prefix;
use serde::Serialize;

use super::Mirror;
use super::index::IndexFile;
use super::local::LastPush;
use super::packs::PackWriter;
use super::progress::Progress;
use crate::context::Context;

/// A prune during a push can delete objects that were listed. The push then starts again.
const ATTEMPTS: usize = 3;
const IDS_PER_REQUEST: usize = 2048;
/// After this many packs an index lists them, so that a push which is stopped need not send them again.
const PACKS_PER_INDEX: usize = 8;

#[derive(Default, Serialize)]
pub struct Pushed {
    pub projects: u64,
    /// How many checkpoints are new in the mirror, or have changed.
    pub checkpoints: u64,
    pub bytes_written: u64,
    pub files_deleted: u64,
    pub warnings: Vec<String>,
    #[serde(skip)]
    index: u64,
}

/// Also records how it went, for `status` and `doctor`.
pub fn push(context: &Context) -> Result<Pushed> {
    let local = super::local::Local::new(&context.dirs);
    let mirror = Mirror::open(context);
    if !context.dirs.mirror().exists() {
        return mirror.map(|_| Pushed::default());
    }
    let _lock = local.lock()?;
    let outcome = mirror.and_then(|mirror| push_until_complete(context, &mirror));
    let last = match &outcome {
        Ok(pushed) => {
            LastPush { last_push: Some(chrono::Utc::now()), index: pushed.index, failure: None }
        }
        Err(error) => LastPush { failure: Some(error.clone().into()), ..local.last_push() },
    };
    let recorded = local.set_last_push(&last);
    outcome.and_then(|pushed| recorded.and(Ok(pushed)))
}

fn push_until_complete(context: &Context, mirror: &Mirror) -> Result<Pushed> {
    let mut pushed = Pushed::default();
    for (path, content) in mirror.verify_identity()? {
        mirror.storage.write(path, &content)?;
        pushed
            .warnings
            .push(format!("the mirror's {path} was missing or damaged, and has been put back"));
    }
    let mut prefix = Prefix::open(context, mirror)?;
    if !prefix.needs_repair {
        // What an interrupted push has left may be what fills the storage.
        pushed.files_deleted = prefix.delete_unlisted()?;
    }
    let machine = prefix.machine.id.clone();
    let packs = PackWriter::new(mirror, &machine);
    let mut push = Push { context, prefix, packs, pushed };
    for attempt in 1..=ATTEMPTS {
        if push.attempt(attempt == ATTEMPTS)? {
            break;
        }
    }
    push.pushed.bytes_written = push.packs.bytes_written + push.prefix.bytes_written;
    push.pushed.index = push.prefix.machine.index.number;
    Ok(push.pushed)
}

struct Push<'a> {
    context: &'a Context,
    prefix: Prefix<'a>,
    packs: PackWriter<'a>,
    pushed: Pushed,
}

impl Push<'_> {
    /// Returns false if the store lacked an object, unless this is the last attempt.
    fn attempt(&mut self, is_last: bool) -> Result<bool> {
        let mut held = self.held_outside(&HashSet::new());
        let mut inventory = inventory::read(self.context, |frame| {
            if held.insert(frame.id) { self.packs.add(frame, false) } else { Ok(()) }
        })?;
        self.packs.flush()?;

        let index = &self.prefix.machine.index;
        let records = plan::changed_records(index, std::mem::take(&mut inventory.records))?;
        let must_erase = plan::must_erase(index, &inventory);
        let machine_name = machine_name(self.context);
        let has_news = !records.is_empty()
            || must_erase
            || self.prefix.needs_repair
            || (&index.projects, &index.machine_name) != (&inventory.projects, &machine_name)
            || !inventory.needed.is_subset(&held)
            || !self.packs.written.is_empty()
            || index.with_secrets != inventory.end.with_secrets;
        self.pushed.projects = inventory.projects.len() as u64;
        if !has_news || (inventory.projects.is_empty() && index.packs.is_empty()) {
            self.pushed.warnings.append(&mut inventory.end.warnings);
            return Ok(true);
        }

        let is_whole = must_erase || self.prefix.is_due_for_whole_index();
        let mut replaced = HashSet::new();
        if !inventory.end.is_incomplete {
            replaced.extend(plan::packs_to_replace(index, &inventory.needed, must_erase, is_whole));
        }
        let held = self.held_outside(&replaced);
        inventory.objects.retain(|(id, _)| !held.contains(id));
        let absent = self.send_from_store(&inventory.objects)?;
        self.copy_from_replaced(&replaced, &inventory.needed)?;
        let held = self.held_outside(&replaced);
        let lost = absent.iter().filter(|id| !held.contains(id)).count();
        if (lost > 0 || inventory.end.is_incomplete) && !is_last {
            return Ok(false);
        }

        let index = &self.prefix.machine.index;
        let keys = records.values().flatten().filter(|(_, record)| record.is_some());
        self.pushed.checkpoints =
            keys.filter(|(key, _)| key.starts_with("checkpoint/")).count() as u64;
        // Until the store is whole, it is not known what can go. A later push sees to that.
        let is_erased = !inventory.end.is_incomplete;
        let mut changes = IndexFile {
            machine_name,
            purges: if is_erased { inventory.end.purges } else { index.purges },
            with_secrets: inventory.end.with_secrets || (!is_erased && index.with_secrets),
            projects: inventory.projects,
            records,
            ..IndexFile::default()
        };
        changes.packs.extend(replaced.into_iter().map(|name| (name, None)));
        self.write_index(changes, is_whole)?;
        self.pushed.files_deleted += self.prefix.delete_unlisted()?;
        self.pushed.warnings.append(&mut inventory.end.warnings);
        if lost > 0 || inventory.end.is_incomplete {
            let what = if lost > 0 { count(lost, "object") } else { "a directory".into() };
            let message =
                format!("the store is damaged, so {what} could not be read. The rest is pushed");
            return Err(Error::new(
                Code::Damaged,
                message,
                "Run `ckptctl check --deep --repair`, then push again.",
            ));
        }
        Ok(true)
    }

    /// The objects in the mirror's packs, apart from those packs.
    fn held_outside(&self, packs: &HashSet<String>) -> HashSet<Hash> {
        let all = self.prefix.machine.index.packs().chain(&self.packs.written);
        let kept = all.filter(|(name, _)| !packs.contains(*name));
        kept.flat_map(|(_, pack)| &pack.objects).map(|(id, _)| *id).collect()
    }

    /// Returns the objects that the store could not give.
    fn send_from_store(&mut self, mut objects: &[(Hash, bool)]) -> Result<Vec<Hash>> {
        let mut progress = Progress::new("pushing", objects.len());
        let mut absent = Vec::new();
        while !objects.is_empty() {
            let ids = objects.iter().take(IDS_PER_REQUEST).map(|(id, _)| *id).collect();
            let reply = self.context.daemon.call(endpoints::MIRROR_READ, &ObjectsRequest { ids });
            let mut bytes = Vec::new();
            reply.stream(|piece| bytes.extend(piece))?;
            let frames = Frame::take_all(&bytes).filter(|frames| !frames.is_empty());
            let frames = frames.ok_or_else(|| Error::internal("the daemon sent no objects"))?;
            for (frame, (_, is_metadata)) in frames.iter().zip(objects) {
                match frame.kind {
                    FrameKind::Absent => absent.push(frame.id),
                    _ => self.packs.add(*frame, *is_metadata)?,
                }
            }
            objects = objects.get(frames.len()..).unwrap_or_default();
            progress.advance(frames.len());
            self.list_packs_so_far()?;
        }
        self.packs.flush()?;
        Ok(absent)
    }

    /// Some objects are not the store's to give: transcripts, lists of commits, and any that it has
    /// lost. They are copied from their old packs.
    fn copy_from_replaced(
        &mut self,
        replaced: &HashSet<String>,
        needed: &HashSet<Hash>,
    ) -> Result<()> {
        let mut held = self.held_outside(replaced);
        let machine = &self.prefix.machine;
        for (name, pack) in machine.index.packs().filter(|(name, _)| replaced.contains(*name)) {
            if pack.objects.iter().all(|(id, _)| held.contains(id) || !needed.contains(id)) {
                continue;
            }
            // The next push finds that the objects of a damaged pack are not held, and sends them.
            let bytes = self.packs.mirror.read_pack(&machine.id, name, pack)?.unwrap_or_default();
            for frame in Frame::take_all(&bytes).unwrap_or_default() {
                if needed.contains(&frame.id) && held.insert(frame.id) {
                    self.packs.add(frame, pack.is_metadata)?;
                }
            }
        }
        self.packs.flush()
    }

    fn list_packs_so_far(&mut self) -> Result<()> {
        if self.packs.written.len() < PACKS_PER_INDEX || self.prefix.needs_repair {
            return Ok(());
        }
        let index = &self.prefix.machine.index;
        let unchanged = IndexFile {
            machine_name: machine_name(self.context),
            purges: index.purges,
            with_secrets: index.with_secrets,
            projects: index.projects.clone(),
            ..IndexFile::default()
        };
        self.write_index(unchanged, self.prefix.machine.first_number.is_none())
    }

    fn write_index(&mut self, mut changes: IndexFile, is_whole: bool) -> Result<()> {
        let written = std::mem::take(&mut self.packs.written);
        changes.packs.extend(written.into_iter().map(|(name, pack)| (name, Some(pack))));
        self.prefix.write_index(changes, is_whole)
    }
}

fn machine_name(context: &Context) -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let name = context.user_config().mirror.machine;
    if name.is_empty() { host.split('.').next().unwrap_or_default().into() } else { name }
}
