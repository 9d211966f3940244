//! What a restore does, and cannot do, for the repos inside a tree.
//!
//! A submodule's git directory is in the outer repo and outlives its files, so its `.git` file can
//! be put back. A nested repo that exists keeps its HEAD and its index, and a difference in those
//! only gets a warning.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ckpt_api::text::{escape, shell_word, short_commit};
use ckpt_api::{Head, Reason, real_path, without_dots};

use super::command::Plumbing;
use super::dirs::GitDirs;
use super::libgit::value_in_file;
use super::reader::Reader;
use super::time_budget::TimeBudget;
use super::worker::read_with_timeout;
use crate::error::Result;
use crate::model::{Context, GitFileChange, RelPath, RepoRules, Scope};

#[derive(Default)]
#[non_exhaustive]
pub struct NestedPlan {
    pub git_files: Vec<GitFileChange>,
    pub warnings: Vec<String>,
}

struct Planner<'a> {
    root: &'a Path,
    now: &'a Context,
    then: &'a Context,
    plan: NestedPlan,
}

/// The repos in `skipped` have lost their git directories, and are dealt with elsewhere.
pub(crate) fn plan_nested(
    root: &Path,
    now: &Context,
    then: &Context,
    scope: &Scope,
    skipped: &[&RelPath],
) -> NestedPlan {
    let mut planner = Planner { root, now, then, plan: NestedPlan::default() };
    for (dir, rules) in
        then.repos.iter().filter(|(dir, _)| scope.reaches(dir) && !skipped.contains(&dir))
    {
        if dir.is_root() {
            planner.check_root(rules);
        } else if !planner.is_left_alone(dir)
            && let Err(error) = planner.check_repo(dir, rules)
        {
            planner.warn(format!(
                "the repo in {dir} could not be checked ({error}); run `git -C {} status`",
                quoted(dir)
            ));
        }
    }
    for (dir, reason) in &then.omitted {
        if *reason == Reason::Worktree && scope.reaches(dir) {
            planner.check_worktree(dir);
        }
    }
    planner.plan
}

