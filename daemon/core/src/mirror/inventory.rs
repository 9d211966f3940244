//! Lists the records and the objects of one repo that the mirror should hold. What the repo has
//! pulled is left out: the mirror has that already.

use ckpt_api::mirror::{Hash, InventoryPart};

use super::project::describe;
use super::reach::reach;
use super::records::{MirrorRecord, PackRecord, SessionRecord, TranscriptRecord};
use crate::cancellation::Cancellation;
use crate::error::{Error, Result};
use crate::model::{ObjectId, RepoId, RepoRow, SessionRow};
use crate::store::{Filter, GcGuard, Object, PackId, Role, Store};

const RECORDS_PER_PART: usize = 200;
const IDS_PER_PART: usize = 4000;

pub enum Piece {
    Part(InventoryPart),
    /// The content of an object that records refer to, and that the store does not hold as one.
    Object(Vec<u8>),
}

/// The part of a repo's inventory that is read under a guard. Sending it may be slow.
pub struct Inventory {
    repo: RepoId,
    pieces: Vec<Piece>,
    with_secrets: bool,
    /// Some of the repo's objects are damaged, and what they refer to is not listed.
    pub is_incomplete: bool,
}

impl Inventory {
    /// None if the repo has no checkpoint of its own.
    pub fn of(
        guard: &GcGuard<'_>,
        repo: &RepoRow,
        with_secrets: bool,
        cancellation: &Cancellation,
    ) -> Result<Option<Self>> {
        // The newest checkpoint that it names is then among those that are listed.
        let mut project = describe(guard, repo)?;
        let mut checkpoints = guard.checkpoints(Filter::own(&repo.id), u32::MAX)?;
        checkpoints.retain(|record| with_secrets || !record.details.has_ignored_files);
        if checkpoints.is_empty() {
            return Ok(None);
        }
        project.checkpoints = checkpoints.len() as u64;
        let roots = checkpoints.iter().flat_map(|record| record.snapshot.roots()).collect();
        let mut all_are_stored = |ids: &[ObjectId]| Ok(ids.iter().copied().collect());
        let reached = reach(guard, roots, with_secrets, &mut all_are_stored, cancellation)?;

        let mut pieces = vec![Piece::Part(InventoryPart::Project(project.into()))];
        let checkpoints = checkpoints.into_iter();
        let mut records: Vec<MirrorRecord> =
            checkpoints.map(|it| MirrorRecord::Checkpoint(Box::new(it.into()))).collect();
        for &pack in &reached.packs {
            if let Some((record, commits)) = pack_record(guard, pack)? {
                records.push(MirrorRecord::Pack(record));
                pieces.push(Piece::Object(commits));
            }
        }
        for (checkpoint, rank, derived, note) in guard.own_notes(&repo.id)? {
            let note = serde_json::from_str(&note).ok();
            records.extend(note.map(|note| MirrorRecord::Note { checkpoint, rank, derived, note }));
        }
        pieces.extend(in_parts(&records)?);

        let is_data =
            |it: &&Object| it.is_file() || matches!(it.role, Role::Chunk | Role::GitPack(_));
        let (data, metadata): (Vec<&Object>, _) = reached.objects.iter().partition(is_data);
        let hashes = |some: &[&Object]| some.iter().map(|object| Hash(object.id.0)).collect();
        let metadata = metadata.chunks(IDS_PER_PART).map(hashes).map(InventoryPart::Metadata);
        let data = data.chunks(IDS_PER_PART).map(hashes).map(InventoryPart::Data);
        pieces.extend(metadata.chain(data).map(Piece::Part));
        let is_incomplete = !reached.unreadable.is_empty();
        Ok(Some(Self { repo: repo.id.clone(), pieces, with_secrets, is_incomplete }))
    }

    /// Sessions are read one by one as they are sent, since their transcripts can be large.
    pub fn send<E: From<Error>>(
        self,
        store: &Store,
        send: &mut dyn FnMut(Piece) -> Result<(), E>,
    ) -> Result<(), E> {
        self.pieces.into_iter().try_for_each(&mut *send)?;
        for row in store.own_sessions(&self.repo)? {
            let SessionRow { id, agent, started_at, active_at, ended_at, state, .. } = row;
            let mut records = Vec::new();
            for (seq, entry) in store.journal_rows(&self.repo, &id)? {
                let Ok(entry) = serde_json::from_str(&entry) else { continue };
                records.push(MirrorRecord::Journal { session: id.clone(), seq, entry });
            }
            let pieces = self.with_secrets.then(|| store.transcript_pieces(&self.repo, Some(&id)));
            for stored in pieces.transpose()?.unwrap_or_default() {
                let text = store.compressed_transcript_text(stored.seq)?;
                records.push(MirrorRecord::Transcript(TranscriptRecord {
                    session: id.clone(),
                    seq: stored.seq,
                    file: (&stored.piece.file).into(),
                    dir: (&stored.piece.dir).into(),
                    start: stored.piece.start,
                    length: stored.piece.length,
                    turn: stored.piece.turn,
                    text: text.as_deref().map(ObjectId::of),
                }));
                text.map(Piece::Object).into_iter().try_for_each(&mut *send)?;
            }
            let session = SessionRecord { id, agent, started_at, active_at, ended_at, state };
            records.push(MirrorRecord::Session(session.into()));
            in_parts(&records)?.into_iter().try_for_each(&mut *send)?;
        }
        Ok(())
    }
}

/// With the list of its commits.
fn pack_record(guard: &GcGuard<'_>, id: PackId) -> Result<Option<(PackRecord, Vec<u8>)>> {
    let mut commits = guard.commits_in(id)?;
    commits.sort();
    let list = commits.join("\n").into_bytes();
    Ok(guard.pack(id)?.and_then(|pack| {
        let record = PackRecord {
            seq: id.0,
            git_repo: pack.key,
            data: pack.data?,
            commits: ObjectId::of(&list),
            first_commit: commits.into_iter().next()?,
            bases: pack.bases,
        };
        Some((record, list))
    }))
}

fn in_parts(records: &[MirrorRecord]) -> Result<Vec<Piece>> {
    let with_key = |record: &MirrorRecord| {
        Ok((record.key(), serde_json::to_string(record).map_err(Error::internal)?))
    };
    let part = |some: &[MirrorRecord]| {
        Ok(Piece::Part(InventoryPart::Records(some.iter().map(with_key).collect::<Result<_>>()?)))
    };
    records.chunks(RECORDS_PER_PART).map(part).collect()
}
