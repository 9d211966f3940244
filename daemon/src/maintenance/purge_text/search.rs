//! Finds the files in checkpoints that hold a text. Each content and each directory is read once.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use bstr::Finder;
use ckpt_api::{Code, Holder, TextHolder, text};
use ckpt_core::commits::pack_contents::{PackContents, TextMatches, git_repos_in};
use ckpt_core::model::{GitRepoKey, GitState, ObjectId, Record, RelPath, RepoRefs, SnapshotRefs};
use ckpt_core::store::{GcGuard, Object, Role};

use super::secret::Secret;
use crate::error::{Error, Result};
use crate::repos::{Daemon, Repo};

const MAX_LISTED: usize = 100;

type Paths = Rc<[RelPath]>;

struct Search<'a> {
    daemon: &'a Daemon,
    guard: GcGuard<'a>,
    finders: Vec<Finder<'static>>,
    /// Whether each content holds the text.
    contents: HashMap<ObjectId, bool>,
    /// The paths that hold it below each tree or git state, up to one more than is listed.
    paths: HashMap<Object, Paths>,
    /// Whether each git state holds it, other than in a staged file.
    git_states: HashMap<ObjectId, bool>,
    unreadable: HashSet<ObjectId>,
}

/// The files, and warnings about what else holds the text or could not be searched.
pub fn files_holding(daemon: &Daemon, secret: &Secret) -> Result<(Vec<TextHolder>, Vec<String>)> {
    let mut search = Search::new(daemon, secret);
    let mut files = Vec::new();
    let mut warnings = Vec::new();
    for repo in daemon.registry.all() {
        let mut seen = HashSet::new();
        let mut in_git_state = Vec::new();
        let records = daemon.store.all_checkpoints(&repo.id)?;
        for record in &records {
            for root in record.snapshot.roots_of_files() {
                for path in search.paths_below(root)?.iter() {
                    if files.len() <= MAX_LISTED && seen.insert(path.clone()) {
                        files.push(holder(&repo, record, path, secret));
                    }
                }
            }
            if search.is_in_git_state(record.snapshot.git)?
                || search.is_in_refs(record.snapshot.refs)?
            {
                in_git_state.push(record.short_id().to_owned());
            }
        }
        let git_repos = match git_repos_in(&search.guard, &records) {
            // The search of those refs has counted them as unreadable.
            Err(error) if error.is_lost() => Default::default(),
            found => found?,
        };
        for ((dir, key), record) in git_repos {
            let matches = match search.in_saved_commits(key) {
                Err(error) if error.is_lost() => {
                    warnings.push(format!(
                        "the saved commits of {} could not be searched. Run `ckptctl check`.",
                        repo.root().display()
                    ));
                    continue;
                }
                matches => matches?,
            };
            for path in matches.paths.iter().map(|path| dir.join(path.as_bytes())) {
                if files.len() <= MAX_LISTED && seen.insert(path.clone()) {
                    files.push(holder(&repo, record, &path, secret));
                }
            }
            if !matches.messages.is_empty() {
                let commits: Vec<&str> = matches
                    .messages
                    .iter()
                    .take(MAX_LISTED)
                    .map(|id| text::short_commit(id))
                    .collect();
                warnings.push(format!(
                    "it stays in the message of the saved commit {} of {}. That goes with the last checkpoint whose history has it, or when a file of that commit is purged.",
                    commits.join(", "),
                    dir.on_disk(&repo.root()).display()
                ));
            }
        }
        if !in_git_state.is_empty() {
            warnings.push(format!(
                "it stays in git's state, such as a branch's name or a merge's message, in {}. `ckptctl delete {} --repo {}` removes that.",
                text::count(in_git_state.len(), "checkpoint"),
                in_git_state.join(" "),
                repo.id
            ));
        }
    }
    if files.len() > MAX_LISTED {
        files.truncate(MAX_LISTED);
        warnings
            .push("more files hold it than are listed. Purge these, then run this again.".into());
    }
    if !search.unreadable.is_empty() {
        let objects = text::count(search.unreadable.len(), "stored object");
        warnings.push(format!("{objects} could not be searched. Run `ckptctl check`."));
    }
    Ok((files, warnings))
}

fn holder(repo: &Repo, record: &Record, path: &RelPath, secret: &Secret) -> TextHolder {
    let mut path = path.to_wire();
    if secret.erase(&mut path.path) {
        path.path_b64 = None;
    }
    let prefix = if path.path.starts_with('-') { "./" } else { "" };
    let word = text::shell_word(&format!("{prefix}{}", path.path));
    let file = Holder { repo: repo.to_wire(), checkpoint: record.id.0.clone(), path };
    TextHolder::new(file, format!("ckptctl purge {word} --repo {}", repo.id))
}

