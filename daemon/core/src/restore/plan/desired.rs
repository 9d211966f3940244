//! Decides, from two snapshots alone, what should be at each path and which paths to leave alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use ckpt_api::Reason;

use crate::error::Result;
use crate::history::compare::named_rescues;
use crate::model::{
    Change, Context, Entry, EntryKind, ObjectId, RelPath, Scope, counts_as_skipped,
    is_other_vcs_name,
};
use crate::tree::{Trees, diff};
use crate::working_copy::capture::Patterns;
use crate::working_copy::capture::rules::{DirRules, IGNORE_FILE, Policy, RuleCache, Verdict};

/// One of the two snapshots that are compared.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub tree: ObjectId,
    pub context: &'a Context,
}

/// What should be at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Desired {
    Absent,
    Exactly(Entry),
    /// Written only if nothing is there. This is how a rescued file comes back.
    IfMissing(Entry),
}

#[derive(Clone, Debug, Default)]
pub struct DesiredState {
    pub paths: BTreeMap<RelPath, Desired>,
    pub left_alone: BTreeMap<RelPath, Reason>,
}

impl Desired {
    pub fn exactly(entry: Option<Entry>) -> Self {
        entry.map_or(Self::Absent, Self::Exactly)
    }

    pub fn entry(self) -> Option<Entry> {
        match self {
            Self::Absent => None,
            Self::Exactly(entry) | Self::IfMissing(entry) => Some(entry),
        }
    }
}

impl DesiredState {
    /// Each path as it was before the changes.
    pub fn before(changes: &[Change]) -> Self {
        let paths = changes.iter().map(|one| (one.path.clone(), Desired::exactly(one.before)));
        Self { paths: paths.collect(), left_alone: BTreeMap::new() }
    }

    pub fn spare_from_deletion(&mut self, reason: Reason, is_spared: impl Fn(&RelPath) -> bool) {
        let spared =
            self.paths.extract_if(.., |path, want| *want == Desired::Absent && is_spared(path));
        self.left_alone.extend(spared.map(|(path, _)| (path, reason)));
    }

    /// Drops every entry that would change what is at `path`: its own, those for paths under it,
    /// and those that would put a file in the place of a directory above it.
    pub fn leave_alone(&mut self, path: &RelPath, reason: Reason) {
        self.paths.retain(|other, _| !other.is_within(path));
        for dir in path.ancestors() {
            let replacement = self.paths.get(&dir).and_then(|want| want.entry());
            if replacement.is_some_and(|entry| !entry.is_dir()) {
                self.paths.remove(&dir);
                self.left_alone.insert(dir, Reason::HoldsOtherFiles);
            }
        }
        self.left_alone.insert(path.clone(), reason);
    }
}

/// What has to change in `scope` to get from `now` to `target`.
pub fn desired_state(
    trees: &impl Trees,
    read: &impl Fn(ObjectId) -> Result<Vec<u8>>,
    now: Side<'_>,
    target: Side<'_>,
    scope: &Scope,
) -> Result<DesiredState> {
    let protected = protected_dirs(now.context, target.context);
    let named = named_rescues(trees, [now.tree, target.tree], scope)?;
    let policy =
        Policy::new(&target.context.exclude, &[], &target.context.context_files, Vec::new());
    let mut rules_then =
        PastRules::new(target.context, &policy, |dir| dir_rules(trees, read, target, dir));

    let mut desired = DesiredState::default();
    for change in diff(trees, Some(now.tree), Some(target.tree), scope)? {
        let path = &change.path;
        if !scope.covers(path) {
            continue;
        }
        if let Some((dir, reason)) = protected.iter().find(|(dir, _)| path.is_within(dir)) {
            desired.left_alone.insert(dir.clone(), *reason);
            continue;
        }
        // Checkpoints of release 0.1.0 hold these directories.
        if let Some(dir) = other_vcs_directory(&change) {
            desired.left_alone.insert(dir, Reason::VersionControl);
            continue;
        }
        // A rescued file is overwritten or deleted only if the user names it.
        let is_unnamed_rescue =
            |entry: &Entry| entry.rescued && !named.iter().any(|named| path.is_within(named));
        let want_or_reason = match (change.before, change.after) {
            // The directory is created anyway if a file in it is put back.
            (_, Some(after)) if is_unnamed_rescue(&after) && after.is_dir() => continue,
            (Some(_), Some(after)) if is_unnamed_rescue(&after) => Err(Reason::Rescued),
            (None, Some(after)) if is_unnamed_rescue(&after) => Ok(Desired::IfMissing(after)),
            (_, Some(after)) => Ok(Desired::Exactly(after)),
            (Some(before), None) if is_unnamed_rescue(&before) => Err(Reason::Rescued),
            (Some(before), None) if before.rescued => Ok(Desired::Absent),
            (Some(before), None) => match rules_then.would_miss(path, before.is_dir())? {
                Some(reason) => Err(reason),
                None => Ok(Desired::Absent),
            },
            (None, None) => continue,
        };
        match want_or_reason {
            Ok(want) => drop(desired.paths.insert(change.path, want)),
            Err(_) if path.ancestors().any(|dir| desired.left_alone.contains_key(&dir)) => {}
            Err(reason) => drop(desired.left_alone.insert(change.path, reason)),
        }
    }
    for (path, reason) in &now.context.omitted {
        if counts_as_skipped(*reason) && scope.covers(path) {
            desired.left_alone.insert(path.clone(), *reason);
        }
    }
    Ok(desired)
}

