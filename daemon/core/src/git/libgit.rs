//! Reads a repo through libgit2.

use std::path::{Path, PathBuf};

use ckpt_api::Head;
use git2::{Config, ConfigLevel, ErrorCode, ObjectType, Oid, Repository, RepositoryOpenFlags};

use super::config::Settings;
use super::delta;
use super::dirs::GitDirs;
use super::history::{ChangedFile, Commit, ReflogEntry};
use super::index::{self, CachedTrees, Index, IndexEntry};
use super::plain_index::{KnownPaths, PlainIndex};
use super::reader::{EachBlob, Reader};
use crate::error::{Error, Result};
use crate::model::{RelPath, Staged};

/// Sets libgit2's options. That also initializes it, which not every function of git2 does.
pub fn set_up_libgit() {
    // Each object is read once, so a cache would only take memory.
    git2::opts::enable_caching(false);
    git2::opts::strict_hash_verification(false);
}

pub struct Libgit(Repository);

impl Libgit {
    pub fn open(git: &GitDirs) -> Result<Self> {
        set_up_libgit();
        let no_ceilings = std::iter::empty::<&std::ffi::OsStr>();
        let repo = Repository::open_ext(&git.worktree, RepositoryOpenFlags::NO_SEARCH, no_ceilings);
        repo.map(Self).map_err(libgit_error)
    }

    fn commit(&self, id: &str) -> Result<git2::Commit<'_>, git2::Error> {
        self.0.find_commit(Oid::from_str(id)?)
    }

    /// A commit's files, and the directories that were not opened because `known` has their ids.
    fn files_outside_known_trees(
        &self,
        commit: &str,
        known: &CachedTrees,
    ) -> Result<(Vec<IndexEntry>, Vec<RelPath>)> {
        let (mut files, mut unchanged) = (Vec::new(), Vec::new());
        let root = self.commit(commit).map_err(libgit_error)?.tree_id();
        let mut unread = vec![(RelPath::root(), root)];
        while let Some((dir, id)) = unread.pop() {
            if known.get(&dir).is_some_and(|known| known == id.as_bytes()) {
                unchanged.push(dir);
                continue;
            }
            for entry in &self.0.find_tree(id).map_err(libgit_error)? {
                let path = dir.join(entry.name_bytes());
                if entry.kind() == Some(ObjectType::Tree) {
                    unread.push((path, entry.id()));
                } else {
                    let (mode, oid) = (entry.filemode() as u32, entry.id().as_bytes().into());
                    files.push(IndexEntry { path, mode, oid, ..IndexEntry::default() });
                }
            }
        }
        Ok((files, unchanged))
    }
}

impl Reader for Libgit {
    fn settings(&self) -> Result<Settings> {
        let config = self.0.config().map_err(libgit_error)?;
        if differs_from_git(&config)? {
            return Err(Error::git("only git itself can read this configuration"));
        }
        settings_in(&config)
    }

    fn head(&self) -> Result<Head> {
        let head = self.0.find_reference("HEAD").map_err(libgit_error)?;
        let branch =
            head.symbolic_target_bytes().and_then(|name| name.strip_prefix(b"refs/heads/"));
        Ok(Head {
            branch: branch.map(lossy),
            head: if_found(self.0.refname_to_id("HEAD"))?.map(|id| id.to_string()),
        })
    }

    fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        Ok(if_found(self.0.refname_to_id(&format!("refs/heads/{branch}")))?
            .map(|id| id.to_string()))
    }

    fn has_commit(&self, commit: &str) -> Result<bool> {
        Ok(if_found(self.commit(commit))?.is_some())
    }

    fn index(&self) -> Result<Index> {
        index::read(&self.0.path().join("index"))
    }

    fn staged(&self, commit: &str, index: Index) -> Result<Vec<Staged>> {
        let (files, unchanged) = self.files_outside_known_trees(commit, &index.trees)?;
        Ok(delta::index_delta(files, delta::without_dirs(index.entries, &unchanged)))
    }

    fn plain_index(&self, known: KnownPaths) -> Result<Option<PlainIndex>> {
        Ok(PlainIndex::read(&self.0.path().join("index"), known))
    }

    fn staged_in_plain(&self, commit: &str, index: PlainIndex) -> Result<Vec<Staged>> {
        let (files, unchanged) = self.files_outside_known_trees(commit, &index.trees)?;
        Ok(delta::index_delta(files, index.entries_outside(&unchanged)))
    }

    fn files_of(&self, commit: &str) -> Result<Vec<IndexEntry>> {
        Ok(self.files_outside_known_trees(commit, &CachedTrees::new())?.0)
    }

    fn blobs(&self, oids: &[&str], max_size: u64, each: &mut EachBlob<'_>) -> Result<()> {
        let odb = self.0.odb().map_err(libgit_error)?;
        for text in oids {
            let oid = Oid::from_str(text).map_err(libgit_error)?;
            if if_found(odb.read_header(oid))?.is_some_and(|(size, _)| size as u64 <= max_size) {
                each(text, odb.read(oid).map_err(libgit_error)?.data().to_vec())?;
            }
        }
        Ok(())
    }

    fn reflog(&self, limit: usize) -> Result<Vec<ReflogEntry>> {
        // libgit2 creates a reflog that it is asked to read and does not find.
        if !self.0.reference_has_log("HEAD").map_err(libgit_error)? {
            return Ok(Vec::new());
        }
        let log = self.0.reflog("HEAD").map_err(libgit_error)?;
        let entries = log.iter().take(limit).map(|entry| ReflogEntry {
            to: entry.id_new().to_string(),
            at: entry.committer().when().seconds(),
            message: lossy(entry.message_bytes().unwrap_or_default()),
        });
        Ok(entries.collect())
    }

    fn commits(&self, from: Option<&str>, to: &str, limit: usize) -> Result<Vec<Commit>> {
        let describe = |commit: git2::Commit<'_>| Commit {
            id: commit.id().to_string(),
            parents: commit.parent_ids().map(|id| id.to_string()).collect(),
            message: lossy(commit.message_bytes()),
            author_email: lossy(commit.author().email_bytes()),
            authored_at: commit.author().when().seconds(),
        };
        let list = || {
            let mut walk = self.0.revwalk()?;
            walk.push(Oid::from_str(to)?)?;
            if let Some(from) = from {
                walk.hide(Oid::from_str(from)?)?;
                walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::TIME)?;
            }
            let commits = walk.take(limit).map(|id| self.0.find_commit(id?).map(describe));
            commits.collect::<Result<_, _>>()
        };
        list().map_err(libgit_error)
    }

    fn changes(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
        let tree = |id| self.commit(id).and_then(|commit| commit.tree()).map_err(libgit_error);
        let diff = self.0.diff_tree_to_tree(Some(&tree(from)?), Some(&tree(to)?), None);
        let blob = |file: git2::DiffFile<'_>| file.exists().then(|| file.id().to_string());
        let changed = |delta: git2::DiffDelta<'_>| ChangedFile {
            path: RelPath::new(delta.new_file().path_bytes().unwrap_or_default()),
            before: blob(delta.old_file()),
            after: blob(delta.new_file()),
        };
        Ok(diff.map_err(libgit_error)?.deltas().map(changed).collect())
    }

    fn uncommitted(&self) -> Result<Vec<RelPath>> {
        if self.settings()?.sparse {
            return Err(Error::git(
                "libgit2 reports the files outside a sparse checkout as deleted",
            ));
        }
        // Our own parser checks the index first, so that libgit2 never reads a malformed one.
        self.index()?;
        let mut options = git2::StatusOptions::new();
        options.include_untracked(true).exclude_submodules(true);
        let statuses = self.0.statuses(Some(&mut options)).map_err(libgit_error)?;
        Ok(statuses.iter().map(|entry| RelPath::new(entry.path_bytes())).collect())
    }

    fn ancestor(&self, commit: &str, limit: usize) -> Result<String> {
        let newest = self.commit(commit).map_err(libgit_error)?;
        let chain = std::iter::successors(Some(newest), |child| child.parent(0).ok());
        let oldest = chain.take(limit).last();
        Ok(oldest.map_or_else(|| commit.into(), |oldest| oldest.id().to_string()))
    }
}

fn settings_in(config: &Config) -> Result<Settings> {
    let flag = |key| if_found(config.get_bool(key)).map(Option::unwrap_or_default);
    Ok(Settings {
        excludes_file: if_found(config.get_path("core.excludesfile"))?,
        ignore_case: flag("core.ignorecase")?,
        precompose_unicode: flag("core.precomposeunicode")?,
        sparse: flag("core.sparsecheckout")?,
        origin: config.get_string("remote.origin.url").ok(),
        email: config.get_string("user.email").ok(),
    })
}

/// libgit2 knows neither the variables that choose configuration files nor `hasconfig:` includes.
fn differs_from_git(config: &Config) -> Result<bool> {
    let is_set = |name| std::env::var_os(name).is_some();
    if is_set("GIT_CONFIG_GLOBAL")
        || is_set("GIT_CONFIG_SYSTEM")
        || (is_set("GIT_CONFIG_NOSYSTEM") && Config::find_system().is_ok())
    {
        return Ok(true);
    }
    let mut includes = config.entries(Some(r"^includeif\.hasconfig:")).map_err(libgit_error)?;
    Ok(includes.next().is_some())
}

/// The settings in these files, of which the last wins. It works even if the repo cannot be opened.
pub fn settings_in_files(files: &[PathBuf]) -> Result<Settings> {
    let mut config = Config::new().map_err(libgit_error)?;
    use ConfigLevel::{App, Global, Local, System, XDG};
    let levels = [System, XDG, Global, Local, App];
    for (file, level) in files.iter().filter(|file| file.is_file()).zip(levels) {
        config.add_file(file, level, false).map_err(libgit_error)?;
    }
    settings_in(&config)
}

/// One value in one configuration file.
pub fn value_in_file(file: &Path, key: &str) -> Result<Option<String>> {
    if_found(Config::open(file).and_then(|config| config.get_string(key)))
}

/// The keys and values in one configuration file and in those that it includes.
pub fn config_entries(file: &Path) -> Result<Vec<(String, String)>> {
    set_up_libgit();
    let mut found = Vec::new();
    if file.is_file() {
        let config = Config::open(file).map_err(libgit_error)?;
        let add = |entry: &git2::ConfigEntry<'_>| {
            let value = if entry.has_value() { lossy(entry.value_bytes()) } else { "true".into() };
            found.push((lossy(entry.name_bytes()), value));
        };
        config.entries(None).and_then(|entries| entries.for_each(add)).map_err(libgit_error)?;
    }
    Ok(found)
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn if_found<T>(outcome: Result<T, git2::Error>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if cause.code() == ErrorCode::NotFound => Ok(None),
        other => other.map(Some).map_err(libgit_error),
    }
}

fn libgit_error(cause: git2::Error) -> Error {
    Error::Libgit { source: cause.into() }
}