impl<'a> Search<'a> {
    fn new(daemon: &'a Daemon, secret: &Secret) -> Self {
        let mut finders = Vec::new();
        for form in secret.whole_forms() {
            let utf16: Vec<u8> = form.encode_utf16().flat_map(u16::to_le_bytes).collect();
            finders.push(Finder::new(form).into_owned());
            finders.push(Finder::new(&utf16).into_owned());
        }
        Self {
            daemon,
            guard: daemon.store.gc_guard(),
            finders,
            contents: HashMap::new(),
            paths: HashMap::new(),
            git_states: HashMap::new(),
            unreadable: HashSet::new(),
        }
    }

    fn is_in(&self, bytes: &[u8]) -> bool {
        self.finders.iter().any(|finder| finder.find(bytes).is_some())
    }

    /// Damage must not keep a secret from being erased everywhere else.
    fn unless_damaged<T: Default>(
        &mut self,
        id: ObjectId,
        read: Result<T, impl Into<Error>>,
    ) -> Result<T> {
        match read.map_err(Into::into) {
            Err(error) if matches!(error.code, Code::Damaged | Code::Missing) => {
                self.unreadable.insert(id);
                Ok(T::default())
            }
            other => other,
        }
    }

    fn paths_below(&mut self, object: Object) -> Result<Paths> {
        if let Some(known) = self.paths.get(&object) {
            return Ok(known.clone());
        }
        let mut paths = Vec::new();
        for reference in self.unless_damaged(object.id, self.guard.references(object))? {
            if paths.len() > MAX_LISTED {
                break;
            }
            let path = RelPath::new(&*reference.path);
            let child = reference.object;
            let is_in_name = object.role == Role::Tree && self.is_in(path.as_bytes());
            if is_in_name || (child.is_file() && self.is_in_file(child.id)?) {
                paths.push(path);
            } else if !child.is_file() {
                let below = self.paths_below(child)?;
                paths.extend(below.iter().map(|below| path.join(below.as_bytes())));
            }
        }
        paths.truncate(MAX_LISTED + 1);
        Ok(self.paths.entry(object).or_insert(paths.into()).clone())
    }

    fn in_saved_commits(&self, key: GitRepoKey) -> ckpt_core::Result<TextMatches> {
        match PackContents::of_repo(&self.guard, key)? {
            Some(contents) => contents.search(self.longest_form(), &|bytes| self.is_in(bytes)),
            None => Ok(TextMatches::default()),
        }
    }

    fn longest_form(&self) -> usize {
        self.finders.iter().map(|finder| finder.needle().len()).max().unwrap_or(0)
    }

    /// Searches the names of refs, the messages of stashes and the URLs of remotes.
    fn is_in_refs(&mut self, id: Option<ObjectId>) -> Result<bool> {
        let Some(id) = id else { return Ok(false) };
        let mut records = Vec::new();
        for (_, repo) in self.unless_damaged(id, self.guard.json::<SnapshotRefs>(id))?.0 {
            if let Some(refs) =
                self.unless_damaged(repo, self.guard.json::<RepoRefs>(repo).map(Some))?
            {
                records.extend([repo, refs.setup].into_iter().chain(refs.local).chain(refs.remote));
            }
        }
        records.into_iter().try_fold(false, |found, id| Ok(found || self.is_in_file(id)?))
    }

    fn is_in_git_state(&mut self, id: Option<ObjectId>) -> Result<bool> {
        let Some(id) = id else { return Ok(false) };
        if let Some(known) = self.git_states.get(&id) {
            return Ok(*known);
        }
        let state: GitState = self.unless_damaged(id, self.guard.json(id))?;
        let holds_it = state.head.branch.iter().any(|branch| self.is_in(branch.as_bytes()))
            || state.merge.values().any(|file| self.is_in(file));
        self.git_states.insert(id, holds_it);
        Ok(holds_it)
    }

    fn is_in_file(&mut self, id: ObjectId) -> Result<bool> {
        if let Some(known) = self.contents.get(&id) {
            return Ok(*known);
        }
        let holds_it = self.unless_damaged(id, self.search_file(id))?;
        self.contents.insert(id, holds_it);
        Ok(holds_it)
    }

    fn search_file(&self, id: ObjectId) -> Result<bool> {
        let longest = self.longest_form();
        let mut window = Vec::new();
        for chunk in self.guard.content(id)? {
            // Nothing has been changed yet, so a stop need not wait for the search.
            self.daemon.stop.check_waiting()?;
            // The text may span two chunks.
            window.drain(..window.len().saturating_sub(longest));
            window.extend(chunk?);
            if self.is_in(&window) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
