//! Reads a repo through libgit2.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ckpt_api::Head;
use git2::{Config, ConfigLevel, ErrorCode, ObjectType, Oid, Repository, RepositoryOpenFlags};

use super::index::{self, Index};
use super::{
    ChangedFile, Commit, EachBlob, GitDirs, IndexEntry, Reader, ReflogEntry, Settings, delta,
    failure,
};
use crate::error::{Error, Result};
use crate::model::{RelPath, Staged};

/// Also starts the library, which not every function of git2 does by itself.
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
        Repository::open_ext(&git.worktree, RepositoryOpenFlags::NO_SEARCH, no_ceilings)
            .map(Self)
            .map_err(failed)
    }

    fn commit(&self, id: &str) -> Result<git2::Commit<'_>, git2::Error> {
        self.0.find_commit(Oid::from_str(id)?)
    }

    /// A commit's files, and the directories that were not opened because `known` has their ids.
    fn files_apart_from(
        &self,
        commit: &str,
        known: &HashMap<RelPath, Vec<u8>>,
    ) -> Result<(Vec<IndexEntry>, Vec<RelPath>)> {
        let (mut files, mut unchanged) = (Vec::new(), Vec::new());
        let root = self.commit(commit).map_err(failed)?.tree_id();
        let mut unread = vec![(RelPath::root(), root)];
        while let Some((dir, id)) = unread.pop() {
            if known.get(&dir).is_some_and(|known| known == id.as_bytes()) {
                unchanged.push(dir);
                continue;
            }
            for entry in &self.0.find_tree(id).map_err(failed)? {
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
        let config = self.0.config().map_err(failed)?;
        if differs_from_git(&config)? {
            return Err(failure("only git itself can read this configuration"));
        }
        settings_in(&config)
    }

    fn head(&self) -> Result<Head> {
        let head = self.0.find_reference("HEAD").map_err(failed)?;
        let branch =
            head.symbolic_target_bytes().and_then(|name| name.strip_prefix(b"refs/heads/"));
        Ok(Head {
            branch: branch.map(lossy),
            head: found(self.0.refname_to_id("HEAD"))?.map(|id| id.to_string()),
        })
    }

    fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        Ok(found(self.0.refname_to_id(&format!("refs/heads/{branch}")))?.map(|id| id.to_string()))
    }

    fn has_commit(&self, commit: &str) -> Result<bool> {
        Ok(found(self.commit(commit))?.is_some())
    }

    fn index(&self) -> Result<Index> {
        index::read(&self.0.path().join("index"))
    }

    fn staged(&self, commit: &str, index: Index) -> Result<Vec<Staged>> {
        let (files, unchanged) = self.files_apart_from(commit, &index.trees)?;
        Ok(delta::index_delta(files, delta::outside(index.entries, &unchanged)))
    }

    fn files_of(&self, commit: &str) -> Result<Vec<IndexEntry>> {
        Ok(self.files_apart_from(commit, &HashMap::new())?.0)
    }

    fn blobs(&self, oids: &[&str], max_size: u64, each: &mut EachBlob<'_>) -> Result<()> {
        let odb = self.0.odb().map_err(failed)?;
        for text in oids {
            let oid = Oid::from_str(text).map_err(failed)?;
            if found(odb.read_header(oid))?.is_some_and(|(size, _)| size as u64 <= max_size) {
                each(text, odb.read(oid).map_err(failed)?.data().to_vec())?;
            }
        }
        Ok(())
    }

    fn reflog(&self, limit: usize) -> Result<Vec<ReflogEntry>> {
        // libgit2 creates a reflog that it is asked to read and does not find.
        if !self.0.reference_has_log("HEAD").map_err(failed)? {
            return Ok(Vec::new());
        }
        let log = self.0.reflog("HEAD").map_err(failed)?;
        let moves = log.iter().take(limit).map(|entry| ReflogEntry {
            to: entry.id_new().to_string(),
            at: entry.committer().when().seconds(),
            message: lossy(entry.message_bytes().unwrap_or_default()),
        });
        Ok(moves.collect())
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
            walk.take(limit)
                .map(|id| self.0.find_commit(id?).map(describe))
                .collect::<Result<_, _>>()
        };
        list().map_err(failed)
    }

    fn changes(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
        let tree = |id| self.commit(id).and_then(|commit| commit.tree()).map_err(failed);
        let diff = self.0.diff_tree_to_tree(Some(&tree(from)?), Some(&tree(to)?), None);
        let blob = |file: git2::DiffFile<'_>| file.exists().then(|| file.id().to_string());
        let changed = |delta: git2::DiffDelta<'_>| ChangedFile {
            path: RelPath::new(delta.new_file().path_bytes().unwrap_or_default()),
            before: blob(delta.old_file()),
            after: blob(delta.new_file()),
        };
        Ok(diff.map_err(failed)?.deltas().map(changed).collect())
    }

    fn uncommitted(&self) -> Result<Vec<RelPath>> {
        if self.settings()?.sparse {
            return Err(failure("libgit2 takes the files outside a sparse checkout for deleted"));
        }
        // libgit2 is shown no index that has not proved harmless.
        self.index()?;
        let statuses = self
            .0
            .statuses(Some(
                git2::StatusOptions::new().include_untracked(true).exclude_submodules(true),
            ))
            .map_err(failed)?;
        Ok(statuses.iter().map(|entry| RelPath::new(entry.path_bytes())).collect())
    }

    fn ancestor(&self, commit: &str, limit: usize) -> Result<String> {
        let line = std::iter::successors(Some(self.commit(commit).map_err(failed)?), |child| {
            child.parent(0).ok()
        });
        Ok(line.take(limit).last().map_or_else(|| commit.into(), |oldest| oldest.id().to_string()))
    }
}

fn settings_in(config: &Config) -> Result<Settings> {
    let flag = |key| found(config.get_bool(key)).map(Option::unwrap_or_default);
    Ok(Settings {
        excludes_file: found(config.get_path("core.excludesfile"))?,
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
    let mut includes = config.entries(Some(r"^includeif\.hasconfig:")).map_err(failed)?;
    Ok(includes.next().is_some())
}

/// The settings in these files, of which the last wins. It needs no repo that can be opened.
pub fn settings_in_files(files: &[PathBuf]) -> Result<Settings> {
    let mut config = Config::new().map_err(failed)?;
    let levels = [
        ConfigLevel::System,
        ConfigLevel::XDG,
        ConfigLevel::Global,
        ConfigLevel::Local,
        ConfigLevel::App,
    ];
    for (file, level) in files.iter().filter(|file| file.is_file()).zip(levels) {
        config.add_file(file, level, false).map_err(failed)?;
    }
    settings_in(&config)
}

/// One value in one configuration file.
pub fn value_in_file(file: &Path, key: &str) -> Result<Option<String>> {
    found(Config::open(file).and_then(|config| config.get_string(key)))
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn found<T>(outcome: Result<T, git2::Error>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if cause.code() == ErrorCode::NotFound => Ok(None),
        other => other.map(Some).map_err(failed),
    }
}

fn failed(cause: git2::Error) -> Error {
    Error::Libgit { source: cause.into() }
}
