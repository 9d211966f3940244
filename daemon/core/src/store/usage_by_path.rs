//! Adds up what each path's versions take in the store.

use std::collections::{HashMap, HashSet};

use super::GcGuard;
use super::graph::Role;
use crate::error::Result;
use crate::model::{RelPath, RepoId};

/// Bytes by path. Directories' listings and git's state count for the root.
pub type UsageByPath = HashMap<RelPath, u64>;

impl GcGuard<'_> {
    /// Measures each repo. A shared object counts once, for the first repo and path that have it.
    pub fn usage_by_path(&self, repos: &[RepoId]) -> Result<Vec<UsageByPath>> {
        let mut sizes = self.sizes()?;
        let mut seen = HashSet::new();
        let mut followed = HashSet::new();
        let mut usages = Vec::new();
        for repo in repos {
            let mut usage = UsageByPath::new();
            // The newest is taken first, so that a renamed file counts under its current name.
            let mut pending = Vec::new();
            for record in self.outlines(repo)?.iter().rev() {
                let roots = record.snapshot.roots();
                pending.extend(roots.into_iter().rev().map(|root| (RelPath::root(), root)));
            }
            while let Some((path, object)) = pending.pop() {
                let bytes = sizes.count(object.id);
                seen.insert(object.id);
                if bytes > 0 {
                    let owner =
                        if object.role == Role::Tree { RelPath::root() } else { path.clone() };
                    *usage.entry(owner).or_default() += bytes;
                }
                if object.is_leaf() || !followed.insert(object) {
                    continue;
                }
                let references = match self.references(object) {
                    Err(error) if error.is_lost() => continue,
                    references => references?,
                };
                let references = references.into_iter();
                let new = references.filter(|next| !seen.contains(&next.object.id));
                pending.extend(new.map(|next| (path.join(&next.path), next.object)));
            }
            usages.push(usage);
        }
        Ok(usages)
    }
}
