//! What a restore is for, and the plan that follows from that.

use std::sync::Arc;

use ckpt_api::{Code, Error, Reason, RestoreRequest, Result, RevertFacts, Snag};

use super::restore_git::{self, GitPart};
use super::restore_report::in_checkpoint;
use super::{Depth, Work};
use crate::capture::{Capture, LiveTrees};
use crate::disk::Folder;
use crate::history::revert::{Step, revert};
use crate::model::{Context, Journal, NoteRow, Record, Scope};
use crate::reports::is_byproduct;
use crate::restore::ground::{Ground, Grounded};
use crate::restore::plan::{Side, Wishes, plan};

#[derive(Clone, Copy)]
pub enum Aim<'a> {
    Restore {
        scope: &'a Scope,
        request: &'a RestoreRequest,
    },
    Undo(&'a Journal),
    Revert(&'a Revert),
    /// A bisect puts the target's files in place for a while.
    Detour,
    /// It takes its detours back.
    Return(&'a Journal),
}

pub struct Revert {
    /// Newest first.
    pub steps: Vec<Step>,
    /// All but the conflicts.
    pub facts: RevertFacts,
    pub warnings: Vec<String>,
}

pub(super) struct Prepared {
    pub capture: Arc<Capture>,
    pub files: Grounded,
    pub git: GitPart,
    pub revert: Option<RevertFacts>,
}

impl Aim<'_> {
    pub(super) fn is_detour(self) -> bool {
        matches!(self, Self::Detour | Self::Return(_))
    }

    /// What to say of the checkpoint before it.
    pub(super) fn purpose(self, target: &Record) -> String {
        match self {
            Self::Restore { .. } => format!("before restoring {}", target.short_id()),
            Self::Undo(_) => "before an undo".into(),
            Self::Revert(revert) => format!("before reverting {}", revert.subject(target)),
            Self::Detour | Self::Return(_) => "before a step of a bisect".into(),
        }
    }

    /// What to say of the checkpoint after it.
    pub(super) fn outcome(self, target: &Record) -> String {
        match self {
            Self::Revert(revert) => format!("reverted {}", revert.subject(target)),
            _ => format!("restored from {}", target.short_id()),
        }
    }
}

impl Revert {
    fn subject(&self, target: &Record) -> String {
        self.facts
            .session
            .as_ref()
            .map_or(target.short_id().into(), |session| format!("session {session:.8}"))
    }
}

pub(super) fn require_no_conflict(facts: &RevertFacts) -> Result<()> {
    if facts.conflicts.is_empty() || facts.markers {
        return Ok(());
    }
    let named: Vec<String> = facts
        .conflicts
        .iter()
        .take(10)
        .map(|snag| format!("{} ({})", snag.path, snag.why))
        .collect();
    Err(Error::new(
        Code::Conflict,
        format!("nothing was changed: later edits conflict in {}", named.join(", ")),
        "Add --markers to get conflict markers, revert the later steps first, or name other paths with `-- PATH`.",
    ))
}

impl Work<'_> {
    /// The note that becomes the current one.
    pub(super) fn note_for(&self, target: &Record, aim: Aim<'_>) -> Result<Option<NoteRow>> {
        match aim {
            Aim::Restore { scope, .. } if scope.is_whole() => self.note_to_restore(target),
            Aim::Undo(Journal { note: Some(earlier), .. }) => self.daemon.store.note(earlier),
            _ => Ok(None),
        }
    }

    pub(super) fn prepare(
        &mut self,
        root: Option<&Folder>,
        target: &Record,
        aim: Aim<'_>,
        dry_run: bool,
    ) -> Result<Prepared> {
        let capture = self.refresh_from(root, Depth::Walk)?;
        let store = &self.daemon.store;
        let (trees, read) = (LiveTrees::new(store, [&capture.root]), |id| store.bytes(id));
        let now = Side { tree: capture.snapshot.tree, context: &capture.context };
        // What is in the way may be huge, and is stored only once the user has agreed.
        let batch = if dry_run { store.hashing_only() } else { store.batch() };
        let to_target = |scope: &Scope| {
            let context: Context = store.json(target.snapshot.context)?;
            plan(&trees, &read, now, Side { tree: target.snapshot.tree, context: &context }, scope)
        };
        let located = |error| in_checkpoint(error, target);
        let (mut facts, mut modes_from) = (None, target.snapshot.tree);
        let (mut wishes, git) = match aim {
            Aim::Undo(journal) => (
                Wishes::to_invert(&journal.steps),
                restore_git::for_undo(store, &capture, journal.git.as_ref())?,
            ),
            Aim::Return(journal) => (Wishes::to_invert(&journal.steps), GitPart::default()),
            Aim::Detour => (to_target(&Scope::default()).map_err(located)?, GitPart::default()),
            Aim::Restore { scope, request } => {
                let git = restore_git::for_restore(store, &capture, target, request)?;
                scope.require_in(&trees, &[target.snapshot.tree, now.tree])?;
                (to_target(scope).map_err(located)?, git)
            }
            Aim::Revert(Revert { steps, facts: given, warnings }) => {
                let mut reverted = revert(&trees, &read, now, steps).map_err(located)?;
                // The next test run writes its reports and caches again anyway.
                for (path, _) in reverted
                    .conflicts
                    .extract_if(.., |path, _| is_byproduct(&self.state.sight.policy.markers, path))
                {
                    reverted.wishes.paths.remove(&path);
                    reverted.wishes.left_alone.insert(path, Reason::Cache);
                }
                reverted.texts.into_values().try_for_each(|text| batch.put(text).map(drop))?;
                let conflicts = reverted
                    .conflicts
                    .into_iter()
                    .map(|(path, why)| Snag { path: path.to_wire(), why: why.into() });
                facts = Some(RevertFacts { conflicts: conflicts.collect(), ..given.clone() });
                modes_from = steps.last().map_or(modes_from, |step| step.before.0);
                let followed = reverted
                    .followed
                    .iter()
                    .map(|(old, new)| format!("{old} is taken to be {new} now"));
                (
                    reverted.wishes,
                    GitPart {
                        change: None,
                        warnings: warnings.iter().cloned().chain(followed).collect(),
                    },
                )
            }
        };
        let places = self.repo.note_places(self.daemon);
        if !matches!(aim, Aim::Return(_)) {
            wishes.spare(Reason::NoteFile, |path| places.holds(&path.on_disk(&self.root)));
        }
        let files = Ground::new(&trees, &batch, root, now.tree, &capture.context.omitted)
            .resolve(wishes, modes_from)?;
        batch.flush()?;
        Ok(Prepared { capture, files, git, revert: facts })
    }
}
