//! Reads a repo through git's plumbing commands.

mod blobs;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use ckpt_api::Head;

use super::command::{Plumbing, records};
use super::config::Settings;
use super::history::{ChangedFile, Commit, ReflogEntry};
use super::index::{Index, IndexEntry};
use super::operation;
use super::reader::{EachBlob, Reader};
use crate::error::{Error, Result};
use crate::model::{OperationFiles, RelPath};

const TREE_MODE: u32 = 0o040000;

impl Plumbing<'_> {
    fn line(&self, args: &[&str]) -> Result<Option<String>> {
        Ok(self.try_run(args)?.map(|output| output.to_str_lossy().trim_end().to_owned()))
    }

    pub(crate) fn resolve(&self, name: &str) -> Result<Option<String>> {
        self.line(&["rev-parse", "--verify", "--quiet", "--end-of-options", name])
    }

    /// The object id for each name that has one.
    pub(super) fn resolve_all(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<String>>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let input: String = names.iter().flat_map(|name| [name.as_ref(), "\n"]).collect();
        let output =
            self.run_with_input(&["cat-file", "--batch-check=%(objectname)"], input.as_bytes())?;
        let id = |line: &str| (!line.contains(' ')).then(|| line.to_owned());
        Ok(output.to_str_lossy().lines().map(id).collect())
    }

    /// Runs `git log` with a format of three fields, one to a line. The last may span lines.
    fn log<T>(
        &self,
        options: &[&str],
        range: &str,
        limit: usize,
        parse: impl Fn([&str; 3]) -> Option<T>,
    ) -> Result<Vec<T>> {
        let limit = format!("--max-count={limit}");
        let output =
            self.run(&[&["log", "-z", "--no-patch", &limit], options, &[range, "--"]].concat())?;
        let entries = records(&output).filter_map(|record| {
            parse(record.to_str_lossy().splitn(3, '\n').collect::<Vec<_>>().try_into().ok()?)
        });
        Ok(entries.collect())
    }

    /// Newest first.
    pub(crate) fn reflog_of(&self, name: &str, limit: usize) -> Result<Vec<ReflogEntry>> {
        let options = ["--walk-reflogs", "--date=unix", "--format=%H%n%gd%n%gs"];
        self.log(&options, name, limit, |[to, selector, message]| {
            let at = selector.split(['{', '}']).nth(1)?.parse().ok()?;
            Some(ReflogEntry { to: to.into(), at, message: message.into() })
        })
    }

    fn list_tree(&self, tree: &str, under: &RelPath, flags: &str) -> Result<Vec<IndexEntry>> {
        parse_listing(&self.run(&["ls-tree", flags, "--full-tree", tree])?, |fields, path| {
            let [mode, _, oid] = fields else { return None };
            parse_entry(under.join(path), mode, oid)
        })
    }

    /// A sparse index has one entry for a whole directory. Git can expand those
    /// itself, but writes tree objects when it does.
    fn expand_directories(&self, index: &mut Vec<IndexEntry>, head: Option<&str>) -> Result<()> {
        let collapsed: Vec<_> = index.extract_if(.., |entry| entry.mode == TREE_MODE).collect();
        if collapsed.is_empty() {
            return Ok(());
        }
        let committed =
            head.map_or(Ok(Vec::new()), |head| self.list_tree(head, &RelPath::root(), "-rtz"))?;
        let keys = committed.iter().map(|entry| (&entry.path, &entry.oid));
        let positions: HashMap<_, usize> = keys.zip(0..).collect();
        for dir in collapsed {
            let files = match positions.get(&(&dir.path, &dir.oid)) {
                Some(&at) => {
                    let is_inside = |file: &&IndexEntry| file.path.is_within(&dir.path);
                    committed[at..].iter().take_while(is_inside).cloned().collect()
                }
                None => self.list_tree(&hex::encode(&dir.oid), &dir.path, "-rz")?,
            };
            let files = files.into_iter().filter(|file| file.mode != TREE_MODE);
            index.extend(files.map(|file| IndexEntry { skip_worktree: true, ..file }));
        }
        Ok(())
    }

    /// No listing shows intent-to-add, so this compares a diff that includes such entries with one
    /// that hides them.
    fn mark_intent_to_add(&self, index: &mut [IndexEntry], head: Option<&str>) -> Result<()> {
        let hash_of_nothing = |kind| {
            self.line(&["hash-object", "-t", kind, "--stdin"]).map(Option::unwrap_or_default)
        };
        let empty_blob = hex::decode(hash_of_nothing("blob")?).map_err(Error::git)?;
        if !index.iter().any(|entry| entry.oid == empty_blob) {
            return Ok(());
        }
        let base = head.map_or_else(|| hash_of_nothing("tree"), |head| Ok(head.into()))?;
        let added = |visibility| {
            let diff = ["diff-index", "--cached", "-z", "--name-only", "--diff-filter=d"];
            self.run(&[&diff[..], &[visibility, &base]].concat())
        };
        let all = added("--ita-visible-in-index")?;
        let staged = added("--ita-invisible-in-index")?;
        let staged: HashSet<_> = records(&staged).collect();
        let intended: HashSet<_> = records(&all).filter(|path| !staged.contains(path)).collect();
        for entry in index {
            entry.intent_to_add = intended.contains(entry.path.as_bytes());
        }
        Ok(())
    }
}

