//! Decides which repos `mirror.exclude` leaves out.

use std::collections::BTreeMap;
use std::path::Path;

use crate::model::{GitRepoKey, RepoRow};

/// By a repo's id, the item of `mirror.exclude` that leaves it out.
pub type Excluded = BTreeMap<String, String>;

/// A repo, and the git repos that its last scan found.
pub type RepoWithKeys = (RepoRow, Vec<GitRepoKey>);

/// A repo that an item has left out `before` stays out while that item is there, even if the repo
/// has been renamed. A linked worktree is left out with its repo, since it has the same commits.
pub fn excluded(
    repos: &[RepoWithKeys],
    items: &[String],
    before: &Excluded,
    home: &Path,
) -> Excluded {
    let own_item = |row: &RepoRow| {
        let applies =
            |item: &&String| before.get(&row.id.0) == Some(item) || is_named_by(row, item, home);
        items.iter().find(applies)
    };
    let item_of = |repo: &RepoWithKeys| {
        let mut owners = repos.iter().filter(|other| is_worktree_of(repo, other));
        own_item(&repo.0).or_else(|| owners.find_map(|(row, _)| own_item(row)))
    };
    repos.iter().filter_map(|repo| Some((repo.0.id.0.clone(), item_of(repo)?.clone()))).collect()
}

/// The items that leave nothing out, and so may be mistakes.
pub fn unused_items<'a>(
    repos: &[RepoWithKeys],
    items: &'a [String],
    excluded: &Excluded,
    home: &Path,
) -> Vec<&'a String> {
    let is_used = |item: &String| {
        excluded.values().any(|used| used == item)
            || repos.iter().any(|(row, _)| is_named_by(row, item, home))
    };
    items.iter().filter(|item| !is_used(item)).collect()
}

/// A worktree that has been removed has no keys, so its lineage counts too.
fn is_worktree_of((row, keys): &RepoWithKeys, (other, other_keys): &RepoWithKeys) -> bool {
    let (ours, theirs) = (&row.identity.lineage, &other.identity.lineage);
    row.identity.linked_worktree
        && !other.identity.linked_worktree
        && (keys.iter().any(|key| other_keys.contains(key))
            || ours.commits.iter().any(|commit| theirs.commits.contains(commit))
            || (ours.origin.is_some() && ours.origin == theirs.origin))
}

/// Whether an item is a repo's name, its id, or a directory that holds it.
fn is_named_by(repo: &RepoRow, item: &str, home: &Path) -> bool {
    let item = item.trim();
    let path = item.strip_prefix("~/").map_or_else(|| item.into(), |inside| home.join(inside));
    if path.is_absolute() {
        return repo.root.starts_with(ckpt_api::real_path(&path));
    }
    let lower_case = |path: &Path| path.to_string_lossy().to_lowercase();
    item == repo.id.0
        || (!item.is_empty() && Path::new(&lower_case(&repo.root)).ends_with(lower_case(&path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repo_is_excluded_by_its_name_its_id_or_a_directory_above_it() {
        let repo = RepoRow::new("/no/such/home/work/Client".into());
        let names = |item| is_named_by(&repo, item, Path::new("/no/such/home"));
        for item in
            ["Client", "client/", "work/client", "~/work", "/no/such/home/work/Client/", &repo.id.0]
        {
            assert!(names(item), "{item}");
        }
        for item in ["", "lient", "work", "~/wor", "/no/such/home/work/Client/src"] {
            assert!(!names(item), "{item}");
        }
    }
}
