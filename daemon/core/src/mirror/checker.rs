//! Decides whether a pulled record is complete and valid, and notes what it lacks.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use ckpt_api::Reason;
use ckpt_api::mirror::Affected;

use super::import::RelocateTranscript;
use super::records::{CheckpointRecord, PackRecord, TranscriptRecord};
use super::sanitize::{Sanitizer, is_valid_head};
use super::without_absent::TreeFilter;
use crate::error::Result;
use crate::model::{ObjectId, is_git_id, skipped_to_wire};
use crate::store::{Batch, PulledRow, TranscriptPiece};

const MAX_TRANSCRIPT_PIECE: u64 = 256 << 20;
const MAX_LISTED_PATHS: usize = 100;

pub(super) struct Checker<'a> {
    trees: TreeFilter<'a>,
    sanitizer: Sanitizer<'a>,
    pub losses: Losses,
}

/// How many checkpoints each loss affects.
#[derive(Default)]
pub(super) struct Losses(BTreeMap<String, u64>);

impl Losses {
    pub const COMMITS: &str = "(saved commits)";
    pub const CONVERSATION: &str = "(a conversation)";
    const EVERYTHING: &str = "(the whole checkpoint)";
    const GIT_STATE: &str = "(git's branches or staging area)";

    pub fn add(&mut self, what: impl ToString, checkpoints: u64) {
        *self.0.entry(what.to_string()).or_default() += checkpoints;
    }
}

impl From<Losses> for Vec<Affected> {
    fn from(losses: Losses) -> Self {
        losses.0.into_iter().map(|(what, checkpoints)| Affected { what, checkpoints }).collect()
    }
}

impl<'a> Checker<'a> {
    pub fn new(batch: &'a Batch<'a>, absent: &'a HashSet<ObjectId>, machine: &'a str) -> Self {
        let sanitizer = Sanitizer::new(batch, absent, machine);
        Self { trees: TreeFilter::new(batch, absent), sanitizer, losses: Losses::default() }
    }

    /// Makes a checkpoint refer only to what is there and valid. Returns whether that is all of it,
    /// or None if nothing of it can be used.
    pub fn check(&mut self, checkpoint: &mut CheckpointRecord) -> Result<Option<bool>> {
        let id = &checkpoint.id.0;
        let is_valid = id.len() == 12
            && id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
            && checkpoint.details.head.as_ref().is_none_or(is_valid_head);
        let tree = self.trees.filter(checkpoint.tree)?.filter(|_| is_valid);
        let context =
            tree.as_ref().map(|tree| self.sanitizer.context(checkpoint.context, &tree.lost));
        let Some((tree, context)) = tree.zip(context.transpose()?.flatten()) else {
            self.losses.add(Losses::EVERYTHING, 1);
            return Ok(None);
        };

        let mut lost = tree.lost.clone();
        let git = checkpoint.git.map(|id| self.sanitizer.git_state(id, &mut lost)).transpose()?;
        let refs = checkpoint.refs.map(|id| self.sanitizer.refs(id)).transpose()?;
        let has_lost_git = git == Some(None) || refs == Some(None);
        if has_lost_git {
            self.losses.add(Losses::GIT_STATE, 1);
        }
        lost.sort();
        lost.dedup();
        lost.iter().for_each(|path| self.losses.add(path, 1));

        (checkpoint.tree, checkpoint.context) = (tree.tree, context);
        (checkpoint.git, checkpoint.refs) = (git.flatten(), refs.flatten());
        let details = &mut checkpoint.details;
        details.files = tree.files;
        details.step.paths.take_if(|_| !lost.is_empty());
        let skipped = tree.lost.iter().take(MAX_LISTED_PATHS);
        details
            .skipped
            .extend(skipped.map(|path| skipped_to_wire(&(path.clone(), Reason::Damaged))));
        Ok(Some(lost.is_empty() && !has_lost_git))
    }

    /// The ids of a pack's commits, one on each line. None if the pack cannot be used.
    pub fn commits_of(&mut self, pack: &PackRecord) -> Result<Option<String>> {
        let has_valid_bases = pack.bases.iter().all(|it| is_git_id(&it.id) && is_git_id(&it.child));
        let list = self.bytes(pack.commits)?.and_then(|bytes| String::from_utf8(bytes).ok());
        let list = list.filter(|list| {
            has_valid_bases
                && list.lines().all(is_git_id)
                && !self.sanitizer.absent.contains(&pack.data)
        });
        if list.is_none() {
            self.losses.add(Losses::COMMITS, 0);
        }
        Ok(list)
    }

    /// A piece whose text is lost is kept without it, so that no fork has a gap.
    pub fn transcript(
        &mut self,
        record: TranscriptRecord,
        relocate: &RelocateTranscript<'_>,
    ) -> Result<Option<PulledRow>> {
        let compressed = record.text.map(|id| self.bytes(id)).transpose()?.flatten();
        let mut text = compressed.and_then(|compressed| {
            let mut text = Vec::new();
            let decoder = zstd::Decoder::new(compressed.as_slice()).ok()?;
            decoder.take(MAX_TRANSCRIPT_PIECE).read_to_end(&mut text).ok().and(Some(text))
        });
        if record.text.is_some() && text.is_none() {
            self.losses.add(Losses::CONVERSATION, 0);
        }
        let TranscriptRecord { session, file, dir, start, length, turn, .. } = record;
        let (Ok(file), Ok(dir)) = (file.to_path(), dir.to_path()) else { return Ok(None) };
        let hash = ObjectId::of(text.as_deref().unwrap_or_default());
        let mut piece = TranscriptPiece { session, file, dir, start, length, hash, turn };
        let is_relocated = relocate(&mut piece, text.as_mut().unwrap_or(&mut Vec::new()));
        Ok(is_relocated.then_some(PulledRow::Transcript { piece, text }))
    }

    fn bytes(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        let Sanitizer { batch, absent, .. } = &self.sanitizer;
        (!absent.contains(&id)).then(|| batch.guard.bytes(id)).transpose()
    }
}
