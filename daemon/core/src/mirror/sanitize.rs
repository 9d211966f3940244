//! Makes a pulled checkpoint's descriptions of git fit for this machine, or refuses them.
//!
//! Nothing in them may lead out of the repo: no path, no name of a ref, and no git directory.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ckpt_api::{Head, Reason, without_dots};
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::model::{
    Bytes, Context, GitRepoKey, GitSetup, GitState, ObjectId, RefList, RefTarget, RelPath,
    RepoRefs, SnapshotRefs, is_git_id,
};
use crate::store::Batch;

/// Each method returns the id of the object to use instead. None means that the object is absent,
/// or is not valid.
pub(super) struct Sanitizer<'a> {
    pub batch: &'a Batch<'a>,
    pub absent: &'a HashSet<ObjectId>,
    machine: &'a str,
    refs: HashMap<ObjectId, Option<ObjectId>>,
    valid_lists: HashSet<ObjectId>,
}

/// What comes from a machine never counts as a copy of this machine's commits.
pub(super) fn key_here(machine: &str, key: GitRepoKey) -> GitRepoKey {
    let hash = ObjectId::of(format!("{machine} {}", key.0).as_bytes());
    GitRepoKey(i64::from_le_bytes(hash.0.as_chunks().0[0]))
}

impl<'a> Sanitizer<'a> {
    pub fn new(batch: &'a Batch<'a>, absent: &'a HashSet<ObjectId>, machine: &'a str) -> Self {
        Self { batch, absent, machine, refs: HashMap::new(), valid_lists: HashSet::new() }
    }

    fn read<T: DeserializeOwned>(&self, id: ObjectId) -> Result<Option<T>> {
        if self.absent.contains(&id) {
            return Ok(None);
        }
        Ok(serde_json::from_slice(&self.batch.guard.bytes(id)?).ok())
    }

    /// `lost` are listed as left out, or a restore would take them for deleted.
    pub fn context(&self, id: ObjectId, lost: &[RelPath]) -> Result<Option<ObjectId>> {
        let Some(mut context) = self.read::<Context>(id)? else { return Ok(None) };
        if !context.repos.iter().all(|(dir, rules)| dir.is_safe() && is_valid_head(&rules.head)) {
            return Ok(None);
        }
        for (dir, rules) in &mut context.repos {
            rules.git_file.take_if(|text| !names_a_submodule_dir(dir, text));
        }
        context.omitted.extend(lost.iter().map(|path| (path.clone(), Reason::Damaged)));
        context.omitted.retain(|(path, _)| path.is_safe());
        context.unstable.retain(RelPath::is_safe);
        context.unsaved_ignores.retain(|(dir, _)| dir.is_safe());
        self.batch.put_json(&context).map(Some)
    }

    /// The staged files whose contents are absent are added to `lost`.
    pub fn git_state(&self, id: ObjectId, lost: &mut Vec<RelPath>) -> Result<Option<ObjectId>> {
        let Some(mut state) = self.read::<GitState>(id)? else { return Ok(None) };
        let mut is_valid = is_valid_head(&state.head);
        for staged in &mut state.index {
            is_valid &= staged.path.is_safe() && !staged.path.is_root();
            for entry in &mut staged.entries {
                is_valid &= is_git_id(&entry.oid);
                if entry.content.take_if(|id| self.absent.contains(id)).is_some() {
                    lost.push(staged.path.clone());
                }
            }
        }
        is_valid.then(|| self.batch.put_json(&state)).transpose()
    }

    pub fn refs(&mut self, id: ObjectId) -> Result<Option<ObjectId>> {
        if let Some(known) = self.refs.get(&id) {
            return Ok(*known);
        }
        let Some(SnapshotRefs(repos)) = self.read(id)? else { return Ok(None) };
        let mut sanitized = Vec::new();
        for (dir, refs) in repos {
            sanitized
                .push(self.repo_refs(&dir, refs)?.filter(|_| dir.is_safe()).map(|id| (dir, id)));
        }
        let all: Option<Vec<_>> = sanitized.into_iter().collect();
        let new = all.map(|all| self.batch.put_json(&SnapshotRefs(all))).transpose()?;
        self.refs.insert(id, new);
        Ok(new)
    }

