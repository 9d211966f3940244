//! Runs a restore, a revert or an undo: safety checkpoint, journal, apply, verify.

use std::collections::BTreeSet;

use ckpt_api::{Code, Consent, Kind, RestoreReply, StreamEvent};
use ckpt_core::fs::Folder;
use ckpt_core::history::Label;
use ckpt_core::model::diff::Change;
use ckpt_core::model::edit::overlay;
use ckpt_core::model::{GitState, Journal, Origin, Record, RelPath, Snapshot, Trees, same_on_disk};
use ckpt_core::restore::apply::Applier;
use ckpt_core::store::GcGuard;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::LiveTrees;
use ckpt_core::{git, test_hooks};

use super::aim::{Aim, Prepared};
use super::into::create_root;
use super::report::{describe, edited_since, in_checkpoint, plan_id, verify};
use crate::error::{Error, Result};
use crate::notes;
use crate::repos::reservations::work_tree_holder;
use crate::repos::{LockedRepo, identity};
use crate::wire::ToWire;

/// How many files may turn out to be changing, one attempt after another, before a restore gives up.
const MAX_RETRIES: usize = 8;

const STILL_INTERRUPTED: &str = "an earlier restore is still unfinished: run it again, or `ckptctl undo` to go back to before it";

struct Failed {
    error: Error,
    git_is_back: ckpt_core::Result<()>,
}

/// What earlier attempts at a restore have found out.
#[derive(Default)]
struct Attempts {
    /// Each of these changed between a plan and its write, and that attempt was rolled back.
    changing: BTreeSet<RelPath>,
    /// The steps of the plan that the user agreed to.
    agreed: Option<Vec<Change>>,
}

