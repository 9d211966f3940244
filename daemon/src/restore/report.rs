//! Checks a restore's objects, and words its plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use ckpt_api::{HeadMove, Reason, RestorePlan};
use ckpt_core::model::diff::{Change, worth_showing};
use ckpt_core::model::{
    Entry, GitChange, GitFileChange, Journal, ObjectId, Record, RelPath, same_on_disk,
    skipped_to_wire,
};
use ckpt_core::progress::Progress;
use ckpt_core::store::GcGuard;

use super::git::GitPart;
use crate::error::{Error, Result};
use crate::repos::Repo;
use crate::wire::ToWire;

pub fn verify(
    guard: &GcGuard<'_>,
    progress: &Progress,
    steps: &[Change],
    side: fn(&Change) -> Option<&Entry>,
) -> Result<()> {
    let _job = progress.start("checking", Some(steps.len() as u64));
    // All are read, so that one pass finds all the damage.
    let outcomes = steps.iter().map(|step| {
        progress.advance(1);
        side(step)
            .map_or(Ok(()), |entry| guard.verify(entry.id))
            .map_err(|error| error.within(&step.path))
    });
    Ok(outcomes.collect::<Vec<_>>().into_iter().collect::<Result<(), _>>()?)
}

pub fn in_checkpoint(error: impl Into<Error>, target: &Record) -> Error {
    error.into().within(format_args!("nothing was changed: checkpoint {}", target.short_id()))
}

pub fn describe(
    repo: &Repo,
    target: &Record,
    into: &Path,
    steps: &[Change],
    left_alone: &BTreeMap<RelPath, Reason>,
    git: &GitPart,
) -> RestorePlan {
    let change = git.change.as_ref();
    let git_files = change.iter().flat_map(|change| &change.git_files).map(GitFileChange::to_wire);
    RestorePlan {
        id: plan_id(target, steps, &BTreeSet::new(), git),
        target: target.to_wire(repo.to_wire()),
        into: into.into(),
        changes: worth_showing(steps).map(Change::to_wire).chain(git_files).collect(),
        left_alone: left_alone
            .iter()
            .map(|(path, reason)| skipped_to_wire(&(path.clone(), *reason)))
            .collect(),
        edited_since: Vec::new(),
        index: change.iter().flat_map(|change| &change.index).map(RelPath::to_wire).collect(),
        merging: None,
        operation: None,
        note: None,
        revert: None,
        head: change.filter(|change| change.from != change.to).map(|change| HeadMove {
            from: change.from.clone(),
            to: change.to.clone(),
            branches: change.branches.clone(),
        }),
        warnings: git.warnings.clone(),
    }
}

/// Changes whenever what would be done changes. What a `forced` file holds now has no part in it.
pub fn plan_id(
    target: &Record,
    steps: &[Change],
    forced: &BTreeSet<RelPath>,
    git: &GitPart,
) -> String {
    // A directory's entry also changes with files in it that the plan does not touch.
    let effect = |entry: Option<Entry>| {
        entry.map(|entry| (entry.mode, (!entry.is_dir()).then_some(entry.id)))
    };
    let mut effects = Vec::new();
    for step in steps {
        let before = step.before.filter(|_| !forced.contains(&step.path));
        effects.push((&step.path, effect(before), effect(step.after)));
    }
    let git_effects = git.change.as_ref().map(|change| {
        let GitChange { index, merge, from, to, branches, git_files, .. } = change;
        (index, merge, from, to, branches, git_files)
    });
    let identity = serde_json::to_vec(&(&target.id, effects, git_effects)).unwrap_or_default();
    format!("{:.16}", ObjectId::of(&identity))
}

pub fn edited_since(journal: &Journal, steps: &[Change]) -> Vec<ckpt_api::WirePath> {
    let left: HashMap<_, _> =
        journal.steps.iter().map(|step| (&step.path, step.after.as_ref())).collect();
    let edited = steps.iter().filter(|step| {
        !same_on_disk(left.get(&step.path).copied().flatten(), step.before.as_ref())
    });
    edited.map(|step| step.path.to_wire()).collect()
}
