//! Reads every file of the mirror, and finds out what a damaged one affects.

use std::collections::HashSet;

use ckpt_api::Result;
use ckpt_api::mirror::{Affected, Hash, ImportStep};
use serde::Serialize;

use super::Mirror;
use super::layout::{IndexKind, IndexName, MACHINES, pack_path};
use super::packs::Fault;
use super::progress::Progress;
use super::projects;
use super::pull::{DamagedFile, import, import_request, send_objects};
use super::read_index::{Cache, Machine};
use crate::context::Context;

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    pub files: u64,
    pub bytes: u64,
    pub damage: Vec<Damage>,
}

/// The damage under one machine's prefix, or to the files that all share.
#[derive(Default, Serialize)]
pub struct Damage {
    pub machine: Option<String>,
    /// Whether a push from here repairs it.
    pub is_own: bool,
    pub files: Vec<DamagedFile>,
    /// If that machine's latest pushes cannot be read: when the last one was that can, if any.
    pub readable_until: Option<Option<chrono::DateTime<chrono::Utc>>>,
    pub projects: Vec<AffectedProject>,
}

#[derive(Serialize)]
pub struct AffectedProject {
    pub name: String,
    pub id: String,
    pub affected: Vec<Affected>,
}

impl Mirror {
    pub fn check(&self, context: &Context) -> Result<Report> {
        let _lock = self.local.lock()?;
        let mut report = Report { ok: true, files: 0, bytes: 0, damage: Vec::new() };
        let mut shared = Damage { is_own: true, ..Damage::default() };
        for (path, _) in self.verify_identity()? {
            let fault =
                if self.storage.read(path)?.is_some() { Fault::Altered } else { Fault::Missing };
            shared.files.push(DamagedFile { file: path.into(), fault });
        }
        report.damage.push(shared);

        let mark = self.mark(context)?;
        let has_pushed = self.local.last_push().index;
        let mut listed = self.list(MACHINES)?;
        if let Some(mark) = mark.as_ref().filter(|_| has_pushed > 0) {
            listed.entry(mark.machine.clone()).or_default();
        }
        for (id, files) in listed {
            let is_own = mark.as_ref().is_some_and(|mark| mark.machine == id);
            report.files += (files.indexes.len() + files.packs.len()) as u64;
            report.bytes += files.indexes.values().chain(files.packs.values()).sum::<u64>();
            let machine = self.read_machine(id, files, Cache::Bypass)?;
            let damage = Damage {
                is_own,
                ..self.check_machine(context, &machine, has_pushed * u64::from(is_own))?
            };
            if is_own {
                self.local.set_damaged(&damage.files.iter().map(|it| it.file.clone()).collect())?;
            }
            report.damage.push(damage);
        }
        report.damage.retain(|damage| !damage.files.is_empty() || !damage.projects.is_empty());
        report.ok = report.damage.is_empty();
        Ok(report)
    }

    /// `least_number` is that of an index which the machine is known to have written.
    fn check_machine(
        &self,
        context: &Context,
        machine: &Machine,
        least_number: u64,
    ) -> Result<Damage> {
        let Machine { id, files, index, .. } = machine;
        let name = machine.name();
        let mut damage = Damage { machine: Some(name.into()), ..Damage::default() };
        let unusable = machine.unusable.iter().cloned();
        damage.files.extend(unusable.map(|file| DamagedFile { file, fault: Fault::Unusable }));
        let first = files.indexes.keys().find(|name| Some(name.number) == machine.first_number);
        let copies = first.iter().flat_map(|&first| {
            [IndexKind::Whole, IndexKind::WholeCopy].map(|kind| IndexName { kind, ..first.clone() })
        });
        for absent in copies.filter(|name| !files.indexes.contains_key(name)) {
            damage.files.push(DamagedFile { file: absent.path(id), fault: Fault::Missing });
        }
        let newest_listed = files.indexes.keys().map(|name| name.number).max().unwrap_or(0);
        if newest_listed < least_number {
            let file = format!("{MACHINES}{id}/index/{least_number:010}-*.age");
            damage.files.push(DamagedFile { file, fault: Fault::Missing });
        }
        if index.number < newest_listed.max(least_number) {
            damage.readable_until = Some(machine.first_number.map(|_| index.written_at));
        }

        let mut progress = Progress::new(&format!("checking {name}"), index.packs.len());
        let mut lost = HashSet::new();
        let mut intact: HashSet<Hash> = HashSet::new();
        for (name, pack) in index.packs() {
            let objects = pack.objects.iter().map(|(id, _)| *id);
            match self.read_pack(id, name, pack)? {
                Ok(_) => intact.extend(objects),
                Err(fault) => {
                    lost.extend(objects);
                    damage.files.push(DamagedFile { file: pack_path(id, name), fault });
                }
            }
            progress.advance(1);
        }
        let lost = Vec::from_iter(&lost - &intact);
        if !lost.is_empty() {
            damage.projects = self.assess(context, machine, lost)?;
        }
        Ok(damage)
    }

    /// Only the daemon can follow trees, so it is sent the metadata.
    fn assess(
        &self,
        context: &Context,
        machine: &Machine,
        lost: Vec<Hash>,
    ) -> Result<Vec<AffectedProject>> {
        let mut projects = Vec::new();
        let mut has_metadata = false;
        for remote in projects::all(std::slice::from_ref(machine)) {
            let mut request = import_request(remote)?;
            request.step = ImportStep::Assess { lost: lost.clone() };
            if !std::mem::replace(&mut has_metadata, true) {
                // This first request makes the daemon keep what it is sent.
                import(context, &request)?;
                for (name, pack) in machine.index.packs().filter(|(_, pack)| pack.is_metadata) {
                    let bytes = self.read_pack(&machine.id, name, pack)?.unwrap_or_default();
                    send_objects(context, &bytes, |_| true)?;
                }
            }
            let affected = import(context, &request)?.affected;
            let (name, id) = (request.project.name, request.project.id);
            projects.extend((!affected.is_empty()).then_some(AffectedProject {
                name,
                id,
                affected,
            }));
        }
        Ok(projects)
    }
}