    /// A linked worktree becomes a repo of its own, since its main repo is on the other machine.
    fn repo_refs(&mut self, dir: &RelPath, id: ObjectId) -> Result<Option<ObjectId>> {
        let Some(mut refs) = self.read::<RepoRefs>(id)? else { return Ok(None) };
        let Some(mut setup) = self.read::<GitSetup>(refs.setup)? else { return Ok(None) };
        refs.worktrees.clear();
        let mut is_valid = is_valid_head(&refs.head)
            && refs.unlisted_commits().all(is_git_id)
            && setup.shallow.iter().all(|commit| is_git_id(commit));
        for &list in refs.local.iter().chain(&refs.remote) {
            is_valid &= self.is_valid_list(list)?;
        }
        setup.is_linked_worktree = false;
        setup.git_file.take_if(|text| !names_a_submodule_dir(dir, text));
        refs.key = key_here(self.machine, refs.key);
        refs.setup = self.batch.put_json(&setup)?;
        is_valid.then(|| self.batch.put_json(&refs)).transpose()
    }

    fn is_valid_list(&mut self, id: ObjectId) -> Result<bool> {
        let is_valid = |(name, target): &(Bytes, RefTarget)| {
            is_ref_name(name)
                && match target {
                    RefTarget::Object(id) => is_git_id(id),
                    RefTarget::Symbolic { to } => is_ref_name(to),
                }
        };
        if !self.valid_lists.contains(&id)
            && self.read::<RefList>(id)?.is_some_and(|list| list.iter().all(is_valid))
        {
            self.valid_lists.insert(id);
        }
        Ok(self.valid_lists.contains(&id))
    }
}

fn is_ref_name(name: &[u8]) -> bool {
    name.starts_with(b"refs/") && RelPath::new(name).is_safe()
}

pub(super) fn is_valid_head(head: &Head) -> bool {
    head.head.as_deref().is_none_or(is_git_id)
        && head.branch.as_ref().is_none_or(|branch| RelPath::new(branch).is_safe())
}

/// Whether the text of the `.git` file in `dir` leads to a place under the repo's `.git/modules`.
fn names_a_submodule_dir(dir: &RelPath, text: &[u8]) -> bool {
    let Some(target) = text.strip_prefix(b"gitdir:").map(<[u8]>::trim_ascii) else { return false };
    // No path can name this root, so one that leaves it cannot come back.
    let root = Path::new("/\0");
    let git_dir = without_dots(&dir.on_disk(root).join(OsStr::from_bytes(target)));
    let name = git_dir.strip_prefix(root.join(".git/modules"));
    !dir.is_root() && !target.contains(&0) && name.is_ok_and(|name| !name.as_os_str().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_submodules_own_kind_of_git_file_is_kept() {
        for (dir, text, is_kept) in [
            ("lib", "gitdir: ../.git/modules/lib\n", true),
            ("lib/inner", "gitdir: ../../.git/modules/lib/modules/inner", true),
            ("", "gitdir: .git/modules/lib", false),
            ("lib", "gitdir: /home/someone/.git/modules/lib", false),
            ("lib", "gitdir: ../../other/.git/modules/lib", false),
            ("lib", "gitdir: ../.git/modules/../hooks", false),
            ("lib", "gitdir: ../.git/modules", false),
            ("lib", "gitdir: ../files-of-the-tree", false),
            ("lib", "../.git/modules/lib", false),
        ] {
            assert_eq!(
                names_a_submodule_dir(&RelPath::new(dir), text.as_bytes()),
                is_kept,
                "{text}"
            );
        }
    }

    #[test]
    fn a_ref_cannot_name_a_file_outside_the_refs() {
        assert!(is_ref_name(b"refs/heads/feature/x"));
        for name in ["config", "refs/../config", "/refs/heads/x", "refs//x", "refs/heads/x\0"] {
            assert!(!is_ref_name(name.as_bytes()), "{name}");
        }
    }
}
