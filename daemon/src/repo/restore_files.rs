//! Runs a restore or an undo: plan, safety checkpoint, journal, apply, verify.

use std::collections::{BTreeMap, HashMap};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use ckpt_api::{
    Code, Consent, Error, HeadMove, IoContext, Kind, Reason, RestorePlan, RestoreReply,
    RestoreRequest, Result, StreamEvent,
};

use super::restore_git::{self, GitPart};
use super::{Depth, Label, Repo, Work, identify};
use crate::capture::{Capture, LiveTrees};
use crate::daemon::Daemon;
use crate::disk::Folder;
use crate::git;
use crate::model::diff::{Change, diff, worth_showing};
use crate::model::edit::overlay;
use crate::model::{
    Context, Entry, GitState, Journal, NoteRow, ObjectId, Record, RelPath, Scope, Snapshot, Trees,
    is_git_name, same_on_disk, skipped_to_wire,
};
use crate::progress::Progress;
use crate::restore::apply::Applier;
use crate::restore::ground::{Ground, Grounded};
use crate::restore::plan::{Side, Wishes, plan};
use crate::store::Store;

#[derive(Clone, Copy)]
pub enum Aim<'a> {
    Restore { scope: &'a Scope, request: &'a RestoreRequest },
    Undo(&'a Journal),
}

struct Prepared {
    capture: Arc<Capture>,
    files: Grounded,
    git: GitPart,
}

