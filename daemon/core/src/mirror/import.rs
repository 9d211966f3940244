//! Adds another machine's history of a project to a repo.

use std::collections::{HashMap, HashSet};

use ckpt_api::Happening;
use ckpt_api::mirror::{Affected, ImportRequest, changed_id};

use super::checker::{Checker, Losses};
use super::incoming::Incoming;
use super::reach::reach;
use super::records::{CheckpointRecord, MirrorRecord, PackRecord, SessionRecord};
use super::sanitize::key_here;
use crate::cancellation::Cancellation;
use crate::error::Result;
use crate::model::{CheckpointId, ObjectId, Order, Record, RepoId, SessionRow};
use crate::store::{
    GcGuard, HistoryLock, Object, Pulled, PulledRow, Role, Source, TranscriptPiece,
};

/// A save waits for one such transaction at most.
const ROWS_PER_WRITE: usize = 200;

/// Moves a piece of a transcript, and its text, to where this machine's agent would look for it. It
/// returns false if it cannot.
pub type RelocateTranscript<'a> = dyn Fn(&mut TranscriptPiece, &mut Vec<u8>) -> bool + 'a;

/// The records of a request that a repo lacks.
pub struct Import<'a> {
    guard: &'a GcGuard<'a>,
    request: &'a ImportRequest,
    repo: &'a RepoId,
    source: Source,
    new: Vec<NewRecord>,
    agents: HashMap<String, String>,
    /// The keys that were pulled earlier, and that the source no longer has.
    gone: Vec<String>,
}

struct NewRecord {
    key: String,
    version: i64,
    record: MirrorRecord,
}

impl<'a> Import<'a> {
    pub fn new(
        guard: &'a GcGuard<'a>,
        request: &'a ImportRequest,
        repo: &'a RepoId,
    ) -> Result<Self> {
        let source = guard.source(repo, &request.machine, &request.project.id)?;
        let mut pulled = guard.pulled_versions(source.id)?;
        let own_sessions: HashSet<String> =
            guard.own_sessions(repo)?.into_iter().map(|session| session.id).collect();
        let mut new = Vec::new();
        let mut agents = HashMap::new();
        for new_record in parse(request) {
            if let MirrorRecord::Session(session) = &new_record.record {
                agents.insert(session.id.clone(), session.agent.clone());
            }
            let earlier = pulled.remove(&new_record.key);
            let is_new = match &new_record.record {
                MirrorRecord::Pack(pack) => needs_pack(guard, request, pack, earlier.is_some())?,
                MirrorRecord::Transcript(piece) if own_sessions.contains(&piece.session) => false,
                MirrorRecord::Note { .. } | MirrorRecord::Session(_) => {
                    earlier != Some(new_record.version)
                }
                _ => earlier.is_none(),
            };
            new.extend(is_new.then_some(new_record));
        }
        Ok(Self { guard, request, repo, source, new, agents, gone: pulled.into_keys().collect() })
    }

    /// The objects to ask the mirror for. Getting them may show that more are needed.
    pub fn wanted(
        &self,
        incoming: &mut Incoming,
        cancellation: &Cancellation,
    ) -> Result<Vec<ObjectId>> {
        let mut wanted = Vec::new();
        let mut available = |ids: &[ObjectId]| incoming.available(self.guard, ids, &mut wanted);
        reach(self.guard, roots(&self.new), true, &mut available, cancellation)?;
        Ok(wanted)
    }

    /// Each session's agent, by the session's id.
    pub fn agents_by_session(&self) -> HashMap<String, String> {
        self.agents.clone()
    }

    /// The id here of one of the source's checkpoints.
    pub fn id_here(&self, id: &str) -> CheckpointId {
        CheckpointId(if self.source.changes_ids { changed_id(&self.repo.0, id) } else { id.into() })
    }

