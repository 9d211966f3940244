//! Restoring or reverting only some hunks.

use crate::FileChange;

wire! {
    /// With any field, only files are changed, and git's state is left alone.
    #[derive(Default)]
    #[serde(default)]
    pub struct HunkChoice {
        /// List the plan's hunks. It needs `dry_run`.
        pub list_hunks: bool,
        /// Apply only the hunks with these ids. If one no longer applies, nothing is changed.
        pub hunks: Option<Vec<String>>,
        /// Describe the plan for review in an editor. It needs `dry_run`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub review: Option<ReviewOptions>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct ReviewOptions {
        /// The ids of the hunks that the user has chosen to keep as they are. They are left out.
        pub kept: Vec<String>,
    }

    /// A file that a plan would change.
    pub struct ReviewFile {
        /// What the plan does to it.
        #[serde(flatten)]
        pub change: FileChange,
        /// Its text once its hunks are applied. Null if that is not UTF-8, is not to be shown, or
        /// would take the reply over 32 MiB.
        pub text: Option<String>,
        pub hunks: Vec<ReviewHunk>,
    }

    pub struct ReviewHunk {
        pub id: String,
        /// The lines that it replaces in the file as it is now: the number of lines before them,
        /// and how many there are. Both are 0 for a change to the whole file.
        pub lines_before: u64,
        pub lines: u64,
        /// It changes only the file's mode.
        pub is_mode: bool,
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
        Self { list_hunks: true, ..Self::default() }
    }

    pub fn only(ids: Vec<String>) -> Self {
        Self { hunks: Some(ids), ..Self::default() }
    }

    pub fn is_used(&self) -> bool {
        self.list_hunks || self.hunks.is_some() || self.review.is_some()
    }
}
