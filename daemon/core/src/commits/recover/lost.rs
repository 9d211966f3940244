//! Decides what a git repo that still works has lost.

use std::collections::{BTreeSet, HashSet};

use bstr::ByteSlice;
use ckpt_api::text::short_commit;

use super::objects::SavedObjects;
use super::sightings::{Seen, Unnamed};
use crate::commits::refs::RefsState;
use crate::commits::scratch::range;
use crate::error::Result;
use crate::model::{BRANCH_PREFIX, Bytes, Record, RelPath, TAG_PREFIX};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum LostKind {
    Repository,
    Branch,
    Tag,
    Stash,
    /// A commit that no ref reaches. It gets a new branch.
    Commit,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lost {
    /// The directory of its git repo.
    pub dir: RelPath,
    pub kind: LostKind,
    pub name: String,
    /// Git's id of what it pointed at.
    pub id: String,
    /// The first line of the commit's message.
    pub subject: Option<String>,
    /// The newest checkpoint that has it.
    pub last_seen: Record,
    /// Some of its history is neither in git nor in the store.
    pub is_incomplete: bool,
}

/// A lost thing, with what it takes to put it back.
pub(super) struct Item {
    pub lost: Lost,
    pub seen: Seen,
    /// The ref to create. None for a stash.
    pub full_name: Option<Bytes>,
}

/// The names that refs have, so that no new one clashes: git cannot have both `a` and `a/b`.
#[derive(Default)]
struct Names {
    refs: HashSet<Vec<u8>>,
    dirs: HashSet<Vec<u8>>,
}

impl Names {
    /// Returns false if the name clashes.
    fn add(&mut self, name: &[u8]) -> bool {
        let dirs = || name.find_iter("/").map(|slash| name[..slash].to_vec());
        if self.refs.contains(name)
            || self.dirs.contains(name)
            || dirs().any(|dir| self.refs.contains(&dir))
        {
            return false;
        }
        self.dirs.extend(dirs());
        self.refs.insert(name.into())
    }

    fn add_branch_for(&mut self, commit: &str) -> String {
        let short = short_commit(commit);
        let numbered = (1..).map(|n| format!("recovered-{n}-{short}"));
        let mut choices = std::iter::once(format!("recovered/{short}")).chain(numbered);
        choices
            .find(|name| self.add(format!("{BRANCH_PREFIX}{name}").as_bytes()))
            .unwrap_or_default()
    }
}

impl Lost {
    /// Whether a word that the user typed means it.
    pub(super) fn is_named(&self, word: &str) -> bool {
        let word = word.trim().trim_end_matches('/');
        let short = word
            .strip_prefix(BRANCH_PREFIX)
            .or_else(|| word.strip_prefix(TAG_PREFIX))
            .unwrap_or(word);
        short == self.name
            || (word == "stash" && self.kind == LostKind::Stash)
            || (!self.dir.is_root() && word.as_bytes() == self.dir.as_bytes())
            || (word.len() >= 4 && self.id.starts_with(&word.to_lowercase()))
    }
}

/// `objects` must have gathered all that is `unnamed`. Each of `words` that is the id of a commit
/// which nothing else names adds that commit.
pub(super) fn find(
    dir: &RelPath,
    mut unnamed: Unnamed,
    now: &RefsState,
    objects: &SavedObjects,
    words: &[String],
) -> Result<Vec<Item>> {
    let item = |kind, name: String, seen: Seen, full_name| {
        let last_seen = seen.sighting.record.clone();
        let lost = Lost {
            dir: dir.clone(),
            kind,
            name,
            id: seen.id.clone(),
            subject: None,
            last_seen,
            is_incomplete: false,
        };
        Item { lost, seen, full_name }
    };
    let mut names = Names::default();
    for (name, _) in now.local.iter() {
        names.add(name);
    }
    let mut items = Vec::new();
    let mut refs = Vec::from_iter(std::mem::take(&mut unnamed.refs));
    refs.sort_by_key(|(_, seen)| std::cmp::Reverse(seen.sighting.record.order));
    for (full_name, seen) in refs {
        let text = full_name.to_str_lossy().into_owned();
        let (kind, name) = match text.strip_prefix(TAG_PREFIX) {
            Some(tag) => (LostKind::Tag, tag),
            None => (LostKind::Branch, text.strip_prefix(BRANCH_PREFIX).unwrap_or(&text)),
        };
        if names.add(&full_name) {
            items.push(item(kind, name.into(), seen, Some(full_name)));
        } else {
            unnamed.commits.push(seen);
        }
    }
    for seen in std::mem::take(&mut unnamed.stashes) {
        let position = seen.sighting.refs.stashes.iter().position(|stash| stash.commit == seen.id);
        items.push(item(
            LostKind::Stash,
            format!("stash@{{{}}}", position.unwrap_or(0)),
            seen,
            None,
        ));
    }
    if let Some(any) = unnamed.commits.first().cloned() {
        let below_purged =
            objects.below_purged.iter().map(|id| Seen { id: id.clone(), ..any.clone() });
        unnamed.commits.extend(below_purged);
    }
    items.retain(|item| !objects.purged.contains(&item.seen.id));

    let reached = now.all_tips().chain(items.iter().map(|item| item.seen.id.as_str()));
    let mut commits = unreachable_heads(objects, &unnamed.commits, reached)?;
    let is_unknown = |word: &&String| {
        let is_id = word.len() >= 4 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_id && !items.iter().any(|item| item.lost.is_named(word))
    };
    let asked = objects
        .git
        .look_up(words.iter().filter(is_unknown).map(|word| format!("{word}^{{commit}}")))?;
    if let Some(any) = unnamed.commits.first() {
        let asked: Vec<Seen> =
            asked.into_iter().flatten().map(|found| Seen { id: found.id, ..any.clone() }).collect();
        for seen in &asked {
            if commits.iter().all(|known| known.id != seen.id) {
                commits.extend(unreachable_heads(
                    objects,
                    std::slice::from_ref(seen),
                    now.all_tips(),
                )?);
            }
        }
    }
    let found: Vec<&Seen> = items.iter().map(|item| &item.seen).chain(&commits).collect();
    let complete_parts = complete_parts(objects, &found, now)?;
    for seen in commits.into_iter().chain(complete_parts) {
        let name = names.add_branch_for(&seen.id);
        let full_name = format!("{BRANCH_PREFIX}{name}").into();
        items.push(item(LostKind::Commit, name, seen, Some(full_name)));
    }
    items.sort_by_key(|item| item.lost.kind);
    Ok(items)
}

/// The commits that can be put back, and that only incomplete ones among `found` reach.
fn complete_parts(objects: &SavedObjects, found: &[&Seen], now: &RefsState) -> Result<Vec<Seen>> {
    let ids: Vec<&str> = found.iter().map(|seen| seen.id.as_str()).collect();
    let incomplete = objects.incomplete(&ids)?;
    let Some(&any) = found.iter().find(|seen| incomplete.contains(&seen.id)) else {
        return Ok(Vec::new());
    };
    let parents = objects.complete_parents(&incomplete)?.into_iter();
    let parents: Vec<Seen> = parents.map(|id| Seen { id, ..any.clone() }).collect();
    let complete = ids.iter().copied().filter(|id| !incomplete.contains(*id));
    unreachable_heads(objects, &parents, now.all_tips().chain(complete))
}

/// Those of `commits` that `reached` does not reach, and that no other of them reaches.
fn unreachable_heads<'a>(
    objects: &SavedObjects,
    commits: &[Seen],
    reached: impl Iterator<Item = &'a str>,
) -> Result<Vec<Seen>> {
    let peeled =
        objects.git.look_up(commits.iter().map(|seen| format!("{}^{{commit}}", seen.id)))?;
    let mut commits: Vec<Seen> = commits
        .iter()
        .zip(peeled)
        .filter_map(|(seen, found)| Some(Seen { id: found?.id, ..seen.clone() }))
        .collect();
    if commits.is_empty() {
        return Ok(commits);
    }
    let input = range(commits.iter().map(|seen| &seen.id), BTreeSet::from_iter(reached));
    let output =
        objects.git.run(&["rev-list", "--parents", "--ignore-missing", "--stdin"], &input)?;
    let listing = output.to_str_lossy();
    let parents: HashSet<&str> = listing.lines().flat_map(|line| line.split(' ').skip(1)).collect();
    let mut heads: HashSet<&str> = listing
        .lines()
        .filter_map(|line| line.split(' ').next())
        .filter(|id| !parents.contains(id))
        .collect();
    commits.retain(|seen| heads.remove(seen.id.as_str()));
    Ok(commits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_be_both_a_ref_and_a_directory() {
        let mut names = Names::default();
        assert!(names.add(b"refs/heads/a/b") && names.add(b"refs/heads/recovered"));
        assert!(!names.add(b"refs/heads/a") && !names.add(b"refs/heads/a/b/c"));
        assert!(names.add(b"refs/heads/a/c"));
        assert!(names.add_branch_for("0123456789abcdef").starts_with("recovered-1-0123"));
    }
}
