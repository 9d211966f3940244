//! What has changed since a note.

use ckpt_api::{Drift, Result, ResumeReply};
use ckpt_core::model::diff::{Shown, show};
use ckpt_core::model::{NoteRow, Record};

use super::brief::brief;
use super::threads::{self, Threads};
use crate::repos::LockedRepo;

const MAX_FILES: usize = 100;
const MAX_COMMITS: usize = 10;

impl LockedRepo<'_> {
    /// The note to go on from, which is `chosen` if given. None if the repo has no notes.
    pub fn resume(
        &mut self,
        chosen: Option<NoteRow>,
        session: Option<&str>,
        max_bytes: usize,
    ) -> Result<Option<ResumeReply>> {
        self.import_notes()?;
        let notes = self.daemon.store.notes(&self.repo.id, threads::CONSIDERED)?;
        let chosen =
            chosen.as_ref().map(|current| Threads { current, later: None, others: Vec::new() });
        let Some(Threads { current, later, others }) =
            chosen.or_else(|| threads::choose(&notes, session))
        else {
            return Ok(None);
        };
        let wire = |row: &NoteRow| row.to_wire(self.repo.to_wire());
        let (stored, later, others) =
            (wire(current), later.map(wire), others.into_iter().map(wire).collect());
        let mut reply = ResumeReply {
            stored,
            later,
            drift: self.drift(&current.record)?,
            others,
            text: String::new(),
        };
        reply.text = brief(&reply, max_bytes);
        Ok(Some(reply))
    }

    fn drift(&mut self, since: &Record) -> Result<Drift> {
        let now = self.present()?;
        let edits = show(&now.edits_since(since)?, &now.capture.context);
        let head = now.capture.git_state().map(|git| git.head.clone());
        let commits = || {
            let (from, to) = (since.details.head.as_ref()?, head.as_ref()?.head.as_deref()?);
            now.capture
                .git()?
                .dirs
                .read(|git| git.commits(from.head.as_deref(), to, MAX_COMMITS))
                .ok()
        };
        let commits = commits().unwrap_or_default();
        Ok(Drift {
            commits: commits
                .iter()
                .map(|commit| format!("{:.7} {}", commit.id, commit.subject()))
                .collect(),
            git: head,
            files_changed: edits.len() as u64,
            files: edits.iter().take(MAX_FILES).map(Shown::to_wire).collect(),
            tests: now.runs()?.into_iter().next(),
            last_green: now.green()?.first().map(|record| record.to_wire(self.repo.to_wire())),
        })
    }
}
