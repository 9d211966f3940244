//! Puts stashes back, each at the place in the list that it had.

use crate::error::{Error, Result};
use crate::git::Plumbing;
use crate::model::{STASH_REF, Stash};

/// Adds the stash `commit` to a list, just above the stashes that were below it in `seen_in`. Both
/// lists have the newest first.
pub(super) fn insert(list: &mut Vec<Stash>, commit: &str, seen_in: &[Stash]) {
    let is_it = |stash: &Stash| stash.commit == commit;
    let Some(index) = seen_in.iter().position(is_it).filter(|_| !list.iter().any(is_it)) else {
        return;
    };
    let was_below =
        |stash: &Stash| seen_in[index..].iter().any(|below| below.commit == stash.commit);
    list.insert(list.iter().position(was_below).unwrap_or(list.len()), seen_in[index].clone());
}

/// Changes git's list from `current` to `wanted`, which has all of those and more.
///
/// Git can only add at the top. So the entries above a new one are added again before their old
/// entries are removed, and an interruption leaves nothing worse than a duplicate.
pub(super) fn write(git: &Plumbing<'_>, current: &[Stash], wanted: &[Stash]) -> Result<()> {
    let in_place =
        current.iter().rev().zip(wanted.iter().rev()).take_while(|(a, b)| a == b).count();
    let added = &wanted[..wanted.len() - in_place];
    let Some(first) = added.last() else { return Ok(()) };
    // `git reflog expire` empties the list and leaves the ref. Git logs no update that changes nothing.
    if current.is_empty() && git.resolve(STASH_REF)?.as_ref() == Some(&first.commit) {
        git.run(&["update-ref", "-d", STASH_REF, &first.commit])?;
    }
    for stash in added.iter().rev() {
        let message = if stash.message.is_empty() { "recovered" } else { &stash.message };
        git.run(&["update-ref", "--create-reflog", "-m", message, STASH_REF, &stash.commit])?;
    }
    let first_old = format!("{STASH_REF}@{{{}}}", added.len());
    for duplicate in &current[..current.len() - in_place] {
        if git.resolve(&first_old)?.as_ref() != Some(&duplicate.commit) {
            return Err(Error::git(
                "the list of stashes changed meanwhile, and now has duplicates",
            ));
        }
        git.run(&["reflog", "delete", "--rewrite", &first_old])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(commits: &str) -> Vec<Stash> {
        commits
            .chars()
            .map(|commit| Stash { commit: commit.into(), message: String::new() })
            .collect()
    }

    #[test]
    fn a_stash_returns_to_its_place_and_newer_ones_stay_above() {
        let cases =
            [("ca", "b", "cba"), ("ba", "c", "cba"), ("n", "cba", "ncba"), ("nb", "ac", "ncba")];
        for (current, lost, expected) in cases {
            let mut stashes = list(current);
            lost.chars().for_each(|commit| insert(&mut stashes, &commit.to_string(), &list("cba")));
            assert_eq!(stashes, list(expected));
        }
    }
}
