//! Decides which paths a restore changes, and which it leaves alone.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use ckpt_api::Reason;

use crate::error::Result;
use crate::model::diff::{Change, diff};
use crate::model::{
    Context, Entry, EntryKind, ObjectId, RelPath, Scope, Trees, counts_as_skipped,
    is_other_vcs_name,
};
use crate::working_copy::capture::Patterns;
use crate::working_copy::capture::rules::{DirRules, IGNORE_FILE, Policy, RuleCache, Verdict};

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub tree: ObjectId,
    pub context: &'a Context,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Gone,
    Exactly(Entry),
    /// Put back only where nothing is, as a rescued file is.
    IfMissing(Entry),
}

#[derive(Clone, Debug, Default)]
pub struct Wishes {
    pub paths: BTreeMap<RelPath, Want>,
    pub left_alone: BTreeMap<RelPath, Reason>,
}

impl Want {
    pub fn entry(self) -> Option<Entry> {
        match self {
            Self::Gone => None,
            Self::Exactly(entry) | Self::IfMissing(entry) => Some(entry),
        }
    }
}

impl Wishes {
    /// Leaves these paths alone, where they would be deleted.
    pub fn spare(&mut self, reason: Reason, is_spared: impl Fn(&RelPath) -> bool) {
        let spared = self.paths.extract_if(.., |path, want| *want == Want::Gone && is_spared(path));
        self.left_alone.extend(spared.map(|(path, _)| (path, reason)));
    }

    /// Drops every wish that would change what is at `path`: its own, those for paths under it,
    /// and those that would put a file in the place of a directory above it.
    pub fn leave_alone(&mut self, path: &RelPath, reason: Reason) {
        self.paths.retain(|wished, _| !wished.is_within(path));
        for dir in path.ancestors() {
            if self
                .paths
                .get(&dir)
                .and_then(|want| want.entry())
                .is_some_and(|entry| !entry.is_dir())
            {
                self.paths.remove(&dir);
                self.left_alone.insert(dir, Reason::HoldsOtherFiles);
            }
        }
        self.left_alone.insert(path.clone(), reason);
    }

    /// Wishes for each path as it was before the steps.
    pub fn to_invert(steps: &[Change]) -> Self {
        let paths = steps
            .iter()
            .map(|step| (step.path.clone(), step.before.map_or(Want::Gone, Want::Exactly)));
        Self { paths: paths.collect(), left_alone: BTreeMap::new() }
    }
}

/// The part of a scope that spells out rescued files, or directories that hold nothing else.
pub fn named_rescues(
    trees: &impl Trees,
    roots: [ObjectId; 2],
    scope: &Scope,
) -> Result<Vec<RelPath>> {
    let mut named = Vec::new();
    for path in &scope.0 {
        for root in roots {
            named.extend(
                trees.entry_at(root, path)?.filter(|entry| entry.rescued).map(|_| path.clone()),
            );
        }
    }
    Ok(named)
}

pub fn plan(
    trees: &impl Trees,
    read: &impl Fn(ObjectId) -> Result<Vec<u8>>,
    now: Side<'_>,
    target: Side<'_>,
    scope: &Scope,
) -> Result<Wishes> {
    let fences = fences(now.context, target.context);
    let named = named_rescues(trees, [now.tree, target.tree], scope)?;
    let policy =
        Policy::new(&target.context.exclude, &[], &target.context.context_files, Vec::new());
    let mut then = TargetRules::new(
        target.context,
        RuleCache::new(&policy, |dir: &RelPath| facts(trees, read, target, dir)),
    );

    let mut wishes = Wishes::default();
    for change in diff(trees, Some(now.tree), Some(target.tree), scope)? {
        let path = &change.path;
        if !scope.covers(path) {
            continue;
        }
        if let Some((fence, reason)) = fences.iter().find(|(fence, _)| path.is_within(fence)) {
            wishes.left_alone.insert(fence.clone(), *reason);
            continue;
        }
        // Checkpoints of release 0.1.0 hold these directories.
        if let Some(dir) = other_vcs_directory(&change) {
            wishes.left_alone.insert(dir, Reason::VersionControl);
            continue;
        }
        let guarded =
            |entry: &Entry| entry.rescued && !named.iter().any(|named| path.is_within(named));
        let outcome = match (change.before, change.after) {
            // It comes along if a file in it is put back.
            (_, Some(after)) if guarded(&after) && after.is_dir() => continue,
            (Some(_), Some(after)) if guarded(&after) => Err(Reason::Rescued),
            (None, Some(after)) if guarded(&after) => Ok(Want::IfMissing(after)),
            (_, Some(after)) => Ok(Want::Exactly(after)),
            (Some(before), None) if guarded(&before) => Err(Reason::Rescued),
            (Some(before), None) if before.rescued => Ok(Want::Gone),
            (Some(before), None) => {
                then.would_miss(path, before.is_dir())?.map_or(Ok(Want::Gone), Err)
            }
            (None, None) => continue,
        };
        match outcome {
            Ok(want) => drop(wishes.paths.insert(change.path, want)),
            Err(_) if path.ancestors().any(|dir| wishes.left_alone.contains_key(&dir)) => {}
            Err(reason) => drop(wishes.left_alone.insert(change.path, reason)),
        }
    }
    let unsaved = now
        .context
        .omitted
        .iter()
        .filter(|(path, reason)| counts_as_skipped(*reason) && scope.covers(path));
    wishes.left_alone.extend(unsaved.cloned());
    Ok(wishes)
}

