//! What a restore is for, and the plan that follows from that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ckpt_api::{Code, Reason, RestoreRequest, RevertFacts, Snag};
use ckpt_core::fs::Folder;
use ckpt_core::model::diff::Change;
use ckpt_core::model::{Context, Journal, NoteRow, Record, RelPath, Scope, sqlite};
use ckpt_core::restore::databases::Databases;
use ckpt_core::restore::ground::{Ground, Grounded};
use ckpt_core::restore::plan::{Side, Wishes, lost_vcs_directories, plan};
use ckpt_core::restore::revert::{Step, revert};
use ckpt_core::store::Batch;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::{Capture, LiveTrees, is_database_on_disk};

use super::git as restore_git;
use super::git::GitPart;
use super::in_use::{go_around, unstable_copies};
use super::report::in_checkpoint;
use crate::error::{Error, Result};
use crate::notes::{self, NoteDirs};
use crate::repos::LockedRepo;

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
    /// It takes these changes back.
    Return(&'a [Change]),
}

pub struct Revert {
    /// Newest first.
    pub steps: Vec<Step>,
    /// All but the conflicts.
    pub facts: RevertFacts,
    pub warnings: Vec<String>,
    /// The paths that the user named.
    pub named: Vec<RelPath>,
}

pub struct Prepared {
    pub capture: Arc<Capture>,
    pub files: Grounded,
    pub git: GitPart,
    pub revert: Option<RevertFacts>,
    /// The files that are in use, and are replaced all the same.
    pub forced: BTreeSet<RelPath>,
}

