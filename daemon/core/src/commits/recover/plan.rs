//! Plans a recovery of all the git repos in a tree, and carries it out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::lost::{self, Item, Lost, LostKind};
use super::objects::SavedObjects;
use super::put_back::put_back;
use super::rebuild::Rebuild;
use super::sightings::{self, Sighting, Unnamed};
use crate::commits::refs::{RefsReader, RefsState};
use crate::error::{Error, Result};
use crate::git::GitDirs;
use crate::model::{GitSetup, ObjectId, Record, RelPath, RepoId, SnapshotRefs};
use crate::progress::Progress;
use crate::store::{Filter, GcGuard};

pub struct RecoveryInput<'a> {
    pub repo: &'a RepoId,
    pub root: &'a Path,
    /// The repos that are other worktrees of the same git repo. They may have seen more of it.
    pub other_worktrees: &'a [RepoId],
    /// What the user asked for. With none, it is all that is lost.
    pub names: &'a [String],
    /// By git repo, the `objects` directory that its [`Fetch`] has filled.
    pub fetched: &'a BTreeMap<RelPath, PathBuf>,
    /// The checkpoint whose files will be restored first, if the directory is gone.
    pub files_from: Option<&'a Record>,
}

/// Commits that only a remote can supply. The caller fetches them.
#[non_exhaustive]
pub struct Fetch {
    pub dir: RelPath,
    /// The names and URLs of the remotes.
    pub remotes: Vec<(String, String)>,
    pub commits: Vec<String>,
    pub sha256: bool,
    /// What a partial clone leaves out.
    pub filter: Option<String>,
}

pub struct Recovery {
    repos: Vec<RepoRecovery>,
}

enum RepoRecovery {
    Rebuild { rebuild: Box<Rebuild>, lost: Box<Lost>, objects: Option<SavedObjects> },
    PutBack { git: GitDirs, setup: Box<GitSetup>, items: Vec<Item>, objects: SavedObjects },
}

/// Whether the git repos at the roots of two repos were one, when each was last saved.
pub fn shares_git_repo(guard: &GcGuard<'_>, a: &RepoId, b: &RepoId) -> Result<bool> {
    let key_of = |repo| -> Result<_> {
        let newest = guard.newest(Filter { with_refs: true, ..Filter::repo(repo) })?;
        let sightings = sightings::by_dir(guard, newest.as_slice())?;
        Ok(sightings.get(&RelPath::root()).and_then(|found| Some(found.first()?.refs.key)))
    };
    let key = key_of(a)?;
    Ok(key.is_some() && key == key_of(b)?)
}

impl Recovery {
    /// It writes nothing outside the store's scratch directory.
    pub fn plan(
        guard: &GcGuard<'_>,
        progress: &Progress,
        input: &RecoveryInput<'_>,
    ) -> Result<Self> {
        let _job = progress.start("checking", None);
        let restored: Option<SnapshotRefs> = input
            .files_from
            .and_then(|record| record.snapshot.refs)
            .map(|id| guard.json(id))
            .transpose()?;
        let mut repos = Vec::new();
        for (dir, sightings) in
            sightings::by_dir(guard, &guard.checkpoints_by_refs(input.repo, i64::MIN)?)?
        {
            let has_files =
                dir.on_disk(input.root).read_dir().is_ok_and(|mut names| names.next().is_some());
            if dir.is_root()
                || has_files
                || restored.as_ref().is_some_and(|refs| refs.of(&dir).is_some())
            {
                repos.extend(plan_repo(guard, input, &dir, sightings)?);
            }
        }
        let mut recovery = Self { repos };
        recovery.keep_only(input.names)?;
        for repo in &mut recovery.repos {
            repo.inspect()?;
        }
        Ok(recovery)
    }

    pub fn lost(&self) -> Vec<&Lost> {
        self.repos.iter().flat_map(RepoRecovery::lost).collect()
    }

    /// A hash of what would be put back.
    pub fn id(&self) -> String {
        let lost: Vec<_> =
            self.lost().iter().map(|lost| (&lost.dir, lost.kind, &lost.name, &lost.id)).collect();
        format!("{:.16}", ObjectId::of(&serde_json::to_vec(&lost).unwrap_or_default()))
    }