impl Work<'_> {
    /// For an undo, `target` is the safety checkpoint that it returns to.
    pub fn restore(
        &mut self,
        target: &Record,
        aim: Aim<'_>,
        consent: &Consent,
    ) -> Result<RestoreReply> {
        let store = &self.daemon.store;
        let _hold = store.hold();
        let root = self.open_root()?;
        if root.is_some() && self.repo.is_watched() {
            self.import_notes()?;
        }
        let mut prepared = self.prepare(root.as_ref(), target, aim, consent.dry_run)?;
        if !consent.dry_run
            && verify(store, &self.repo.progress, &prepared.files.steps, Change::file_before)
                .is_err()
        {
            // The safety checkpoint would rest on a damaged copy. Reading the file again heals it.
            prepared = self.prepare(root.as_ref(), target, aim, consent.dry_run)?;
            verify(store, &self.repo.progress, &prepared.files.steps, Change::file_before)?;
        }
        let mut plan = describe(
            self.repo,
            target,
            &self.root,
            &prepared.files.steps,
            &prepared.files.left_alone,
            &prepared.git,
        );
        if let Some(change) = prepared.git.change.as_ref().filter(|change| change.merge) {
            plan.merging = Some(store.json::<GitState>(change.after)?.is_merging());
        }
        if let Aim::Undo(journal) = aim {
            plan.edited_since = edited_since(journal, &prepared.files.steps);
        }
        let (note, current_note) = (self.note_for(target, aim)?, self.current_note()?);
        let note = note.filter(|row| Some(&row.record.id) != current_note.as_ref());
        plan.note = note.as_ref().map(|row| row.note.title().into());
        if !consent.allows(&plan.id)? {
            return Ok(RestoreReply { applied: false, plan, safety: None });
        }

        let interrupted = store.unfinished_restore(&self.repo.id)?;
        if plan.is_empty() {
            interrupted.map_or(Ok(()), |journal| self.finish(&journal))?;
            note.map_or(Ok(()), |row| store.put_note(&row, None))?;
            return Ok(RestoreReply { applied: false, plan, safety: None });
        }
        verify(store, &self.repo.progress, &prepared.files.steps, Change::file_after)
            .map_err(|error| in_checkpoint(error, target))?;
        let safety = self.save_safety(&prepared, target, aim)?;
        let own = Journal {
            target: target.id.clone(),
            safety: vec![safety.id.clone()],
            steps: prepared.files.steps,
            nonce: fastrand::u32(..),
            git: prepared.git.change,
            note: current_note.filter(|_| note.is_some()),
        };
        let whole = interrupted
            .clone()
            .map_or_else(|| own.clone(), |earlier| own.clone().after_interrupted(earlier));
        store.begin_restore(&self.repo.id, &whole)?;
        self.carry_out(root, target, &prepared.capture, &own, interrupted.as_ref())?;
        self.finish(if matches!(aim, Aim::Undo(_)) { &own } else { &whole })?;

        note.map_or(Ok(()), |row| store.put_note(&row, None))?;
        tracing::info!("restored {} in {}", target.short_id(), self.root.display());
        self.daemon.publish(|| StreamEvent::Restored {
            repo: self.repo.to_wire(),
            checkpoint: target.id.0.clone(),
        });
        plan.warnings.extend(
            self.record_outcome(target, &own.steps).unwrap_or_else(|error| Some(error.message)),
        );
        Ok(RestoreReply { applied: true, plan, safety: Some(safety.to_wire(self.repo.to_wire())) })
    }

    /// The note that becomes the current one.
    fn note_for(&self, target: &Record, aim: Aim<'_>) -> Result<Option<NoteRow>> {
        match aim {
            Aim::Restore { scope, .. } if scope.is_whole() => self.note_to_restore(target),
            Aim::Undo(Journal { note: Some(earlier), .. }) => self.daemon.store.note(earlier),
            _ => Ok(None),
        }
    }

    fn prepare(
        &mut self,
        root: Option<&Folder>,
        target: &Record,
        aim: Aim<'_>,
        dry_run: bool,
    ) -> Result<Prepared> {
        let capture = self.refresh_from(root, Depth::Walk)?;
        let store = &self.daemon.store;
        let trees = LiveTrees::new(store, [&capture.root]);
        let (mut wishes, git) = match aim {
            Aim::Undo(journal) => (
                Wishes::to_invert(&journal.steps),
                restore_git::for_undo(store, &capture, journal.git.as_ref())?,
            ),
            Aim::Restore { scope, request } => {
                let git = restore_git::for_restore(store, &capture, target, request)?;
                scope.require_in(&trees, &[target.snapshot.tree, capture.snapshot.tree])?;
                let context: Context = store
                    .json(target.snapshot.context)
                    .map_err(|error| in_checkpoint(error, target))?;
                let now = Side { tree: capture.snapshot.tree, context: &capture.context };
                let then = Side { tree: target.snapshot.tree, context: &context };
                (
                    plan(&trees, &|id| store.bytes(id), now, then, scope)
                        .map_err(|error| in_checkpoint(error, target))?,
                    git,
                )
            }
        };
        let places = self.repo.note_places(self.daemon);
        wishes.spare(Reason::NoteFile, |path| places.holds(&path.on_disk(&self.root)));
        // What is in the way may be huge, and is stored only once the user has agreed.
        let batch = if dry_run { store.hashing_only() } else { store.batch() };
        let files =
            Ground::new(&trees, &batch, root, capture.snapshot.tree, &capture.context.omitted)
                .resolve(wishes, target.snapshot.tree)?;
        batch.flush()?;
        Ok(Prepared { capture, files, git })
    }

    fn save_safety(
        &mut self,
        prepared: &Prepared,
        target: &Record,
        aim: Aim<'_>,
    ) -> Result<Record> {
        let (capture, batch) = (&prepared.capture, self.daemon.store.batch());
        let trees = LiveTrees::new(&self.daemon.store, [&capture.root]);
        let (tree, files) =
            overlay(&trees, capture.snapshot.tree, &prepared.files.extras, &mut |bytes| {
                batch.put(bytes)
            })?;
        batch.flush()?;
        let description = match aim {
            Aim::Restore { .. } => format!("before restoring {}", target.short_id()),
            Aim::Undo(_) => "before an undo".into(),
        };
        let label = Label::new(Kind::PreRestoreSafety, "restore").described(description);
        Ok(self
            .commit(&batch, capture, Snapshot { tree, ..capture.snapshot }, files, label)?
            .record)
    }

    /// Applies a journal, and rolls back if any of it fails.
    fn carry_out(
        &self,
        root: Option<Folder>,
        target: &Record,
        capture: &Capture,
        journal: &Journal,
        interrupted: Option<&Journal>,
    ) -> Result<()> {
        let (store, id) = (&self.daemon.store, &self.repo.id);
        let forget = || {
            interrupted.map_or_else(
                || store.abandon_restore(id),
                |earlier| store.begin_restore(id, earlier),
            )
        };
        let root = self.claim_root(root, target).inspect_err(|_| drop(forget()))?;
        let git = journal.git.as_ref().zip(capture.git());
        let mut applier = Applier::new(store, &root, &self.repo.progress, journal.nonce);
        let mut git_is_back = Ok(());
        let Err(error) = applier.apply(&journal.steps).and_then(|()| {
            let Some((change, git)) = git else { return Ok(()) };
            git::apply(store, &git.dirs, change)
                .inspect_err(|_| git_is_back = git::apply(store, &git.dirs, &change.inverted()))
        }) else {
            return Ok(());
        };
        match applier.roll_back().and(git_is_back).and_then(|()| forget()) {
            Ok(()) => {
                Err(Error { message: format!("{error}; the restore was rolled back"), ..error })
            }
            Err(second) => {
                self.repo.health.lock().restore_interrupted = true;
                Err(Error {
                    message: format!("{error}; rolling back failed too: {second}"),
                    hint: format!(
                        "{} Nothing is lost: `ckptctl undo` returns to the state before the restore.",
                        error.hint
                    ),
                    ..error
                })
            }
        }
    }

    /// The directory that a repo is restored into is that repo from then on, whoever made it.
    fn claim_root(&self, root: Option<Folder>, target: &Record) -> Result<Folder> {
        let root = root.map_or_else(|| create_root(&self.daemon.store, &self.root, target), Ok)?;
        let stamp = identify::stamp(&self.root);
        self.repo
            .update(self.daemon, |row| (row.identity.root, row.missing_since) = (stamp, None))?;
        Ok(root)
    }

    fn finish(&self, journal: &Journal) -> Result<()> {
        self.daemon.store.finish_restore(&self.repo.id, journal)?;
        self.repo.health.lock().restore_interrupted = false;
        Ok(())
    }

    /// Checkpoints the result, and warns if it is not what was written.
    fn record_outcome(&mut self, target: &Record, steps: &[Change]) -> Result<Option<String>> {
        let label = Label::new(Kind::Auto, "restore")
            .described(format!("restored from {}", target.short_id()));
        let after = self.checkpoint(label, Depth::Changes)?.record;
        if let Some(live) = self.state.sight.live.clone() {
            // A report that was restored tells of no run.
            self.state.desk.overlook(&live);
        }
        let trees =
            LiveTrees::new(&self.daemon.store, self.state.sight.live.iter().map(|live| &live.root));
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

/// Fills a new or empty directory, which needs no safety checkpoint.
pub fn restore_into(
    daemon: &Daemon,
    repo: &Repo,
    target: &Record,
    scope: &Scope,
    into: &Path,
    consent: &Consent,
) -> Result<RestoreReply> {
    let store = &daemon.store;
    let _hold = store.hold();
    let is_empty = into.symlink_metadata().is_err()
        || into.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    if !is_empty || into.iter().any(|name| is_git_name(name.as_encoded_bytes())) {
        let message = format!("{} is not a new or empty directory outside .git", into.display());
        return Err(Error::new(
            Code::InTheWay,
            message,
            "Give --to a directory that does not exist yet.",
        ));
    }
    scope.require_in(store, &[target.snapshot.tree])?;
    let steps = diff(store, None, Some(target.snapshot.tree), scope)
        .map_err(|error| in_checkpoint(error, target))?;
    let plan = describe(repo, target, into, &steps, &BTreeMap::new(), &GitPart::default());
    let applied = consent.allows(&plan.id)?;
    if applied {
        verify(store, &repo.progress, &steps, Change::file_after)
            .map_err(|error| in_checkpoint(error, target))?;
        let root = create_root(store, into, target)?;
        let mut applier = Applier::new(store, &root, &repo.progress, fastrand::u32(..));
        applier.apply(&steps).inspect_err(|_| drop(applier.roll_back()))?;
    }
    Ok(RestoreReply { applied, plan, safety: None })
}

/// Opens a directory. If it has to be made, it is as private as the checkpoint's was.
fn create_root(store: &Store, path: &Path, target: &Record) -> Result<Folder> {
    let mode = store.json::<Context>(target.snapshot.context)?.root_mode.filter(|_| !path.exists());
    std::fs::create_dir_all(path).cannot("create", path)?;
    if let Some(mode) = mode {
        std::fs::set_permissions(path, Permissions::from_mode(u32::from(mode) | 0o700))
            .cannot("set the mode of", path)?;
    }
    Folder::open_root(path)
        .and_then(|root| root.ok_or(std::io::ErrorKind::NotFound.into()))
        .cannot("open", path)
}

fn verify(
    store: &Store,
    progress: &Progress,
    steps: &[Change],
    side: fn(&Change) -> Option<&Entry>,
) -> Result<()> {
    let _job = progress.start("checking", Some(steps.len() as u64));
    // All are read, so that one pass finds all the damage.
    let outcomes = steps.iter().map(|step| {
        progress.advance(1);
        side(step)
            .map_or(Ok(()), |entry| store.verify(entry.id))
            .map_err(|error| error.within(&step.path))
    });
    outcomes.collect::<Vec<_>>().into_iter().collect()
}

fn in_checkpoint(error: Error, target: &Record) -> Error {
    error.within(format_args!("nothing was changed: checkpoint {}", target.short_id()))
}

fn describe(
    repo: &Repo,
    target: &Record,
    into: &Path,
    steps: &[Change],
    left_alone: &BTreeMap<RelPath, Reason>,
    git: &GitPart,
) -> RestorePlan {
    // A directory's entry also changes with files in it that the plan does not touch.
    let effect = |entry: Option<Entry>| {
        entry.map(|entry| (entry.mode, (!entry.is_dir()).then_some(entry.id)))
    };
    let effects: Vec<_> =
        steps.iter().map(|step| (&step.path, effect(step.before), effect(step.after))).collect();
    let git_effects = git
        .change
        .as_ref()
        .map(|change| (&change.index, change.merge, &change.from, &change.to, &change.branches));
    let identity = serde_json::to_vec(&(&target.id, effects, git_effects)).unwrap_or_default();
    let change = git.change.as_ref();
    RestorePlan {
        id: format!("{:.16}", ObjectId::of(&identity)),
        target: target.to_wire(repo.to_wire()),
        into: into.into(),
        changes: worth_showing(steps).map(Change::to_wire).collect(),
        left_alone: left_alone
            .iter()
            .map(|(path, reason)| skipped_to_wire(&(path.clone(), *reason)))
            .collect(),
        edited_since: Vec::new(),
        index: change.iter().flat_map(|change| &change.index).map(RelPath::to_wire).collect(),
        merging: None,
        note: None,
        head: change.filter(|change| change.from != change.to).map(|change| HeadMove {
            from: change.from.clone(),
            to: change.to.clone(),
            branches: change.branches.clone(),
        }),
        warnings: git.warnings.clone(),
    }
}

fn edited_since(journal: &Journal, steps: &[Change]) -> Vec<ckpt_api::WirePath> {
    let left: HashMap<_, _> =
        journal.steps.iter().map(|step| (&step.path, step.after.as_ref())).collect();
    let edited = steps.iter().filter(|step| {
        !same_on_disk(left.get(&step.path).copied().flatten(), step.before.as_ref())
    });
    edited.map(|step| step.path.to_wire()).collect()
}
