//! Restoring or reverting only some hunks.

use crate::FileChange;

wire! {
    /// With either field, only files are changed, and git's state is left alone.
    #[derive(Default)]
    #[serde(default)]
    pub struct HunkChoice {
        /// List the plan's hunks. It needs `dry_run`.
        pub list_hunks: bool,
        /// Apply only the hunks with these ids. If one no longer applies, nothing is changed.
        pub hunks: Option<Vec<String>>,
    }

    /// A part of a plan that can be chosen by itself. A file that is created or deleted, or is not
    /// text, is one hunk.
    pub struct Hunk {
        /// The ids that choose it: one for each run of changed lines in it.
        pub ids: Vec<String>,
        pub file: FileChange,
        /// What choosing it does to the file as it is now, in the unified format. Empty if there is
        /// no text to show.
        pub patch: String,
        /// The smaller hunks that it can be split into, if any.
        #[cfg_attr(feature = "openapi", schema(no_recursion))]
        pub parts: Vec<Hunk>,
    }
}

impl HunkChoice {
    pub fn list() -> Self {
        Self { list_hunks: true, hunks: None }
    }

    pub fn only(ids: Vec<String>) -> Self {
        Self { list_hunks: false, hunks: Some(ids) }
    }

    pub fn is_used(&self) -> bool {
        self.list_hunks || self.hunks.is_some()
    }
}
