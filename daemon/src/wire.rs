//! Turns core's values into the parts of replies.

use ckpt_api::{Checkpoint, Kind, Problem, ProgressReply, RepoRef, Salvaged, Session, StoredNote};
use ckpt_core::model::{NoteRow, Record, SessionRow};
use ckpt_core::progress::Progress;
use ckpt_core::store::Salvage;
use ckpt_core::working_copy::watch::PollReason;

/// Sends one piece of a streamed reply.
pub type Sink<'a> = dyn FnMut(Vec<u8>) -> crate::error::Result<()> + 'a;

/// A stored row, whose reply also names its repo.
pub trait ToWire {
    type Wire;

    fn to_wire(&self, repo: RepoRef) -> Self::Wire;
}

impl ToWire for Record {
    type Wire = Checkpoint;

    fn to_wire(&self, repo: RepoRef) -> Checkpoint {
        let details = self.details.clone();
        let git_action = details.git_action.clone().filter(|_| self.kind == Kind::Auto);
        Checkpoint {
            id: self.id.0.clone(),
            name: self.name.clone(),
            kind: self.kind,
            created_at: self.created_at,
            description: details.description.or(git_action),
            tags: details.tags,
            created_by: details.origin.to_string(),
            session: self.session.clone(),
            turn: details.turn,
            prompt: details.prompt,
            command: details.command,
            parent: self.parent.clone().map(|parent| parent.0),
            pinned: self.pinned,
            repo,
            machine: self.machine.clone(),
            tree: self.snapshot.tree.to_string(),
            git: details.head,
            git_action: details.git_action,
            git_operation: details.operation.map(|operation| operation.to_string()),
            test: details.test,
            files: details.files,
            files_changed: details.step.files_changed,
            merged_steps: details.step.merged,
            continues_step: details.step.continues,
            changes: details.step.preview,
            unstable: details.unstable,
            skipped: details.skipped,
            env: details.env,
        }
    }
}

impl ToWire for NoteRow {
    type Wire = StoredNote;

    fn to_wire(&self, repo: RepoRef) -> StoredNote {
        StoredNote {
            note: self.note.clone(),
            checkpoint: self.record.to_wire(repo),
            derived: self.derived,
            file: self.file.as_ref().map(Into::into),
        }
    }
}

impl ToWire for SessionRow {
    type Wire = Session;

    fn to_wire(&self, repo: RepoRef) -> Session {
        let Self { id, agent, started_at, active_at, ended_at, state, .. } = self.clone();
        Session { id, agent, repo, started_at, last_active_at: active_at, ended_at, state }
    }
}

pub fn progress(progress: &Progress) -> ProgressReply {
    let Some(job) = progress.current() else { return ProgressReply::default() };
    ProgressReply { activity: Some(job.activity.into()), done: job.done, total: job.total }
}

pub fn salvaged(Salvage { kept, checkpoints, incomplete, .. }: Salvage) -> Salvaged {
    Salvaged { kept: kept.display().to_string(), checkpoints, incomplete }
}

pub fn polling_problem(reason: PollReason) -> Problem {
    let (cause, hint) = match reason {
        PollReason::RemoteFileSystem => {
            ("its file system does not report every change".into(), "Saves stay exact.")
        }
        PollReason::TooManyDirectories => (
            "it has more directories than `capture.max_watches`".into(),
            "Raise that, or ignore some.",
        ),
        PollReason::CannotWatch(cause) if cfg!(target_os = "macos") => (
            format!("it cannot be watched: {cause}"),
            "Check that ckptd may read it, then run `ckptctl daemon restart`.",
        ),
        PollReason::CannotWatch(cause) => (
            format!("it cannot be watched: {cause}"),
            "Raise fs.inotify.max_user_watches and max_user_instances with sysctl, then run `ckptctl daemon restart`.",
        ),
    };
    Problem::new(format!("this repo is polled, which is slower, because {cause}"), hint)
}