impl Aim<'_> {
    pub fn is_detour(self) -> bool {
        matches!(self, Self::Detour | Self::Return(_))
    }

    pub fn is_whole_restore(self) -> bool {
        matches!(self, Self::Restore { scope, .. } if scope.is_whole())
    }

    /// The paths to replace even if they are in use.
    fn named_paths(self) -> Vec<RelPath> {
        match self {
            Self::Restore { scope, .. } => scope.0.clone(),
            Self::Revert(revert) => revert.named.clone(),
            Self::Undo(_) | Self::Detour | Self::Return(_) => Vec::new(),
        }
    }

    /// Whether it leaves nothing of a restore that a crash cut short.
    pub fn finishes(self, interrupted: &Journal) -> bool {
        match self {
            Self::Restore { scope, .. } => {
                let has_all_files = interrupted.steps.iter().all(|step| scope.reaches(&step.path));
                scope.is_whole() || (has_all_files && interrupted.git.is_none())
            }
            Self::Undo(_) => true,
            Self::Revert(_) | Self::Detour | Self::Return(_) => false,
        }
    }

    /// What to say of the checkpoint before it.
    pub fn purpose(self, target: &Record) -> String {
        match self {
            Self::Restore { .. } => format!("before restoring {}", target.short_id()),
            Self::Undo(_) => "before an undo".into(),
            Self::Revert(revert) => format!("before reverting {}", revert.subject(target)),
            Self::Detour | Self::Return(_) => "before a step of a bisect".into(),
        }
    }

    /// What to say of the checkpoint after it.
    pub fn outcome(self, target: &Record) -> String {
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

pub fn require_no_conflict(facts: &RevertFacts) -> Result<()> {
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

impl LockedRepo<'_> {
    /// The note that becomes the current one.
    pub fn note_for(&self, target: &Record, aim: Aim<'_>) -> Result<Option<NoteRow>> {
        match aim {
            Aim::Restore { scope, .. } if scope.is_whole() => notes::note_to_restore(self, target),
            Aim::Undo(Journal { note: Some(earlier), .. }) => {
                Ok(self.daemon.store.note(earlier)?)
            }
            _ => Ok(None),
        }
    }

    /// `changing` are the paths that changed under an earlier attempt.
    pub fn prepare(
        &mut self,
        root: Option<&Folder>,
        target: &Record,
        aim: Aim<'_>,
        changing: &BTreeSet<RelPath>,
        dry_run: bool,
    ) -> Result<Prepared> {
        let capture = self.refresh_from(root, Depth::Walk)?;
        let store = &self.daemon.store;
        // What is in the way may be huge, and is stored only once the user has agreed.
        let batch = if dry_run { store.hashing_only() } else { store.batch() };
        let trees = LiveTrees::new(&batch.guard, [&capture.root]);
        let source = match aim {
            Aim::Revert(Revert { steps, .. }) => steps.last().map(|step| step.before.0),
            _ => None,
        };
        let databases = Databases {
            trees: &trees,
            now: capture.snapshot.tree,
            source: source.unwrap_or(target.snapshot.tree),
            is_database: &|entry| batch.guard.is_database(entry),
            is_on_disk: &|path| is_database_on_disk(root, path),
        };
        let Wanted { mut wishes, mut git, mut conflicts, unstable, reverted_databases } =
            self.wanted(&capture, &databases, &batch, target, aim)?;
        if !matches!(aim, Aim::Return(_)) {
            let note_dirs = NoteDirs::of(self.daemon, self.repo);
            wishes.spare(Reason::NoteFile, |path| note_dirs.contains(&path.on_disk(&self.root)));
        }
        let returning = match reverted_databases {
            Some(databases) => databases,
            None => databases.complete(&mut wishes)?,
        };
        let resolve = |wishes: &Wishes| {
            Ground::new(&trees, &batch, root, databases.now, &capture.context.omitted)
                .resolve(wishes.clone(), databases.source)
        };
        let mut files = resolve(&wishes)?;

        let mut touched: BTreeSet<RelPath> =
            files.steps.iter().map(|step| &step.path).chain(conflicts.keys()).cloned().collect();
        for unit in returning.iter().map(sqlite::files_of) {
            if unit.iter().any(|path| touched.contains(path)) {
                touched.extend(unit);
            }
        }
        let mut obstacles =
            root.map(|root| self.files_in_use(root, &capture, &touched)).unwrap_or_default();
        for (paths, reason) in [(changing, Reason::KeepsChanging), (&unstable, Reason::Unstable)] {
            for path in paths.intersection(&touched) {
                obstacles.entry(path.clone()).or_insert(reason);
            }
        }
        let named = BTreeSet::from_iter(databases.widen(&Scope(aim.named_paths()))?.0);
        let mut forced = BTreeSet::new();
        for (path, reason) in obstacles.extract_if(.., |path, _| named.contains(path)) {
            if reason == Reason::Unstable {
                git.warnings
                    .push(format!("{path} is restored, although its copy may be inconsistent"));
            } else {
                let why = reason.describe();
                git.warnings.push(format!(
                    "{path} is replaced although it is {why}; restart whatever writes to it"
                ));
                forced.insert(path);
            }
        }
        conflicts.retain(|path, _| !obstacles.contains_key(path));
        // Such as one that is mounted, or that an ignored file has taken the place of.
        for database in &returning {
            if let Some(&reason) = files.left_alone.get(database) {
                obstacles.entry(database.clone()).or_insert(reason);
            }
        }
        if !obstacles.is_empty() {
            go_around(&mut wishes, obstacles, &returning);
            files = resolve(&wishes)?;
        }
        batch.flush()?;

        let conflicts =
            conflicts.into_iter().map(|(path, why)| Snag { path: path.to_wire(), why: why.into() });
        let revert = match aim {
            Aim::Revert(revert) => {
                Some(RevertFacts { conflicts: conflicts.collect(), ..revert.facts.clone() })
            }
            _ => None,
        };
        Ok(Prepared { capture, files, git, revert, forced })
    }

    fn wanted(
        &self,
        capture: &Capture,
        databases: &Databases<'_, LiveTrees<'_>>,
        batch: &Batch<'_>,
        target: &Record,
        aim: Aim<'_>,
    ) -> Result<Wanted> {
        let (guard, trees) = (&batch.guard, databases.trees);
        let read = |id| guard.bytes(id);
        let now = Side { tree: capture.snapshot.tree, context: &capture.context };
        let located = |error| in_checkpoint(error, target);
        let to_target = |scope: &Scope| {
            let context: Context = guard.json(target.snapshot.context)?;
            let then = Side { tree: target.snapshot.tree, context: &context };
            let mut wanted =
                Wanted::files(plan(trees, &read, now, then, &databases.widen(scope)?)?);
            wanted.unstable = unstable_copies(guard, target)?;
            for dir in lost_vcs_directories(&capture.context, &context, scope) {
                wanted.git.warnings.push(format!("{dir} is gone, and no checkpoint holds it"));
            }
            Ok::<_, Error>(wanted)
        };
        match aim {
            Aim::Undo(journal) => {
                let mut wanted = Wanted::files(Wishes::to_invert(&journal.steps));
                wanted.git = restore_git::for_undo(guard, capture, journal.git.as_ref())?;
                let omitted = guard.json::<Context>(target.snapshot.context)?.omitted;
                let purged = omitted.into_iter().filter(|(_, reason)| *reason == Reason::Purged);
                wanted.wishes.left_alone.extend(purged);
                Ok(wanted)
            }
            Aim::Return(steps) => Ok(Wanted::files(Wishes::to_invert(steps))),
            Aim::Detour => to_target(&Scope::default()).map_err(located),
            Aim::Restore { scope, request } => {
                let mut git =
                    restore_git::for_restore(guard, &self.root, capture, target, scope, request)?;
                scope.require_in(trees, &[target.snapshot.tree, now.tree])?;
                let mut wanted = to_target(scope).map_err(located)?;
                git.warnings.append(&mut wanted.git.warnings);
                Ok(Wanted { git, ..wanted })
            }
            Aim::Revert(Revert { steps, warnings, .. }) => {
                let reverted = revert(trees, &read, databases.is_database, now, steps)
                    .map_err(|error| in_checkpoint(error, target))?;
                let mut wanted = Wanted::files(reverted.wishes);
                wanted.reverted_databases = Some(reverted.databases.into_iter().collect());
                for (path, why) in reverted.conflicts {
                    // The next test run writes its reports and caches again anyway.
                    if self.observed_paths().is_byproduct(&path) {
                        wanted.wishes.leave_alone(&path, Reason::Cache);
                    } else {
                        wanted.conflicts.insert(path, why);
                    }
                }
                for text in reverted.texts.into_values() {
                    batch.put(text)?;
                }
                for step in steps {
                    wanted.unstable.extend(step.before.1.unstable.iter().cloned());
                }
                wanted.git.warnings.clone_from(warnings);
                for (old, new) in reverted.followed {
                    wanted.git.warnings.push(format!("{old} is taken to be {new} now"));
                }
                Ok(wanted)
            }
        }
    }
}

/// What an aim asks for, before it meets what is on disk.
#[derive(Default)]
struct Wanted {
    wishes: Wishes,
    git: GitPart,
    conflicts: BTreeMap<RelPath, &'static str>,
    /// The files whose copies, to which it would go back, may be inconsistent.
    unstable: BTreeSet<RelPath>,
    /// A revert has dealt with these as units already, step by step.
    reverted_databases: Option<Vec<RelPath>>,
}

impl Wanted {
    fn files(wishes: Wishes) -> Self {
        Self { wishes, ..Self::default() }
    }
}