    /// Adds what is complete. What is not is left for a later pull. Returns how many checkpoints
    /// were added, and what is missing.
    pub fn finish(
        &mut self,
        history: &HistoryLock<'_>,
        incoming: &mut Incoming,
        relocate: &RelocateTranscript<'_>,
        cancellation: &Cancellation,
    ) -> Result<(u64, Vec<Affected>)> {
        let guard = self.guard;
        let mut absent = HashSet::new();
        let mut available = |ids: &[ObjectId]| {
            let present = incoming.available(guard, ids, &mut Vec::new())?;
            absent.extend(ids.iter().filter(|id| !present.contains(id)));
            Ok(present)
        };
        let unreadable =
            reach(guard, roots(&self.new), true, &mut available, cancellation)?.unreadable;
        absent.extend(unreadable);

        let batch = guard.batch();
        let mut checker = Checker::new(&batch, &absent, &self.request.machine);
        let mut added = 0;
        let mut rows = Vec::new();
        // A note or a session may be for a checkpoint that is left out, so those are pulled again.
        let mut has_left_out = false;
        for NewRecord { key, mut version, record } in std::mem::take(&mut self.new) {
            cancellation.check()?;
            let is_checkpoint = matches!(record, MirrorRecord::Checkpoint(_));
            if has_left_out {
                version = 0;
            }
            match self.row(record, &mut checker, relocate)? {
                Some(row) => rows.push(Pulled { key, version, row }),
                None => has_left_out |= is_checkpoint,
            }
            if rows.len() == ROWS_PER_WRITE {
                batch.flush()?;
                added += guard.add_pulled(history, self.source.id, std::mem::take(&mut rows))?;
            }
        }
        batch.flush()?;
        crate::test_hooks::point("mirror-importing");
        added += guard.add_pulled(history, self.source.id, rows)?;
        guard
            .forget_pulled(self.source.id, &Vec::from_iter(self.gone.iter().map(String::as_str)))?;
        Ok((added, checker.losses.into()))
    }

    fn row(
        &self,
        record: MirrorRecord,
        checker: &mut Checker<'_>,
        relocate: &RelocateTranscript<'_>,
    ) -> Result<Option<PulledRow>> {
        let id_here = |id: &mut Option<String>| *id = id.as_deref().map(|id| self.id_here(id).0);
        Ok(Some(match record {
            MirrorRecord::Pack(pack) => {
                let Some(commits) = checker.commits_of(&pack)? else { return Ok(None) };
                let key = key_here(&self.request.machine, pack.git_repo);
                let commits: Vec<&str> = commits.lines().collect();
                self.guard.add_pack(key, Some(pack.data), &commits, &pack.bases)?;
                PulledRow::Pack
            }
            MirrorRecord::Checkpoint(mut checkpoint) => {
                let is_whole = checker.check(&mut checkpoint)?;
                if !is_whole.is_some_and(|is_whole| is_whole || self.request.partial) {
                    return Ok(None);
                }
                PulledRow::Checkpoint(self.record(*checkpoint).into())
            }
            MirrorRecord::Note { checkpoint, rank, derived, note } => {
                let rank = self.source.id.position_here(rank);
                PulledRow::Note { checkpoint: self.id_here(&checkpoint.0), rank, derived, note }
            }
            MirrorRecord::Session(session) => {
                let SessionRecord { id, agent, started_at, active_at, ended_at, state } = *session;
                let row =
                    SessionRow { id, agent, started_at, active_at, ended_at, pid: None, state };
                PulledRow::Session(row.into())
            }
            MirrorRecord::Journal { session, mut entry, .. } => {
                id_here(&mut entry.checkpoint);
                if let Happening::Step(step) = &mut entry.what {
                    id_here(&mut step.before);
                    id_here(&mut step.after);
                }
                PulledRow::Journal { session, entry }
            }
            MirrorRecord::Transcript(piece) => return checker.transcript(piece, relocate),
        }))
    }