    /// The git directories that would be made outside `root`, such as a linked worktree's main repo.
    pub fn made_outside(&self, root: &Path) -> Vec<&Path> {
        let dirs = self.repos.iter().filter_map(|repo| match repo {
            RepoRecovery::Rebuild { rebuild, .. } => rebuild.made_outside(root),
            RepoRecovery::PutBack { .. } => None,
        });
        dirs.collect()
    }

    pub fn fetches(&self) -> Vec<Fetch> {
        self.repos.iter().filter_map(RepoRecovery::fetch).collect()
    }

    /// Checks that each git directory can be rebuilt. Call it before anything is changed.
    pub fn gather(
        &mut self,
        guard: &GcGuard<'_>,
        progress: &Progress,
        fetched: &BTreeMap<RelPath, PathBuf>,
    ) -> Result<()> {
        let _job = progress.start("checking", None);
        for repo in &mut self.repos {
            if let RepoRecovery::Rebuild { rebuild, lost, objects } = repo {
                *objects =
                    match rebuild.gather(guard, fetched.get(&rebuild.dir).map(PathBuf::as_path)) {
                        // A nested repo must not keep the outer one from returning.
                        Err(Error::CommitsMissing { .. }) if !rebuild.dir.is_root() => None,
                        gathered => Some(gathered?),
                    };
                lost.is_incomplete = objects.is_none();
            }
        }
        Ok(())
    }

    /// Puts back all that is complete. Returns the names of the refs that a rebuilt repo lacks.
    pub fn apply(&self, guard: &GcGuard<'_>, progress: &Progress) -> Result<Vec<String>> {
        let _job = progress.start("restoring", Some(self.repos.len() as u64));
        let mut left_out = Vec::new();
        for repo in &self.repos {
            match repo {
                RepoRecovery::Rebuild { rebuild, objects: Some(objects), .. } => {
                    left_out.extend(rebuild.apply(guard, objects)?)
                }
                RepoRecovery::Rebuild { .. } => {}
                RepoRecovery::PutBack { git, setup, items, objects } => {
                    let complete: Vec<&Item> =
                        items.iter().filter(|item| !item.lost.is_incomplete).collect();
                    if !complete.is_empty() {
                        put_back(guard, git, objects, &complete, setup)?;
                    }
                }
            }
            progress.advance(1);
        }
        Ok(left_out)
    }

    fn keep_only(&mut self, names: &[String]) -> Result<()> {
        // A branch returns with the git directory that it was in.
        let is_wanted = |lost: &Lost| {
            names.is_empty()
                || (lost.kind == LostKind::Repository && lost.dir.is_root())
                || names.iter().any(|name| lost.is_named(name))
        };
        let all = self.lost();
        let rebuilds_root =
            all.iter().any(|lost| lost.kind == LostKind::Repository && lost.dir.is_root());
        if let Some(name) =
            names.iter().find(|name| !rebuilds_root && !all.iter().any(|lost| lost.is_named(name)))
        {
            let lost = all.iter().map(|lost| lost.name.clone()).collect();
            return Err(Error::NotLost { name: name.clone(), lost });
        }
        self.repos.retain_mut(|repo| match repo {
            RepoRecovery::Rebuild { lost, .. } => is_wanted(lost),
            RepoRecovery::PutBack { items, .. } => {
                items.retain(|item| is_wanted(&item.lost));
                !items.is_empty()
            }
        });
        Ok(())
    }
}