impl Reader for Plumbing<'_> {
    fn settings(&self) -> Result<Settings> {
        // One run for all keys, since this is read whenever git's state has changed.
        let keys = r"^(core\.(excludesfile|ignorecase|precomposeunicode|sparsecheckout)|remote\.origin\.url|user\.email)$";
        let listing = self.try_run(&["config", "-z", "--get-regexp", keys])?.unwrap_or_default();
        let mut settings = Settings::default();
        for record in records(&listing) {
            // A key without a value is true.
            let (key, value) = record.split_once_str("\n").unwrap_or((record, b"true"));
            let flag =
                || git2::Config::parse_bool(value).map_err(|cause| Error::git(cause.message()));
            match key {
                b"core.excludesfile" => {
                    settings.excludes_file = Some(OsStr::from_bytes(value).into());
                }
                b"core.ignorecase" => settings.ignore_case = flag()?,
                b"core.precomposeunicode" => settings.precompose_unicode = flag()?,
                b"core.sparsecheckout" => settings.sparse = flag()?,
                b"remote.origin.url" => settings.origin = Some(value.to_str_lossy().into()),
                b"user.email" => settings.email = Some(value.to_str_lossy().into()),
                _ => {}
            }
        }
        // Only git knows all that a relative path may begin with, such as `~user`.
        if settings.excludes_file.as_ref().is_some_and(|file| file.is_relative()) {
            let path = self.run(&["config", "-z", "--path", "--get", "core.excludesfile"])?;
            settings.excludes_file =
                Some(OsStr::from_bytes(records(&path).next().unwrap_or_default()).into());
        }
        Ok(settings)
    }

    fn head(&self) -> Result<Head> {
        let name = self.line(&["symbolic-ref", "--quiet", "HEAD"])?;
        Ok(Head {
            branch: name.and_then(|name| name.strip_prefix("refs/heads/").map(String::from)),
            head: self.resolve("HEAD")?,
        })
    }

    fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        self.resolve(&format!("refs/heads/{branch}"))
    }

    fn has_commit(&self, commit: &str) -> Result<bool> {
        Ok(self.resolve(&format!("{commit}^{{commit}}"))?.is_some())
    }

    fn index(&self) -> Result<Index> {
        // `--sparse` came with git 2.35.
        let output = self
            .run(&["ls-files", "-svz", "--sparse"])
            .or_else(|_| self.run(&["ls-files", "-svz"]))?;
        let mut index = parse_listing(&output, |fields, path| {
            let [tag, mode, oid, stage] = fields else { return None };
            let entry =
                parse_entry(RelPath::new(path.strip_suffix(b"/").unwrap_or(path)), mode, oid)?;
            Some(IndexEntry {
                stage: stage.parse().ok()?,
                skip_worktree: tag.eq_ignore_ascii_case("S"),
                assume_unchanged: tag.chars().all(char::is_lowercase),
                ..entry
            })
        })?;
        if !index.iter().all(IndexEntry::is_plausible) {
            return Err(Error::git("the index is damaged"));
        }
        let head = self.resolve("HEAD")?;
        self.mark_intent_to_add(&mut index, head.as_deref())?;
        self.expand_directories(&mut index, head.as_deref())?;
        Ok(Index { entries: index, ..Index::default() })
    }

    fn files_of(&self, commit: &str) -> Result<Vec<IndexEntry>> {
        self.list_tree(commit, &RelPath::root(), "-rz")
    }

    fn blobs(&self, mut oids: &[&str], max_size: u64, each: &mut EachBlob<'_>) -> Result<()> {
        self.budget.while_copying(|| {
            while !oids.is_empty() {
                oids = &oids[self.blobs_until_damage(oids, max_size, each)?..];
            }
            Ok(())
        })
    }

    fn operation_refs(&self) -> Result<OperationFiles> {
        let mut refs = OperationFiles::new();
        if !self.dirs.uses_reftable() {
            return Ok(refs);
        }
        for (name, id) in operation::REFS.iter().zip(self.resolve_all(&operation::REFS)?) {
            refs.extend(id.map(|id| (name.to_string(), format!("{id}\n").into())));
        }
        let list = ["for-each-ref", "--format=%(refname) %(objectname)"];
        let listing = self.run(&[&list[..], &operation::REF_DIRS].concat())?;
        for (name, id) in listing.to_str_lossy().lines().filter_map(|line| line.split_once(' ')) {
            refs.insert(name.into(), format!("{id}\n").into());
        }
        Ok(refs)
    }

    fn reflog(&self, limit: usize) -> Result<Vec<ReflogEntry>> {
        self.reflog_of("HEAD", limit)
    }

    fn commits(&self, from: Option<&str>, to: &str, limit: usize) -> Result<Vec<Commit>> {
        let range = from.map_or(to.into(), |from| format!("{from}..{to}"));
        let options = ["--date-order", "--format=%at %H %P%n%ae%n%B"];
        self.log(&options, &range, limit, |[fields, email, message]| {
            let mut fields = fields.split_whitespace();
            Some(Commit {
                authored_at: fields.next()?.parse().ok()?,
                id: fields.next()?.into(),
                parents: fields.map(String::from).collect(),
                message: message.into(),
                author_email: email.into(),
            })
        })
    }

    fn changes(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
        let output = self.run(&["diff-tree", "-r", "-z", "--no-renames", from, to, "--"])?;
        let records: Vec<&[u8]> = records(&output).collect();
        let changes = records.as_chunks().0.iter().filter_map(|[fields, path]| {
            let mut ids = fields.to_str().ok()?.split(' ').skip(2);
            let mut blob = || ids.next().filter(|id| id.contains(|c| c != '0')).map(String::from);
            Some(ChangedFile { path: RelPath::new(path), before: blob(), after: blob() })
        });
        Ok(changes.collect())
    }

    fn uncommitted(&self) -> Result<Vec<RelPath>> {
        let args = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"];
        let status = self.without_filters()?.run(&args)?;
        Ok(records(&status).filter_map(|record| record.get(3..)).map(RelPath::new).collect())
    }

    fn ancestor(&self, commit: &str, limit: usize) -> Result<String> {
        let limit = format!("--max-count={limit}");
        let ids = self.run(&["rev-list", "--first-parent", &limit, commit, "--"])?;
        Ok(ids.to_str_lossy().lines().last().unwrap_or(commit).into())
    }
}

/// Parses records of the form `FIELD FIELD...<tab>PATH`.
fn parse_listing(
    output: &[u8],
    parse: impl Fn(&[&str], &[u8]) -> Option<IndexEntry>,
) -> Result<Vec<IndexEntry>> {
    let entries = records(output).map(|record| {
        let (fields, path) = record.split_once_str("\t")?;
        parse(&fields.to_str().ok()?.split(' ').collect::<Vec<_>>(), path)
    });
    entries
        .collect::<Option<_>>()
        .ok_or_else(|| Error::git("it printed a listing in an unknown form"))
}

fn parse_entry(path: RelPath, mode: &str, oid: &str) -> Option<IndexEntry> {
    let mode = u32::from_str_radix(mode, 8).ok()?;
    Some(IndexEntry { path, mode, oid: hex::decode(oid).ok()?, ..IndexEntry::default() })
}