    fn record(&self, checkpoint: CheckpointRecord) -> Record {
        Record {
            id: self.id_here(&checkpoint.id.0),
            repo: self.repo.clone(),
            order: Order { position: self.source.id.position_here(checkpoint.position), seq: 0 },
            snapshot: checkpoint.snapshot(),
            name: checkpoint.name,
            kind: checkpoint.kind,
            created_at: checkpoint.created_at,
            session: checkpoint.session,
            parent: checkpoint.parent.map(|parent| self.id_here(&parent.0)),
            pinned: checkpoint.pinned,
            before_mass_deletion: checkpoint.before_mass_deletion,
            needed_by_session: checkpoint.needed_by_session,
            machine: Some(self.request.machine_name.clone()),
            details: checkpoint.details,
        }
    }
}

/// What the loss of some objects does to a project. The store must have been sent its metadata.
pub fn assess(
    guard: &GcGuard<'_>,
    request: &ImportRequest,
    incoming: &Incoming,
    mut lost: HashSet<ObjectId>,
    cancellation: &Cancellation,
) -> Result<Vec<Affected>> {
    incoming.add_owners_of(&mut lost);
    let records: Vec<NewRecord> = parse(request);
    let mut available = |ids: &[ObjectId]| Ok(&guard.present(ids)? - &lost);
    let reached = reach(guard, roots(&records), true, &mut available, cancellation)?;
    // Data has not been sent, so only other objects count as lost for being absent.
    let is_data = |it: &&Object| it.is_file() || it.role == Role::Chunk || it.role == Role::Opaque;
    let metadata: Vec<ObjectId> =
        reached.objects.iter().filter(|it| !is_data(it)).map(|it| it.id).collect();
    let present = guard.present(&metadata)?;
    lost.extend(metadata.iter().filter(|id| !present.contains(id)).chain(&reached.unreadable));

    let batch = guard.hashing_only();
    let mut checker = Checker::new(&batch, &lost, &request.machine);
    for NewRecord { record, .. } in records {
        match record {
            MirrorRecord::Checkpoint(mut checkpoint) => drop(checker.check(&mut checkpoint)?),
            MirrorRecord::Pack(pack)
                if lost.contains(&pack.data) || lost.contains(&pack.commits) =>
            {
                checker.losses.add(Losses::COMMITS, 0);
            }
            MirrorRecord::Transcript(piece) if piece.text.is_some_and(|id| lost.contains(&id)) => {
                checker.losses.add(Losses::CONVERSATION, 0);
            }
            _ => {}
        }
    }
    Ok(checker.losses.into())
}

/// A record of a kind that this release does not know is skipped.
fn parse(request: &ImportRequest) -> Vec<NewRecord> {
    let parse = |(key, text): (&String, &String)| {
        let version = i64::from_le_bytes(ObjectId::of(text.as_bytes()).0.as_chunks().0[0]);
        Some(NewRecord { key: key.clone(), version, record: serde_json::from_str(text).ok()? })
    };
    let mut records: Vec<NewRecord> = request.records.iter().filter_map(parse).collect();
    records.sort_by_key(|new| new.record.import_order());
    records
}

/// A pack that was pulled before is needed again if it has been swept, but not if it was purged.
fn needs_pack(
    guard: &GcGuard<'_>,
    request: &ImportRequest,
    pack: &PackRecord,
    was_pulled: bool,
) -> Result<bool> {
    let key = key_here(&request.machine, pack.git_repo);
    Ok(!was_pulled || guard.find_commits(key, [pack.first_commit.as_str()])?.is_empty())
}

fn roots(records: &[NewRecord]) -> Vec<Object> {
    let opaque = |id| Object::new(id, Role::Opaque);
    let of_record = |new: &NewRecord| match &new.record {
        MirrorRecord::Checkpoint(checkpoint) => checkpoint.snapshot().roots(),
        MirrorRecord::Pack(pack) => vec![opaque(pack.data), opaque(pack.commits)],
        MirrorRecord::Transcript(piece) => Vec::from_iter(piece.text.map(opaque)),
        _ => Vec::new(),
    };
    records.iter().flat_map(of_record).collect()
}
