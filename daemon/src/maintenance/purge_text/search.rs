//! Finds the files in checkpoints that hold a text. Each content and each directory is read once.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use bstr::{ByteSlice, Finder};
use ckpt_api::{Code, Holder, TextHolder, text};
use ckpt_core::model::{GitState, ObjectId, Record, RelPath, Trees};
use ckpt_core::store::{Filter, GcGuard};

use super::needle::Needle;
use crate::error::{Error, Result};
use crate::repos::{Daemon, Repo};

const MAX_LISTED: usize = 100;

type Paths = Rc<[Vec<u8>]>;

struct Search<'a> {
    daemon: &'a Daemon,
    guard: GcGuard<'a>,
    finders: Vec<Finder<'static>>,
    /// Whether each content holds the text.
    contents: HashMap<ObjectId, bool>,
    /// The paths below each directory that hold it, up to one more than is listed.
    directories: HashMap<ObjectId, Paths>,
    /// The same for each git state's staged files, and whether the rest of the state holds it.
    git_states: HashMap<ObjectId, (Paths, bool)>,
    unreadable: HashSet<ObjectId>,
}

/// The files, and warnings about what else holds the text or could not be searched.
pub fn files_holding(daemon: &Daemon, needle: &Needle) -> Result<(Vec<TextHolder>, Vec<String>)> {
    let mut search = Search::new(daemon, needle);
    let mut files = Vec::new();
    let mut warnings = Vec::new();
    for repo in daemon.registry.all() {
        let mut seen = HashSet::new();
        let mut in_git_state = Vec::new();
        for record in daemon.store.checkpoints(Filter::repo(&repo.id), u32::MAX)? {
            let in_tree = search.directory(record.snapshot.tree)?;
            let (staged, is_in_git_state) = match record.snapshot.git {
                Some(git) => search.git_state(git)?,
                None => Default::default(),
            };
            for path in in_tree.iter().chain(staged.iter()) {
                if files.len() <= MAX_LISTED && seen.insert(path.clone()) {
                    files.push(holder(&repo, &record, path, needle));
                }
            }
            if is_in_git_state {
                in_git_state.push(record.short_id().to_owned());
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

fn holder(repo: &Repo, record: &Record, path: &[u8], needle: &Needle) -> TextHolder {
    let mut path = RelPath::new(path).to_wire();
    if needle.erase(&mut path.path) {
        path.path_b64 = None;
    }
    let prefix = if path.path.starts_with('-') { "./" } else { "" };
    let word = text::shell_word(&format!("{prefix}{}", path.path));
    let file = Holder { repo: repo.to_wire(), checkpoint: record.id.0.clone(), path };
    TextHolder::new(file, format!("ckptctl purge {word} --repo {}", repo.id))
}

impl<'a> Search<'a> {
    fn new(daemon: &'a Daemon, needle: &Needle) -> Self {
        let mut finders = Vec::new();
        for form in needle.whole_forms() {
            let utf16: Vec<u8> = form.encode_utf16().flat_map(u16::to_le_bytes).collect();
            finders.push(Finder::new(form).into_owned());
            finders.push(Finder::new(&utf16).into_owned());
        }
        Self {
            daemon,
            guard: daemon.store.gc_guard(),
            finders,
            contents: HashMap::new(),
            directories: HashMap::new(),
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

    fn directory(&mut self, id: ObjectId) -> Result<Paths> {
        if let Some(known) = self.directories.get(&id) {
            return Ok(known.clone());
        }
        let tree = self.unless_damaged(id, self.guard.tree(id))?;
        let mut paths = Vec::new();
        for (name, entry) in &tree.0 {
            if paths.len() > MAX_LISTED {
                break;
            }
            if self.is_in(name) {
                paths.push(name.to_vec());
            } else if entry.is_dir() {
                for below in self.directory(entry.id)?.iter() {
                    paths.push([&name[..], b"/", below.as_bytes()].concat());
                }
            } else if self.content(entry.id)? {
                paths.push(name.to_vec());
            }
        }
        paths.truncate(MAX_LISTED + 1);
        let paths: Paths = paths.into();
        self.directories.insert(id, paths.clone());
        Ok(paths)
    }

    fn git_state(&mut self, id: ObjectId) -> Result<(Paths, bool)> {
        if let Some(known) = self.git_states.get(&id) {
            return Ok(known.clone());
        }
        let state: GitState = self.unless_damaged(id, self.guard.json(id))?;
        let mut paths = Vec::new();
        for staged in &state.index {
            for content in staged.entries.iter().filter_map(|entry| entry.content) {
                if self.content(content)? {
                    paths.push(staged.path.as_bytes().to_vec());
                }
            }
        }
        let is_in_branch = state.head.branch.iter().any(|branch| self.is_in(branch.as_bytes()));
        let is_in_merge = state.merge.values().any(|file| self.is_in(file));
        let found = (Rc::from(paths), is_in_branch || is_in_merge);
        self.git_states.insert(id, found.clone());
        Ok(found)
    }

    fn content(&mut self, id: ObjectId) -> Result<bool> {
        if let Some(known) = self.contents.get(&id) {
            return Ok(*known);
        }
        let holds_it = self.unless_damaged(id, self.read_content(id))?;
        self.contents.insert(id, holds_it);
        Ok(holds_it)
    }

    fn read_content(&self, id: ObjectId) -> Result<bool> {
        let longest = self.finders.iter().map(|finder| finder.needle().len()).max().unwrap_or(0);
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
