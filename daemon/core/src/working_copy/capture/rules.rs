//! Decides what a checkpoint holds. Nothing here touches the disk.

use std::collections::HashMap;
use std::sync::Arc;

use ckpt_api::Reason;

use super::patterns::{Line, Patterns, RescuePatterns};
use crate::error::Result;
use crate::git::Tracked;
use crate::model::{MAX_DEPTH, RelPath, RepoRules, is_git_name, is_other_vcs_name};
use crate::working_copy::observed::ObservedPaths;

pub(crate) const IGNORE_FILE: &[u8] = b".gitignore";
/// A directory that holds one of these is a cache.
pub(super) const CACHE_TAG_FILES: [&[u8]; 2] = [b"CACHEDIR.TAG", b"pyvenv.cfg"];

/// A directory that holds all of these is a git directory, whatever it is called.
pub(super) const GIT_DIR_ENTRIES: [&[u8]; 3] = [b"HEAD", b"objects", b"refs"];

/// The starts and ends of the names of editors' swap, lock and backup files.
const EDITOR_FILES: [(&str, &str); 13] = [
    // Backups of Vim, Emacs, nano and JetBrains' editors.
    ("", "~"),
    ("", "___jb_tmp___"),
    ("", "___jb_old___"),
    // Vim and nano. If `.swp` is taken, Vim goes back through the alphabet.
    (".", ".swp"),
    (".", ".swo"),
    (".", ".swn"),
    (".", ".swx"),
    // Emacs.
    ("#", "#"),
    (".#", ""),
    // Kate, gedit, LibreOffice and Microsoft Office.
    (".", ".kate-swp"),
    (".goutputstream-", ""),
    (".~lock.", "#"),
    ("~$", ""),
];

fn is_editor_file(name: &[u8]) -> bool {
    EDITOR_FILES.iter().any(|(start, end)| {
        name.len() > start.len() + end.len()
            && name.starts_with(start.as_bytes())
            && name.ends_with(end.as_bytes())
    })
}

/// The rules that come from the configuration.
#[derive(Debug, Default)]
pub struct Policy {
    exclude: Patterns,
    rescue: RescuePatterns,
    context_files: Vec<RelPath>,
    own_dirs: Vec<RelPath>,
    pub observed: Arc<ObservedPaths>,
}

impl Policy {
    pub(crate) fn new(
        exclude: &[String],
        rescue: &[String],
        context_files: &[String],
        own_dirs: Vec<RelPath>,
    ) -> Self {
        Self {
            exclude: Patterns::parse(exclude.join("\n")),
            rescue: RescuePatterns::new(rescue),
            context_files: context_files.iter().map(RelPath::new).collect(),
            own_dirs,
            observed: Arc::default(),
        }
    }

