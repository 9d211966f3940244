//! Turns a path that a user or a tool names into a path inside the repo.

use std::path::Path;

use ckpt_api::{Code, Error, Result, real_path, without_dots};

use super::Repo;
use crate::model::RelPath;

impl Repo {
    /// Reads a path that is absolute, or relative to the root. Symlinks are followed
    /// as far as the root and no further: inside, a name means what it says.
    pub fn inside(&self, path: &Path) -> Result<RelPath> {
        let root = self.root();
        let path = without_dots(&root.join(path));
        let mut leads: Vec<&Path> = path.ancestors().collect();
        leads.reverse();
        let through_links = || {
            let mut resolved = leads
                .iter()
                .filter_map(|lead| Some(real_path(lead).join(path.strip_prefix(lead).ok()?)));
            resolved.find_map(|real| RelPath::below(&root, &real))
        };
        RelPath::below(&root, &path).or_else(through_links).ok_or_else(|| {
            Error::new(
                Code::OutsideRepo,
                format!("{} is outside the repo {}", path.display(), root.display()),
                "Give a path inside it, or name another repo with `-C DIR`.",
            )
        })
    }
}