fn other_vcs_directory(change: &Change) -> Option<RelPath> {
    let itself = change.after.filter(Entry::is_dir).map(|_| change.path.clone());
    let dirs = itself.into_iter().chain(change.path.ancestors());
    dirs.filter(|dir| is_other_vcs_name(dir.name())).last()
}

/// The directories of other version control systems that were there at the target, and are gone.
pub fn lost_vcs_directories(now: &Context, target: &Context, scope: &Scope) -> Vec<RelPath> {
    let lost = target.omitted.iter().filter(|omitted @ (path, reason)| {
        *reason == Reason::VersionControl && scope.covers(path) && !now.omitted.contains(omitted)
    });
    lost.map(|(path, _)| path.clone()).collect()
}

/// Those of `paths` that a checkpoint would not have held even if git tracked them.
pub fn not_held(
    trees: &impl Trees,
    read: &impl Fn(ObjectId) -> Result<Vec<u8>>,
    side: Side<'_>,
    paths: impl Iterator<Item = RelPath>,
) -> Result<Vec<RelPath>> {
    let policy = Policy::new(&side.context.exclude, &[], &[], Vec::new());
    let mut rules = PastRules::new(side.context, &policy, |dir| dir_rules(trees, read, side, dir));
    let mut missed = Vec::new();
    for path in paths {
        if trees.entry_at(side.tree, &path)?.is_none()
            && !matches!(
                rules.would_miss(&path, false)?,
                None | Some(Reason::Ignored | Reason::Cache | Reason::EditorFile)
            )
        {
            missed.push(path);
        }
    }
    Ok(missed)
}

/// Directories in which nothing may be touched.
fn protected_dirs(now: &Context, target: &Context) -> Vec<(RelPath, Reason)> {
    let mut dirs = Vec::new();
    for (path, rules) in now.repos.iter().filter(|(path, _)| !path.is_root()) {
        match target.repo_at(path) {
            None => dirs.push((path.clone(), Reason::NestedRepoAbsent)),
            Some(then) if then.head.branch != rules.head.branch => {
                dirs.push((path.clone(), Reason::NestedRepoOnOtherBranch));
            }
            Some(_) => {}
        }
    }
    let is_foreign = |reason: Reason| matches!(reason, Reason::Worktree | Reason::OwnDirectory);
    dirs.extend(now.omitted.iter().filter(|(_, reason)| is_foreign(*reason)).cloned());
    dirs
}

/// The capture rules as they stood at a checkpoint. A path that they would have
/// missed may well have existed then, so its absence is no reason to delete it.
struct PastRules<'a, F> {
    rules: RuleCache<'a, F>,
    omitted: BTreeMap<&'a RelPath, Reason>,
    sparse: Vec<(&'a RelPath, Patterns)>,
}

impl<'a, F: FnMut(&RelPath) -> Result<DirRules>> PastRules<'a, F> {
    fn new(context: &'a Context, policy: &'a Policy, read_dir_rules: F) -> Self {
        let sparse = context
            .repos
            .iter()
            .filter_map(|(top, rules)| Some((top, Patterns::parse(rules.sparse.clone()?))));
        let omitted = context.omitted.iter().map(|(path, reason)| (path, *reason));
        let rules = RuleCache::new(policy, read_dir_rules);
        Self { rules, omitted: omitted.collect(), sparse: sparse.collect() }
    }

