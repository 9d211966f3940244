//! What it takes to install or remove one integration.

use std::path::{Path, PathBuf};

use super::edit::{Action, FileEdit};
use super::git::is_tracked;

/// It is empty if there is nothing to do.
#[derive(Default)]
pub struct Plan {
    pub edits: Vec<FileEdit>,
    pub manual: Vec<ManualStep>,
}

/// A change that is left to the user, because the file is not theirs alone.
pub struct ManualStep {
    pub file: PathBuf,
    pub reason: String,
    /// The lines to add, or to remove.
    pub lines: String,
}

impl From<Vec<FileEdit>> for Plan {
    fn from(edits: Vec<FileEdit>) -> Self {
        Self { edits, manual: Vec::new() }
    }
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty() && self.manual.is_empty()
    }

    /// Turns each edit of a file that the repo at `root` tracks into a manual step.
    pub fn sparing_tracked_files(self, root: &Path, install: bool) -> Self {
        let (tracked, edits): (Vec<_>, _) =
            self.edits.into_iter().partition(|edit| is_tracked(root, &edit.path));
        let steps = tracked.into_iter().map(|edit| ManualStep {
            lines: changed_lines(&edit, install),
            file: edit.path,
            reason: "git tracks it. Without --project, setup edits only files of your own".into(),
        });
        Self { edits, manual: self.manual.into_iter().chain(steps).collect() }
    }
}

/// The lines that an edit would add, or else those that it would remove.
fn changed_lines(edit: &FileEdit, added: bool) -> String {
    let Action::Rewrite { before, after, .. } = &edit.action else { return String::new() };
    let [old, new] = [before, after].map(|text| text.as_deref().unwrap_or_default());
    let tag = if added { similar::ChangeTag::Insert } else { similar::ChangeTag::Delete };
    let diff = similar::TextDiff::from_lines(old, new);
    diff.iter_all_changes().filter(|change| change.tag() == tag).map(|it| it.value()).collect()
}