impl Planner<'_> {
    fn warn(&mut self, warning: String) {
        self.plan.warnings.push(warning);
    }

    /// A restore does not reach into a repo that is new, or on another branch.
    fn is_left_alone(&self, dir: &RelPath) -> bool {
        dir.ancestors().any(|outer| {
            let branch = |context: &Context| Some(context.repo_at(&outer)?.head.branch.clone());
            branch(self.now).is_some() && branch(self.now) != branch(self.then)
        })
    }

    fn check_root(&mut self, then: &RepoRules) {
        let Some(own) = named_git_dir(self.root, then) else { return };
        if GitDirs::find(self.root).is_none() && own.is_dir() {
            let line = shell_word(&format!("gitdir: {}", own.display()));
            self.warn(format!(
                "the .git file of this worktree is gone, and is not restored; `echo {} >.git` brings it back",
                escape(line)
            ));
        }
    }

    fn check_worktree(&mut self, dir: &RelPath) {
        let top = dir.on_disk(self.root);
        if !top.is_dir() {
            self.warn(format!(
                "the linked worktree {dir} is gone, and is not restored; `git worktree add -f {} BRANCH` makes it again",
                quoted(dir)
            ));
        } else if GitDirs::find(&top).is_none() {
            self.warn(format!(
                "the linked worktree {dir} has lost its .git file; run `git worktree repair` in its main repo"
            ));
        }
    }

    fn check_repo(&mut self, dir: &RelPath, then: &RepoRules) -> Result<()> {
        let top = dir.on_disk(self.root);
        let (own, head) = match GitDirs::find(&top).filter(|git| git.own.is_dir()) {
            Some(git) => match self.now.repo_at(dir) {
                Some(now) => (git.own, now.head.clone()),
                None => (git.own.clone(), git.read(|git| git.head())?),
            },
            None => match self.plan_git_file(dir, then)? {
                Some(found) => found,
                None => {
                    self.warn(self.missing_repo_warning(dir, then));
                    return Ok(());
                }
            },
        };
        if let Some(mut warning) = moved_head_warning(dir, &head, &then.head) {
            if let (Some(git), Some(commit)) = (GitDirs::find(&top), &then.head.head)
                && !git.has_commit(commit)
            {
                let commit = escape(short_commit(commit));
                warning += &format!(
                    ". Git has dropped that commit, so first run `ckptctl recover {commit}`"
                );
            }
            self.warn(warning);
        }
        if let Some(now) = self.now.repo_at(dir) {
            self.check_work_in_progress(dir, now, then);
        }
        self.check_configuration(dir, &own)
    }

    fn check_work_in_progress(&mut self, dir: &RelPath, now: &RepoRules, then: &RepoRules) {
        // The digest is missing in a checkpoint of release 0.1, and where git failed.
        if now.index_digest.is_none() || then.index_digest.is_none() {
            return;
        }
        if now.operation != then.operation {
            if let Some(operation) = now.operation {
                let quit = operation.quit_command();
                self.warn(format!(
                    "the {operation} in {dir} stays in progress; `{quit}` there ends it"
                ));
            }
            if let Some(operation) = then.operation {
                self.warn(format!("the {operation} that was in progress in {dir} is not resumed"));
            }
        }
        if now.index_digest != then.index_digest && now.head == then.head {
            self.warn(format!(
                "what was staged in {dir} is not restored; see `git -C {} status`",
                quoted(dir)
            ));
        }
    }

    /// Plans to put a submodule's `.git` file back. Returns the git directory that it names, and
    /// the HEAD there.
    fn plan_git_file(
        &mut self,
        dir: &RelPath,
        then: &RepoRules,
    ) -> Result<Option<(PathBuf, Head)>> {
        let top = dir.on_disk(self.root);
        let (Some(text), Some(own)) = (&then.git_file, named_git_dir(&top, then)) else {
            return Ok(None);
        };
        if !own.join("HEAD").is_file() || top.join(".git").symlink_metadata().is_ok() {
            return Ok(None);
        }
        // Its own directory may not exist yet, so git runs in the root.
        let git = GitDirs { worktree: self.root.into(), own: own.clone(), common: own.clone() };
        // After `git mv`, the git directory serves another path.
        if let Some(served) = config_value(&git, "core.worktree".into())?
            && canonical(&own.join(served)) != canonical(&top)
        {
            return Ok(None);
        }
        let head = Plumbing::new(&git, &TimeBudget::for_reading(&git)).head()?;
        let dirs = std::iter::once(dir.clone()).chain(dir.ancestors());
        let made = dirs.take_while(|dir| dir.on_disk(self.root).symlink_metadata().is_err()).last();
        let file = GitFileChange { dir: dir.clone(), text: text.clone(), present: true, made };
        self.plan.git_files.push(file);
        Ok(Some((own, head)))
    }

    /// The nearest repo above, and the start of a git command that runs in it.
    fn outer_repo(&self, dir: &RelPath) -> Option<(RelPath, String)> {
        let mut above = dir.ancestors().chain([RelPath::root()]);
        let outer = above.find(|outer| self.then.repo_at(outer).is_some())?;
        let git = if outer.is_root() { "git".into() } else { format!("git -C {}", quoted(&outer)) };
        Some((outer, git))
    }

    fn missing_repo_warning(&self, dir: &RelPath, then: &RepoRules) -> String {
        let what = format!("{dir}/.git is gone, and is not restored ({dir} was on {})", then.head);
        if let Some((outer, git)) = self.outer_repo(dir).filter(|_| then.git_file.is_some()) {
            let inside = quoted(&RelPath::new(dir.strip(&outer).unwrap_or_default()));
            return format!(
                "{what}; move {dir} aside, run `{git} submodule update --init {inside}`, and restore again"
            );
        }
        format!(
            "{what}; move {dir} aside, run `git clone URL {0}` or `git init {0}`, and restore again",
            quoted(dir)
        )
    }

    /// `git submodule deinit` takes a submodule out of the outer repo's configuration.
    fn check_configuration(&mut self, dir: &RelPath, own: &Path) -> Result<()> {
        let Some((outer, command)) = self.outer_repo(dir) else { return Ok(()) };
        let outer_top = outer.on_disk(self.root);
        let found = GitDirs::find(&outer_top).or_else(|| {
            let own = named_git_dir(&outer_top, self.then.repo_at(&outer)?)?;
            Some(GitDirs { worktree: outer_top.clone(), own: own.clone(), common: own })
        });
        let Some(git) = found else { return Ok(()) };
        let own = canonical(own);
        let Ok(name) = own.strip_prefix(canonical(&git.own).join("modules")) else { return Ok(()) };
        if config_value(&git, format!("submodule.{}.url", name.display()))?.is_none() {
            let inside = quoted(&RelPath::new(dir.strip(&outer).unwrap_or_default()));
            self.warn(format!(
                "the submodule {dir} is not in git's configuration; run `{command} submodule init {inside}`"
            ));
        }
        Ok(())
    }
}

fn moved_head_warning(dir: &RelPath, now: &Head, then: &Head) -> Option<String> {
    let commit = escape(short_commit(then.head.as_ref()?));
    let git = format!("git -C {}", quoted(dir));
    if now == then {
        return None;
    }
    let advice = if now.branch == then.branch {
        format!("`{git} reset {commit}` moves it back")
    } else {
        let name = then.branch.as_ref().map_or(commit, |branch| escape(shell_word(branch)));
        format!("run `{git} checkout {name}`, and restore again")
    };
    Some(format!("the repo in {dir} was on {then} and stays on {now}; {advice}"))
}

/// The git directory that a repo's `.git` file named.
fn named_git_dir(top: &Path, rules: &RepoRules) -> Option<PathBuf> {
    let target = rules.git_file.as_ref()?.strip_prefix(b"gitdir:")?.trim_ascii();
    Some(without_dots(&top.join(OsStr::from_bytes(target))))
}

fn config_value(git: &GitDirs, key: String) -> Result<Option<String>> {
    let file = git.common.join("config");
    read_with_timeout(git, &TimeBudget::for_reading(git), move || value_in_file(&file, &key))
}

fn canonical(path: &Path) -> PathBuf {
    real_path(&without_dots(path))
}

fn quoted(path: &RelPath) -> String {
    shell_word(&path.to_string())
}
