//! Reads refs that git keeps as files, and reads again only those that have changed.
//!
//! Git and libgit2 can only list all refs, which takes too long with tens of thousands. Git
//! replaces a ref by renaming a file over it, so a directory's timestamps show whether any did.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use ckpt_api::config::read_small_file;

use crate::error::{IoContext, Result};
use crate::fs::timestamps::{is_racy, now_ns};
use crate::fs::{DirHandle, Stat};
use crate::model::{
    BRANCH_PREFIX, Bytes, REMOTE_PREFIX, RefTarget, STASH_REF, TAG_PREFIX, is_git_id,
};

/// The refs that are saved. Tools keep their own state under other prefixes, and change it often.
pub const SAVED_PREFIXES: [&str; 4] = [BRANCH_PREFIX, TAG_PREFIX, "refs/notes/", REMOTE_PREFIX];

#[derive(Default)]
pub struct RefFiles {
    packed: BTreeMap<Bytes, RefTarget>,
    packed_stash: Option<RefTarget>,
    packed_stat: Option<Stat>,
    /// By their names, which end in a slash.
    dirs: HashMap<Bytes, LooseDir>,
}

#[derive(Default)]
struct LooseDir {
    /// None if it changed so recently that equal timestamps would prove nothing.
    stat: Option<Stat>,
    refs: HashMap<Bytes, LooseRef>,
    subdirs: Vec<Bytes>,
}

struct LooseRef {
    stat: Option<Stat>,
    target: RefTarget,
}

/// One pass over a git directory.
pub struct Pass<'a> {
    pub common: &'a Path,
    /// Look at every ref, in case one was overwritten in place.
    pub is_thorough: bool,
    /// Called for a directory just before it is listed.
    pub watch: &'a dyn Fn(&Path),
}

impl RefFiles {
    /// Returns the names of the refs that may have changed since the last call.
    pub fn update(&mut self, pass: &Pass<'_>) -> Result<BTreeSet<Bytes>> {
        let mut changed = BTreeSet::new();
        let mut earlier = std::mem::take(&mut self.dirs);
        let mut unread: Vec<Bytes> = SAVED_PREFIXES.map(Bytes::from).into();
        while let Some(name) = unread.pop() {
            let path = pass.common.join(OsStr::from_bytes(&name));
            let mut dir = earlier.remove(&name).unwrap_or_default();
            dir.update(&name, &path, pass, &mut changed).cannot("read", &path)?;
            unread.extend(dir.subdirs.iter().cloned());
            self.dirs.insert(name, dir);
        }
        changed.extend(earlier.into_values().flat_map(|gone| gone.refs.into_keys()));
        // Last, because `git pack-refs` writes this file before it deletes the loose refs.
        let file = pass.common.join("packed-refs");
        self.update_packed(&file, &mut changed).cannot("read", &file)?;
        Ok(changed)
    }

    pub fn get(&self, name: &Bytes) -> Option<&RefTarget> {
        let dir = &name[..name.rfind_byte(b'/').map_or(0, |slash| slash + 1)];
        let loose = self.dirs.get(&Bytes::from(dir)).and_then(|dir| dir.refs.get(name));
        loose.map(|loose| &loose.target).or_else(|| self.packed.get(name))
    }

    /// The commit that `refs/stash` names. Git keeps the older stashes in that ref's reflog.
    pub fn stash(&self, common: &Path) -> Option<String> {
        let loose = parse_target(&read_small_file(&common.join(STASH_REF)).ok()?);
        loose.as_ref().or(self.packed_stash.as_ref())?.object().map(String::from)
    }

    fn update_packed(&mut self, file: &Path, changed: &mut BTreeSet<Bytes>) -> io::Result<()> {
        let stat = stat_of(file)?;
        if stat == self.packed_stat {
            return Ok(());
        }
        let text = match stat {
            Some(_) if !file.is_file() => return Err(io::Error::other("it is not a plain file")),
            Some(_) => std::fs::read(file)?,
            None => Vec::new(),
        };
        let mut packed: BTreeMap<Bytes, RefTarget> =
            text.lines().filter_map(parse_packed_line).collect();
        self.packed_stash = packed.remove(&STASH_REF.into());
        for (one, other) in [(&packed, &self.packed), (&self.packed, &packed)] {
            let differing = one.iter().filter(|(name, target)| other.get(name) != Some(target));
            changed.extend(differing.map(|(name, _)| name.clone()));
        }
        self.packed = packed;
        self.packed_stat = stat;
        Ok(())
    }
}

impl LooseDir {
    fn update(
        &mut self,
        name: &Bytes,
        path: &Path,
        pass: &Pass<'_>,
        changed: &mut BTreeSet<Bytes>,
    ) -> io::Result<()> {
        if self.stat.is_some() && self.stat == stat_of(path)? && !pass.is_thorough {
            return Ok(());
        }
        let mut earlier = std::mem::take(self).refs;
        if let Some(folder) = DirHandle::open_root(path)? {
            (pass.watch)(path);
            self.stat = Some(Stat::of(&folder.0)?).filter(|stat| !is_racy(stat, now_ns()));
            for entry in folder.list()?.iter().filter(|entry| !entry.ends_with(b".lock")) {
                let Some(stat) = folder.stat(entry)? else { continue };
                let full_name = Bytes::from([name, &**entry].concat());
                if stat.is_dir() {
                    self.subdirs.push([&full_name, &b"/"[..]].concat().into());
                    continue;
                }
                let known = earlier.remove(&full_name).filter(|known| known.stat == Some(stat));
                if known.is_none() {
                    changed.insert(full_name.clone());
                }
                let read = || LooseRef::read(path.join(OsStr::from_bytes(entry)), stat);
                self.refs.extend(known.or_else(read).map(|loose| (full_name, loose)));
            }
        }
        changed.extend(earlier.into_keys());
        Ok(())
    }
}

impl LooseRef {
    /// Like git, it skips a ref that is broken.
    fn read(file: PathBuf, stat: Stat) -> Option<Self> {
        let stat = Some(stat).filter(|stat| !is_racy(stat, now_ns()));
        Some(Self { stat, target: parse_target(&read_small_file(&file).ok()?)? })
    }
}

fn stat_of(path: &Path) -> io::Result<Option<Stat>> {
    match rustix::fs::stat(path).map_err(io::Error::from) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        found => found.map(|stat| Some(stat.into())),
    }
}

/// Reads the text of a loose ref, or of a HEAD.
pub fn parse_target(text: &[u8]) -> Option<RefTarget> {
    match text.strip_prefix(b"ref:") {
        Some(to) => Some(RefTarget::Symbolic { to: to.trim_ascii().into() }),
        None => {
            let id = text.trim_ascii().to_str().ok().filter(|id| is_git_id(id))?;
            Some(RefTarget::Object(id.to_ascii_lowercase()))
        }
    }
}

fn parse_packed_line(line: &[u8]) -> Option<(Bytes, RefTarget)> {
    let (id, name) = line.split_once_str(" ")?;
    let is_saved = name == STASH_REF.as_bytes()
        || SAVED_PREFIXES.iter().any(|prefix| name.starts_with_str(prefix));
    Some((name.into(), parse_target(id).filter(|_| is_saved)?))
}