    fn would_miss(&mut self, path: &RelPath, is_dir: bool) -> Result<Option<Reason>> {
        let upwards = || std::iter::once(path.clone()).chain(path.ancestors());
        if let Some(reason) = upwards().find_map(|at| self.omitted.get(&at)) {
            return Ok(Some(*reason));
        }
        for (top, patterns) in &self.sparse {
            if !path.is_within(top) || path == *top {
                continue;
            }
            // The innermost path that a pattern matches decides.
            let is_selected = upwards().find_map(|at| {
                let inside = at.strip(top).filter(|inside| !inside.is_empty())?;
                patterns.selects(inside, is_dir || at != *path)
            });
            if is_selected != Some(true) {
                return Ok(Some(Reason::OutsideSparseCheckout));
            }
        }
        Ok(match self.rules.judge(path, is_dir)? {
            Verdict::Capture => None,
            Verdict::Rescue => Some(Reason::Ignored),
            Verdict::Descend(reason) | Verdict::LeaveOut(reason) => Some(reason),
        })
    }
}

/// The ignore rules that `dir` had at a checkpoint.
fn dir_rules(
    trees: &impl Trees,
    read: &impl Fn(ObjectId) -> Result<Vec<u8>>,
    target: Side<'_>,
    dir: &RelPath,
) -> Result<DirRules> {
    let file = dir.join(IGNORE_FILE);
    let saved = trees.entry_at(target.tree, &file)?.filter(|entry| entry.kind == EntryKind::File);
    let text = if let Some(entry) = saved {
        Some(read(entry.id).map_err(|error| error.context(&file))?.into())
    } else {
        let unsaved = target.context.unsaved_ignores.iter().find(|(at, _)| at == dir);
        unsaved.map(|(_, text)| text.clone())
    };
    Ok(DirRules {
        ignore_file: text.map(|text| Arc::new(Patterns::parse(text))),
        repo: target.context.repo_at(dir).map(|rules| (rules.clone(), Arc::default())),
        excluded_because: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RepoRules;
    use crate::tree::testing::Memory;

    fn decide(now: (&[(&str, &str)], Context), target: (&[(&str, &str)], Context)) -> Vec<String> {
        let trees = Memory::default();
        let read = |id| Ok(trees.0.borrow()[&id].clone());
        let now = Side { tree: trees.build(now.0), context: &now.1 };
        let target = Side { tree: trees.build(target.0), context: &target.1 };
        let desired = desired_state(&trees, &read, now, target, &Scope::default()).unwrap();
        let verb = |want: &Desired| if *want == Desired::Absent { "delete" } else { "write" };
        let changed = desired.paths.iter().map(|(path, want)| format!("{} {path}", verb(want)));
        let left = desired.left_alone.iter().map(|(path, why)| format!("leave {path}: {why:?}"));
        changed.chain(left).collect()
    }

    #[test]
    fn deletes_only_what_the_target_would_have_held() {
        let now = [("big", ""), ("hid/x", ""), ("new", ""), ("out/x", ""), ("x.tmp", "")];
        let target = Context {
            omitted: vec![(RelPath::new("big"), Reason::TooLarge)],
            unsaved_ignores: vec![(RelPath::new("hid"), "*".into())],
            repos: vec![(
                RelPath::root(),
                RepoRules { excludes: "*.tmp".into(), ..RepoRules::default() },
            )],
            ..Context::default()
        };
        assert_eq!(
            decide((&now, Context::default()), (&[(".gitignore", "out/"), ("hid/", "")], target)),
            [
                "write .gitignore",
                "delete new",
                "leave big: TooLarge",
                "leave hid/x: Ignored",
                "leave out: Ignored",
                "leave x.tmp: Ignored"
            ]
        );
    }

    #[test]
    fn spares_what_was_outside_the_sparse_checkout() {
        let rules = RepoRules { sparse: Some("/*\n!/*/\n/in/\n".into()), ..RepoRules::default() };
        let target = Context { repos: vec![(RelPath::root(), rules)], ..Context::default() };
        assert_eq!(
            decide(
                (&[("in/new", ""), ("out/x", ""), ("top", "")], Context::default()),
                (&[("in/", "")], target)
            ),
            ["delete in/new", "delete top", "leave out: OutsideSparseCheckout"]
        );
    }
}