fn plan_repo(
    guard: &GcGuard<'_>,
    input: &RecoveryInput<'_>,
    dir: &RelPath,
    mut sightings: Vec<Rc<Sighting>>,
) -> Result<Option<RepoRecovery>> {
    let git = GitDirs::find(&dir.on_disk(input.root)).filter(GitDirs::is_whole);
    let now = git.as_ref().map(RefsReader::read_once).transpose()?;
    let has_commits = |sighting: &&Rc<Sighting>| sighting.refs.head.head.is_some();
    let (git, now) = match git.zip(now) {
        Some((git, now))
            if !sightings.iter().any(|it| has_commits(&it))
                || is_working(&git, &now, input.names)? =>
        {
            (git, now)
        }
        _ => {
            // While `.git` is being deleted, a checkpoint can see it without its branches.
            let Some(last) = sightings.iter().find(has_commits).or(sightings.first()) else {
                return Ok(None);
            };
            let rebuild = Rebuild::plan(guard, input.root, dir, &last.record, last.id)?;
            let lost = Lost {
                dir: dir.clone(),
                kind: LostKind::Repository,
                name: dir.join(b".git").to_string(),
                id: rebuild.head.head.clone().unwrap_or_default(),
                subject: Some(rebuild.head.to_string()),
                last_seen: last.record.clone(),
                is_incomplete: !rebuild.is_complete(),
            };
            return Ok(Some(RepoRecovery::Rebuild {
                rebuild: rebuild.into(),
                lost: lost.into(),
                objects: None,
            }));
        }
    };
    for other in input.other_worktrees.iter().filter(|_| dir.is_root()) {
        let theirs = sightings::by_dir(guard, &guard.checkpoints_by_refs(other, 0)?)?.remove(dir);
        sightings
            .extend(theirs.into_iter().flatten().filter(|sighting| sighting.refs.key == now.key));
    }
    sightings.sort_by_key(|sighting| std::cmp::Reverse(sighting.record.order));
    let unnamed = Unnamed::find(guard, &sightings, &now)?;
    let borrowed: Vec<PathBuf> =
        input.fetched.get(dir).cloned().into_iter().chain([git.common.join("objects")]).collect();
    let mut objects = SavedObjects::new(guard, &now.setup, &borrowed)?;
    objects.gather(
        guard,
        unnamed.all().map(|seen| (seen.sighting.refs.key, seen.id.as_str())),
        true,
    )?;
    let items = lost::find(dir, unnamed, &now, &objects, input.names)?;
    // A repo that was made again with `git init` gets its remotes back, and may need to fetch.
    let mut setup = GitSetup::clone(&now.setup);
    for item in &items {
        if setup.remotes().is_empty() {
            setup = guard.json(item.seen.sighting.refs.setup)?;
        }
    }
    Ok(Some(RepoRecovery::PutBack { git, setup: setup.into(), items, objects }))
}

/// False if the repo has lost the commit that it is on, or is as `git init` makes it.
fn is_working(git: &GitDirs, now: &RefsState, names: &[String]) -> Result<bool> {
    if let Some(commit) = now.head.head.as_deref() {
        return git.has_commits([commit]);
    }
    let was_used = now.local.len() > 0 || git.own.join("logs/HEAD").exists();
    // Single refs can be asked for in an empty repo, as when a rebuild lacks HEAD's history.
    let names_refs = names.iter().any(|name| !Path::new(name).ends_with(".git"));
    Ok(was_used || names_refs)
}

impl RepoRecovery {
    fn lost(&self) -> Vec<&Lost> {
        match self {
            Self::Rebuild { lost, .. } => vec![lost],
            Self::PutBack { items, .. } => items.iter().map(|item| &item.lost).collect(),
        }
    }

    /// Finds each item's subject, and whether its history is complete.
    fn inspect(&mut self) -> Result<()> {
        let Self::PutBack { items, objects, .. } = self else { return Ok(()) };
        let ids: Vec<&str> = items.iter().map(|item| item.seen.id.as_str()).collect();
        let (incomplete, subjects) = (objects.incomplete(&ids)?, objects.git.subjects(&ids)?);
        for Item { lost, .. } in items {
            lost.is_incomplete = incomplete.contains(&lost.id);
            lost.subject = subjects.get(&lost.id).cloned();
        }
        Ok(())
    }

    fn fetch(&self) -> Option<Fetch> {
        let lost = self.lost().into_iter().find(|lost| lost.is_incomplete)?;
        let (setup, missing): (&GitSetup, &BTreeSet<String>) = match self {
            Self::Rebuild { rebuild, .. } => (&rebuild.state.setup, &rebuild.missing),
            Self::PutBack { setup, objects, .. } => (setup, &objects.missing),
        };
        let remotes: Vec<(String, String)> =
            setup.remotes().into_iter().map(|(name, url)| (name.into(), url.into())).collect();
        let filter = remotes
            .iter()
            .find_map(|(name, _)| setup.value(&format!("remote.{name}.partialclonefilter")));
        Some(Fetch {
            dir: lost.dir.clone(),
            filter: filter.map(String::from),
            remotes,
            commits: missing.iter().cloned().collect(),
            sha256: setup.sha256,
        })
    }
}