    /// Makes scans list the observed files too, even in ignored directories.
    pub(crate) fn with_observed(self, observed: Arc<ObservedPaths>) -> Self {
        Self { observed, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Capture,
    /// An ignored file that is worth keeping.
    Rescue,
    /// A directory that is left out, but must be entered for the tracked or rescued files in it.
    Descend(Reason),
    LeaveOut(Reason),
}

/// What one directory adds to the rules from above it.
#[derive(Clone, Default)]
pub(crate) struct DirRules {
    pub ignore_file: Option<Arc<Patterns>>,
    /// Set at the top of a git repo.
    pub repo: Option<(RepoRules, Arc<Tracked>)>,
    /// Why the directory is left out, if it is.
    pub excluded_because: Option<Reason>,
}

/// The rules in force in one directory.
#[derive(Clone)]
pub(crate) struct Rules<'a> {
    policy: &'a Policy,
    /// Outermost first, each with the directory that it is relative to.
    ignores: Vec<IgnoreSource>,
    tracked: Option<(RelPath, Arc<Tracked>)>,
    ignore_case: bool,
    excluded_because: Option<Reason>,
}

#[derive(Clone)]
struct IgnoreSource {
    dir: RelPath,
    patterns: Arc<Patterns>,
    is_gitignore: bool,
}

impl<'a> Rules<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            ignores: Vec::new(),
            tracked: None,
            ignore_case: false,
            excluded_because: None,
        }
    }

    pub fn enter(&self, dir: &RelPath, own: DirRules) -> Self {
        let mut rules = Self { excluded_because: own.excluded_because, ..self.clone() };
        if let Some((repo, tracked)) = own.repo {
            let patterns = Arc::new(Patterns::parse(repo.excludes));
            rules.ignores = vec![IgnoreSource { dir: dir.clone(), patterns, is_gitignore: false }];
            rules.tracked = Some((dir.clone(), tracked));
            rules.ignore_case = repo.ignore_case;
        }
        if let Some(patterns) = own.ignore_file {
            rules.ignores.push(IgnoreSource { dir: dir.clone(), patterns, is_gitignore: true });
        }
        rules
    }

    /// Why this directory is left out, if it is.
    pub fn excluded_because(&self) -> Option<Reason> {
        self.excluded_because
    }

    /// Judges a path directly inside this directory.
    pub fn judge(&self, path: &RelPath, is_dir: bool) -> Verdict {
        if let Some(reason) = self.unconditional_exclusion(path, is_dir) {
            return Verdict::LeaveOut(reason);
        }
        if self.is_always_saved(path, is_dir) {
            return Verdict::Capture;
        }
        if !is_dir && is_editor_file(path.name()) {
            return Verdict::LeaveOut(self.excluded_because.unwrap_or(Reason::EditorFile));
        }
        let ignored = || self.ignored_by(path, is_dir).map(|_| Reason::Ignored);
        let cache = (is_dir && path.name() == b"node_modules").then_some(Reason::Cache);
        let Some(reason) = self.excluded_because.or_else(ignored).or(cache) else {
            return Verdict::Capture;
        };
        if !is_dir {
            let rescued =
                self.policy.rescue.matches(path.as_bytes(), self.excluded_because.is_some());
            return if rescued { Verdict::Rescue } else { Verdict::LeaveOut(reason) };
        }
        let has_exceptions =
            self.in_repo(path).is_some_and(|(all, path)| all.has_files_under(path))
                || self.policy.context_files.iter().any(|file| file.is_within(path))
                || self.policy.rescue.reaches_into(path.as_bytes())
                || self.policy.observed.may_match_below(path);
        if has_exceptions { Verdict::Descend(reason) } else { Verdict::LeaveOut(reason) }
    }

    pub fn is_always_saved(&self, path: &RelPath, is_dir: bool) -> bool {
        self.policy.context_files.contains(path)
            || self.in_repo(path).is_some_and(|(all, path)| all.is_tracked(path, is_dir))
    }

    /// What the git repo around a path tracks, and the path within that repo.
    fn in_repo<'p>(&self, path: &'p RelPath) -> Option<(&Tracked, &'p [u8])> {
        self.tracked.as_ref().and_then(|(top, tracked)| Some((&**tracked, path.strip(top)?)))
    }

    /// Why a path is left out even if it is tracked or rescued.
    fn unconditional_exclusion(&self, path: &RelPath, is_dir: bool) -> Option<Reason> {
        if self.excluded_because == Some(Reason::Worktree) {
            Some(Reason::Worktree)
        } else if is_git_name(path.name()) {
            Some(Reason::GitDirectory)
        } else if is_dir && is_other_vcs_name(path.name()) {
            Some(Reason::VersionControl)
        } else if self.policy.own_dirs.contains(path) {
            Some(Reason::OwnDirectory)
        } else if self.policy.exclude.selects(path.as_bytes(), is_dir) == Some(true) {
            Some(Reason::Excluded)
        } else {
            (is_dir && path.names().count() > MAX_DEPTH).then_some(Reason::TooDeep)
        }
    }

    fn ignored_by(&self, path: &RelPath, is_dir: bool) -> Option<(&IgnoreSource, &Line)> {
        for source in self.ignores.iter().rev() {
            let Some(relative) = path.strip(&source.dir) else { continue };
            if let Some(line) = source.patterns.last_match(relative, is_dir, self.ignore_case) {
                return (!line.pattern.is_negative()).then_some((source, line));
            }
        }
        None
    }

    /// Names the rule that ignores a path.
    pub fn ignoring_rule(&self, path: &RelPath, is_dir: bool) -> Option<String> {
        let (source, Line { pattern, number }) = self.ignored_by(path, is_dir)?;
        Some(if source.is_gitignore {
            format!("`{pattern}` in {}, line {number}", source.dir.join(IGNORE_FILE))
        } else {
            format!("`{pattern}` in git's info/exclude or core.excludesFile")
        })
    }
}

/// Judges paths at any depth, given a way to learn about the directories above them.
pub(crate) struct RuleCache<'a, F> {
    outside: Rules<'a>,
    read_dir_rules: F,
    /// A directory's rules, or why nothing in it is captured.
    known: HashMap<RelPath, Result<Arc<Rules<'a>>, Reason>>,
}

impl<'a, F: FnMut(&RelPath) -> Result<DirRules>> RuleCache<'a, F> {
    pub fn new(policy: &'a Policy, read_dir_rules: F) -> Self {
        Self { outside: Rules::new(policy), read_dir_rules, known: HashMap::new() }
    }

    pub fn judge(&mut self, path: &RelPath, is_dir: bool) -> Result<Verdict> {
        Ok(match self.rules_in(&path.parent())? {
            Ok(rules) => rules.judge(path, is_dir),
            Err(reason) => Verdict::LeaveOut(reason),
        })
    }

    pub fn rules_in(&mut self, dir: &RelPath) -> Result<Result<Arc<Rules<'a>>, Reason>> {
        if let Some(known) = self.known.get(dir) {
            return Ok(known.clone());
        }
        let rules = if dir.is_root() {
            Ok(Arc::new(self.outside.enter(dir, (self.read_dir_rules)(dir)?)))
        } else {
            match (self.judge(dir, true)?, self.rules_in(&dir.parent())?) {
                (Verdict::LeaveOut(reason), _) | (_, Err(reason)) => Err(reason),
                (Verdict::Descend(reason), Ok(outer)) => {
                    let own = DirRules { excluded_because: Some(reason), ..DirRules::default() };
                    Ok(Arc::new(outer.enter(dir, own)))
                }
                (_, Ok(outer)) => Ok(Arc::new(outer.enter(dir, (self.read_dir_rules)(dir)?))),
            }
        };
        self.known.insert(dir.clone(), rules.clone());
        Ok(rules)
    }
}