fn other_vcs_directory(change: &Change) -> Option<RelPath> {
    let itself = change.after.filter(Entry::is_dir).map(|_| change.path.clone());
    let dirs = itself.into_iter().chain(change.path.ancestors());
    dirs.filter(|dir| is_other_vcs_name(dir.name())).last()
}

/// The directories of other version control systems that were there at the target, and are gone.
pub fn lost_vcs_directories(now: &Context, target: &Context, scope: &Scope) -> Vec<RelPath> {
    let lost = target.omitted.iter().filter(|omitted| {
        omitted.1 == Reason::VersionControl
            && scope.covers(&omitted.0)
            && !now.omitted.contains(omitted)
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
    let mut rules = TargetRules::new(
        side.context,
        RuleCache::new(&policy, |dir: &RelPath| facts(trees, read, side, dir)),
    );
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
fn fences(now: &Context, target: &Context) -> Vec<(RelPath, Reason)> {
    let nested =
        now.repos.iter().filter(|(path, _)| !path.is_root()).filter_map(|(path, rules)| {
            let reason = match target.repo_at(path) {
                None => Reason::NestedRepoAbsent,
                Some(then) if then.head.branch != rules.head.branch => {
                    Reason::NestedRepoOnOtherBranch
                }
                Some(_) => return None,
            };
            Some((path.clone(), reason))
        });
    let foreign = now
        .omitted
        .iter()
        .filter(|(_, reason)| matches!(reason, Reason::Worktree | Reason::OwnDirectory));
    nested.chain(foreign.cloned()).collect()
}

/// The capture rules as they stood at the target. A path that they would have
/// missed may well have existed then, so its absence is no reason to delete it.
struct TargetRules<'a, F> {
    book: RuleCache<'a, F>,
    omitted: BTreeMap<&'a RelPath, Reason>,
    sparse: Vec<(&'a RelPath, Patterns)>,
}

impl<'a, F: FnMut(&RelPath) -> Result<DirRules>> TargetRules<'a, F> {
    fn new(context: &'a Context, book: RuleCache<'a, F>) -> Self {
        let sparse = context
            .repos
            .iter()
            .filter_map(|(top, rules)| Some((top, Patterns::parse(rules.sparse.clone()?))));
        let omitted = context.omitted.iter().map(|(path, reason)| (path, *reason));
        Self { book, omitted: omitted.collect(), sparse: sparse.collect() }
    }

    fn would_miss(&mut self, path: &RelPath, is_dir: bool) -> Result<Option<Reason>> {
        let upwards = || std::iter::once(path.clone()).chain(path.ancestors());
        if let Some(reason) = upwards().find_map(|at| self.omitted.get(&at)) {
            return Ok(Some(*reason));
        }
        for (top, patterns) in
            self.sparse.iter().filter(|(top, _)| path.is_within(top) && path != *top)
        {
            let said = upwards().find_map(|at| {
                patterns.selects(
                    at.strip(top).filter(|inside| !inside.is_empty())?,
                    is_dir || at != *path,
                )
            });
            if said != Some(true) {
                return Ok(Some(Reason::OutsideSparseCheckout));
            }
        }
        Ok(match self.book.judge(path, is_dir)? {
            Verdict::Capture => None,
            Verdict::Rescue => Some(Reason::Ignored),
            Verdict::Descend(reason) | Verdict::LeaveOut(reason) => Some(reason),
        })
    }
}

fn facts(
    trees: &impl Trees,
    read: &impl Fn(ObjectId) -> Result<Vec<u8>>,
    target: Side<'_>,
    dir: &RelPath,
) -> Result<DirRules> {
    let file = dir.join(IGNORE_FILE);
    let text =
        match trees.entry_at(target.tree, &file)?.filter(|entry| entry.kind == EntryKind::File) {
            Some(entry) => Some(read(entry.id).map_err(|error| error.within(&file))?.into()),
            None => target
                .context
                .unsaved_ignores
                .iter()
                .find(|(at, _)| at == dir)
                .map(|(_, text)| text.clone()),
        };
    Ok(DirRules {
        ignore_file: text.map(|text| Arc::new(Patterns::parse(text))),
        repo: target.context.repo_at(dir).map(|rules| (rules.clone(), Arc::default())),
        excluded_because: None,
    })
}

/// Drops from `left_alone` what the steps touch after all, as when a file replaces its directory.
pub fn still_left_alone(left_alone: &mut BTreeMap<RelPath, Reason>, steps: &[Change]) {
    let touched: HashSet<_> = steps.iter().map(|step| &step.path).collect();
    left_alone.retain(|path, _| !touched.contains(path));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RepoRules;
    use crate::model::testing::Memory;

    fn decide(now: (&[(&str, &str)], Context), target: (&[(&str, &str)], Context)) -> Vec<String> {
        let trees = Memory::default();
        let read = |id| Ok(trees.0.borrow()[&id].clone());
        let (from, to) = (trees.build(now.0), trees.build(target.0));
        let sides = (Side { tree: from, context: &now.1 }, Side { tree: to, context: &target.1 });
        let wishes = plan(&trees, &read, sides.0, sides.1, &Scope::default()).unwrap();
        let verb = |want: &Want| if *want == Want::Gone { "delete" } else { "write" };
        let changed = wishes.paths.iter().map(|(path, want)| format!("{} {path}", verb(want)));
        changed
            .chain(
                wishes.left_alone.iter().map(|(path, reason)| format!("leave {path}: {reason:?}")),
            )
            .collect()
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
    fn spares_what_lay_outside_the_sparse_checkout() {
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
