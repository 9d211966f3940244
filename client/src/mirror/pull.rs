//! Fetches one machine's history of a project, and has the daemon add it to a repo.
//!
//! The daemon names the objects that it lacks, and is sent them, until it lacks none.

use std::collections::{BTreeMap, HashSet};

use ckpt_api::endpoints::{self, RawBody};
use ckpt_api::mirror::{Affected, Frame, FrameKind, Hash, ImportReply, ImportRequest, ImportStep};
use ckpt_api::{Place, Result, WirePath};
use serde::Serialize;

use super::Mirror;
use super::layout::{self, pack_path};
use super::packs::Fault;
use super::progress::Progress;
use super::projects::Remote;
use super::read_index::{Cache, Machine};
use crate::context::Context;
use crate::integrations::setup::dir_from_env;

/// A push of that machine may replace packs while they are being read.
const MAX_INDEX_READS: usize = 3;

#[derive(Serialize)]
pub struct Pulled {
    pub machine: String,
    pub project: String,
    /// How many checkpoints are new here.
    pub added: u64,
    /// The id of its newest checkpoint, if that is here now.
    pub newest: Option<String>,
    pub damaged: Vec<DamagedFile>,
    pub affected: Vec<Affected>,
}

#[derive(Clone, Serialize)]
pub struct DamagedFile {
    pub file: String,
    pub fault: Fault,
}

impl Mirror {
    pub fn pull(
        &self,
        context: &Context,
        into: &Place,
        from: Remote<'_>,
        partial: bool,
    ) -> Result<Pulled> {
        let _lock = self.local.lock()?;
        let mut newer: Option<Machine> = None;
        let mut index_reads = 1;
        loop {
            let machine = newer.as_ref().unwrap_or(from.machine);
            let project = machine.index.projects.get(&from.project.id).unwrap_or(from.project);
            let mut request = import_request(Remote { machine, project })?;
            (request.place, request.partial) = (into.clone(), partial);
            let mut damaged = self.send_wanted(context, machine, &request)?;
            if (!damaged.is_empty() || !machine.unusable.is_empty())
                && index_reads < MAX_INDEX_READS
            {
                let files = self
                    .list(&layout::prefix(&machine.id))?
                    .remove(&machine.id)
                    .unwrap_or_default();
                let again = self.read_machine(machine.id.clone(), files, Cache::Use)?;
                if again.index.number > machine.index.number {
                    (newer, index_reads) = (Some(again), index_reads + 1);
                    continue;
                }
            }
            request.step = ImportStep::Finish;
            let ImportReply { added, newest, mut affected, .. } = import(context, &request)?;
            if machine.has_unreadable_pushes() {
                affected.push(Affected { what: "(its latest pushes)".into(), checkpoints: 0 });
            }
            let unusable = machine.unusable.iter().cloned();
            damaged.extend(unusable.map(|file| DamagedFile { file, fault: Fault::Unusable }));
            return Ok(Pulled {
                machine: request.machine_name,
                project: request.project.id,
                added,
                newest,
                damaged,
                affected,
            });
        }
    }

    /// Returns the packs that were needed and could not be read.
    fn send_wanted(
        &self,
        context: &Context,
        machine: &Machine,
        request: &ImportRequest,
    ) -> Result<Vec<DamagedFile>> {
        let mut damaged = Vec::new();
        let mut tried = HashSet::new();
        loop {
            let wanted: HashSet<Hash> = import(context, request)?.wanted.into_iter().collect();
            let mut packs: Vec<_> = machine.index.packs().collect();
            packs.retain(|(_, pack)| {
                pack.objects.iter().any(|(id, _)| wanted.contains(id) && !tried.contains(id))
            });
            // Metadata leads to more data, so fetching that first reads each pack of data once.
            if packs.iter().any(|(_, pack)| pack.is_metadata) {
                packs.retain(|(_, pack)| pack.is_metadata);
            }
            if packs.is_empty() {
                return Ok(damaged);
            }
            let mut progress = Progress::new("pulling", packs.len());
            for (name, pack) in packs {
                let is_wanted = |id: &Hash| pack.is_metadata || wanted.contains(id);
                tried.extend(pack.objects.iter().map(|(id, _)| *id).filter(is_wanted));
                match self.read_pack(&machine.id, name, pack)? {
                    Ok(bytes) => send_objects(context, &bytes, is_wanted)?,
                    Err(fault) => {
                        damaged.push(DamagedFile { file: pack_path(&machine.id, name), fault })
                    }
                }
                progress.advance(1);
            }
        }
    }
}

pub(super) fn send_objects(
    context: &Context,
    pack: &[u8],
    is_wanted: impl Fn(&Hash) -> bool,
) -> Result<()> {
    let mut body = Vec::with_capacity(pack.len());
    for frame in Frame::take_all(pack).unwrap_or_default() {
        if frame.kind != FrameKind::Padding && is_wanted(&frame.id) {
            frame.write_to(&mut body);
        }
    }
    context.daemon.call_with_bytes(endpoints::MIRROR_WRITE, RawBody(body)).send().map(drop)
}

pub(super) fn import(context: &Context, request: &ImportRequest) -> Result<ImportReply> {
    context.daemon.call(endpoints::MIRROR_IMPORT, request).send()
}

pub(super) fn import_request(Remote { machine, project }: Remote<'_>) -> Result<ImportRequest> {
    let records = machine.index.records_of(&project.id);
    Ok(ImportRequest {
        pid: std::process::id(),
        machine: machine.id.clone(),
        machine_name: machine.index.machine_name.clone(),
        project: project.clone(),
        records: records.map(|(key, record)| (key.clone(), record.into())).collect(),
        agent_dirs: agent_dirs()?,
        ..ImportRequest::default()
    })
}

/// The daemon may not have this environment.
fn agent_dirs() -> Result<BTreeMap<String, WirePath>> {
    let home = ckpt_api::home_dir()?;
    let dirs = [
        ("claude", dir_from_env("CLAUDE_CONFIG_DIR").unwrap_or_else(|| home.join(".claude"))),
        ("codex", dir_from_env("CODEX_HOME").unwrap_or_else(|| home.join(".codex"))),
        ("gemini", dir_from_env("GEMINI_CLI_HOME").unwrap_or(home).join(".gemini")),
    ];
    Ok(dirs.into_iter().map(|(agent, dir)| (agent.into(), (&dir).into())).collect())
}