impl LockedRepo<'_> {
    /// For an undo, `target` is the safety checkpoint that it returns to.
    pub fn restore(
        &mut self,
        target: &Record,
        aim: Aim<'_>,
        consent: &Consent,
    ) -> Result<RestoreReply> {
        let guard = self.daemon.store.gc_guard();
        if work_tree_holder(self.repo).is_some() && !aim.is_detour() {
            let message = "a bisect is using this work tree; nothing was changed";
            return Err(Error::new(Code::Bisect, message, "Wait for it, or stop it with Ctrl-C."));
        }
        let target = self.daemon.store.reload(target)?;
        let mut attempts = Attempts::default();
        loop {
            let known = attempts.changing.len();
            let outcome = self.attempt_restore(&guard, &target, aim, consent, &mut attempts);
            if outcome.is_ok() || attempts.changing.len() == known || known == MAX_RETRIES {
                return outcome;
            }
        }
    }

    fn attempt_restore(
        &mut self,
        guard: &GcGuard<'_>,
        target: &Record,
        aim: Aim<'_>,
        consent: &Consent,
        attempts: &mut Attempts,
    ) -> Result<RestoreReply> {
        let root = self.open_root()?;
        if root.is_some() && self.repo.is_watched() {
            notes::import(self)?;
        }
        let mut prepared =
            self.prepare(root.as_ref(), target, aim, &attempts.changing, consent.dry_run)?;
        if !consent.dry_run
            && verify(guard, &self.repo.progress, &prepared.files.steps, Change::file_before)
                .is_err()
        {
            // The safety checkpoint would rest on a damaged copy. Reading the file again heals it.
            prepared =
                self.prepare(root.as_ref(), target, aim, &attempts.changing, consent.dry_run)?;
            verify(guard, &self.repo.progress, &prepared.files.steps, Change::file_before)?;
        }
        let mut plan = describe(
            self.repo,
            target,
            &self.root,
            &prepared.files.steps,
            &prepared.files.left_alone,
            &prepared.git,
        );
        plan.id = plan_id(target, &prepared.files.steps, &prepared.forced, &prepared.git);
        if let Some(change) = prepared.git.change.as_ref().filter(|change| change.merge) {
            let resumed = guard.json::<GitState>(change.after)?.operation();
            let set_aside = prepared.capture.git_state().and_then(GitState::operation);
            plan.merging = Some(resumed.is_some());
            plan.operation = resumed.or(set_aside).map(|operation| operation.to_string());
        }
        plan.revert = prepared.revert.take();
        if let Aim::Undo(journal) = aim {
            plan.edited_since = edited_since(journal, &prepared.files.steps);
        }
        let (note, current_note) = (self.note_for(target, aim)?, notes::current_note(self)?);
        let note = note.filter(|row| Some(&row.record.id) != current_note.as_ref());
        plan.note = note.as_ref().map(|row| row.note.title().into());
        // A retry does the part of the agreed plan that is still possible.
        let is_agreed = attempts.agreed.as_ref().is_some_and(|agreed| {
            let find = |step: &Change| agreed.binary_search_by(|own| own.path.cmp(&step.path));
            prepared.files.steps.iter().all(|step| find(step).is_ok())
        });
        if !is_agreed && !consent.allows(&plan.id)? {
            return Ok(RestoreReply { applied: false, plan, safety: None });
        }

        plan.revert.as_ref().map_or(Ok(()), super::aim::require_no_conflict)?;
        let interrupted = match guard.unfinished_restore(&self.repo.id) {
            // Its safety checkpoint is still there, and a whole restore is the way out.
            Err(error) if error.is_damaged() && aim.is_whole_restore() => {
                self.forget_unreadable_restore()?;
                None
            }
            journal => journal?,
        };
        // A detour stays unfinished, so that after a crash `undo` returns to where it began.
        let finishes =
            !aim.is_detour() && interrupted.as_ref().is_none_or(|earlier| aim.finishes(earlier));
        if interrupted.is_some() && !finishes && !aim.is_detour() {
            plan.warnings.push(STILL_INTERRUPTED.into());
        }
        if plan.is_empty() {
            if let Some(journal) = interrupted.filter(|_| finishes) {
                self.finish(&journal)?;
            }
            note.map_or(Ok(()), |row| guard.put_note(&row, None))?;
            return Ok(RestoreReply { applied: false, plan, safety: None });
        }
        verify(guard, &self.repo.progress, &prepared.files.steps, Change::file_after)
            .map_err(|error| in_checkpoint(error, target))?;
        let safety = self.save_safety(&prepared, target, aim)?;

        let own = Journal {
            target: target.id.clone(),
            safety: vec![safety.id.clone()],
            steps: prepared.files.steps,
            nonce: fastrand::u32(..),
            git: prepared.git.change,
            note: current_note.filter(|_| note.is_some()),
            is_detour: aim.is_detour(),
        };
        let whole = interrupted
            .clone()
            .map_or_else(|| own.clone(), |earlier| own.clone().after_interrupted(earlier));
        guard.begin_restore(&self.repo.id, &whole)?;

        let root = self
            .claim_root(guard, root, target)
            .inspect_err(|_| drop(self.forget_attempt(interrupted.as_ref())))?;
        let mut applier = Applier::new(guard, &root, &self.repo.progress, own.nonce);
        applier.forced = prepared.forced;
        let earlier = std::mem::take(self.state::<ckpt_core::restore::apply::Originals>());
        if matches!(aim, Aim::Undo(_)) || (aim.is_detour() && interrupted.is_some()) {
            applier.take_back(earlier);
        }
        if let Err(error) = self.carry_out(guard, &mut applier, &own) {
            let changed = applier.changed.take();
            self.roll_back(&mut applier, &error, interrupted.as_ref())?;
            attempts.changing.extend(changed);
            attempts.agreed.get_or_insert(own.steps);
            let error = error.error;
            let notes: String = applier.warnings.iter().map(|note| format!("; {note}")).collect();
            return Err(Error {
                message: format!("{error}; the restore was rolled back{notes}"),
                ..error
            });
        }
        plan.warnings.append(&mut applier.warnings);
        *self.state() = applier.into_originals();
        test_hooks::point("restore-applied");
        if finishes {
            self.finish(if matches!(aim, Aim::Undo(_)) { &own } else { &whole })?;
        }

        note.map_or(Ok(()), |row| guard.put_note(&row, None))?;
        tracing::info!("restored {} in {}", target.short_id(), self.root.display());
        self.daemon.publish(|| StreamEvent::Restored {
            repo: self.repo.to_wire(),
            checkpoint: target.id.0.clone(),
        });
        plan.warnings.extend(
            self.record_outcome(guard, aim.outcome(target), &own.steps)
                .unwrap_or_else(|error| Some(error.message)),
        );
        Ok(RestoreReply { applied: true, plan, safety: Some(safety.to_wire(self.repo.to_wire())) })
    }

    fn save_safety(
        &mut self,
        prepared: &Prepared,
        target: &Record,
        aim: Aim<'_>,
    ) -> Result<Record> {
        let (capture, batch) = (&prepared.capture, self.daemon.store.batch());
        let trees = LiveTrees::new(&batch.guard, [&capture.root]);
        let (tree, files) =
            overlay(&trees, capture.snapshot.tree, &prepared.files.extras, &mut |bytes| {
                batch.put(bytes)
            })?;
        batch.flush()?;
        let description = aim.purpose(target);
        let label = Label::new(Kind::PreRestoreSafety, Origin::Restore).described(description);
        Ok(self
            .commit(
                &batch,
                ckpt_core::history::NewCommit {
                    capture,
                    snapshot: Snapshot { tree, ..capture.snapshot },
                    files,
                },
                label,
            )?
            .record)
    }

    /// Writes the files and then git's state. If git's part fails, it is taken back at once.
    fn carry_out(
        &self,
        guard: &GcGuard<'_>,
        applier: &mut Applier<'_>,
        journal: &Journal,
    ) -> Result<(), Failed> {
        applier
            .apply(&journal.steps)
            .map_err(|error| Failed { error: error.into(), git_is_back: Ok(()) })?;
        let Some(change) = &journal.git else { return Ok(()) };
        git::apply(guard, &self.root, change).map_err(|error| Failed {
            error: error.into(),
            git_is_back: git::apply(guard, &self.root, &change.inverted()),
        })
    }

    fn roll_back(
        &self,
        applier: &mut Applier<'_>,
        failed: &Failed,
        interrupted: Option<&Journal>,
    ) -> Result<()> {
        let rolled_back = applier.roll_back().and(failed.git_is_back.clone()).map_err(Error::from);
        let Err(second) = rolled_back.and_then(|()| self.forget_attempt(interrupted)) else {
            return Ok(());
        };
        self.repo.health.lock().restore_interrupted = true;
        let error = &failed.error;
        Err(Error::new(
            error.code,
            format!("{error}; rolling back failed too: {second}"),
            format!(
                "{} Nothing is lost: `ckptctl undo` returns to the state before the restore.",
                error.hint
            ),
        ))
    }

    /// Puts the journal back as it was before an attempt that has changed nothing.
    fn forget_attempt(&self, interrupted: Option<&Journal>) -> Result<()> {
        match interrupted {
            Some(earlier) => Ok(self.daemon.store.begin_restore(&self.repo.id, earlier)?),
            None => Ok(self.daemon.store.abandon_restore(&self.repo.id)?),
        }
    }

    fn forget_unreadable_restore(&self) -> Result<()> {
        self.daemon.store.abandon_restore(&self.repo.id)?;
        let mut health = self.repo.health.lock();
        health.resume = None;
        health.restore_interrupted = false;
        Ok(())
    }

    /// The directory that a repo is restored into is that repo from then on, whoever made it.
    fn claim_root(
        &self,
        guard: &GcGuard<'_>,
        root: Option<Folder>,
        target: &Record,
    ) -> Result<Folder> {
        let root = root.map_or_else(|| create_root(guard, &self.root, target), Ok)?;
        let stamp = identity::stamp(&self.root);
        self.repo.update(&self.daemon.store, |row| {
            (row.identity.root, row.missing_since) = (stamp, None)
        })?;
        Ok(root)
    }

    fn finish(&self, journal: &Journal) -> Result<()> {
        self.daemon.store.finish_restore(&self.repo.id, journal)?;
        self.repo.health.lock().restore_interrupted = false;
        Ok(())
    }

    /// Checkpoints the result, and warns if it is not what was written.
    fn record_outcome(
        &mut self,
        guard: &GcGuard<'_>,
        description: String,
        steps: &[Change],
    ) -> Result<Option<String>> {
        let label = Label::new(Kind::Auto, Origin::Restore).described(description);
        let after = self.checkpoint(label, Depth::Changes)?.record;
        // A report that was restored does not show a test run.
        self.working_copy_mut().mark_observed_seen();
        let trees = LiveTrees::new(guard, self.live().map(|live| &live.root));
        for step in steps {
            let found = trees.entry_at(after.snapshot.tree, &step.path)?;
            // What is ignored now is not in the new tree, so only what is there can be compared.
            if found.is_some() && !same_on_disk(found.as_ref(), step.after.as_ref()) {
                return Ok(Some(format!("{} changed again as soon as it was restored", step.path)));
            }
        }
        Ok(None)
    }
}
