//! Restoring and undoing.

use crate::{
    Checkpoint, Code, Error, FileChange, Head, Hunk, NestedRepo, Place, Result, RevertFacts,
    ReviewFile, Skipped, WirePath,
};

wire! {
    /// Controls whether a request that changes files or deletes history is carried out.
    #[derive(Default)]
    #[serde(default)]
    pub struct Consent {
        /// Only return the plan.
        pub dry_run: bool,
        /// The `id` of the plan that the user approved. Any other plan is refused.
        pub approved: Option<String>,
    }

    #[derive(Default)]
    pub struct RestoreRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(flatten)]
        pub consent: Consent,
        /// If it is empty, each of `paths` gets its newest version that differs from what is there.
        #[serde(rename = "ref", default)]
        #[cfg_attr(feature = "openapi", schema(required = true))]
        pub reference: String,
        /// Restore only these. Each is absolute, or relative to the repo's root.
        #[serde(default)]
        pub paths: Vec<WirePath>,
        /// Restore into this new or empty directory instead of the repo.
        pub to: Option<WirePath>,
        /// Leave git's index and merge state as they are.
        #[serde(default)]
        pub keep_index: bool,
        /// Move the branch and HEAD back too.
        #[serde(default)]
        pub head: bool,
        /// Restore even if the checkpoint is from another branch.
        #[serde(default)]
        pub force: bool,
    }

    #[derive(Default)]
    pub struct UndoRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(flatten)]
        pub consent: Consent,
    }

    pub struct RestoreReply {
        /// False for a dry run, and when there was nothing to do.
        pub applied: bool,
        pub plan: RestorePlan,
        /// The safety checkpoint, which holds everything that was overwritten or deleted.
        pub safety: Option<Checkpoint>,
    }

    pub struct RestorePlan {
        /// The plan's id. It changes whenever the planned actions change.
        pub id: String,
        pub target: Checkpoint,
        /// The directory that is written.
        pub into: WirePath,
        pub changes: Vec<FileChange>,
        pub left_alone: Vec<Skipped>,
        /// For an undo: paths edited since the restore. The safety checkpoint keeps those edits.
        pub edited_since: Vec<WirePath>,
        /// Paths whose entry in git's index changes.
        pub index: Vec<WirePath>,
        /// Null unless the restore changes which git operation (a merge, a rebase or the like) is
        /// in progress. Then it says whether one is in progress afterwards.
        pub merging: Option<bool>,
        /// The name of the git operation that the restore resumes, or else of the one that it ends.
        #[serde(default)]
        pub operation: Option<String>,
        pub head: Option<HeadMove>,
        /// The git repos whose git directories are gone, and are made again. An undo leaves them.
        #[serde(default)]
        pub rebuilt: Vec<NestedRepo>,
        /// The task of the note that becomes current. That note's to-dos become current too.
        pub note: Option<String>,
        /// Set only for a revert. `target` is then the checkpoint of the step that is reverted.
        pub revert: Option<RevertFacts>,
        /// Set only for an undo: what it reverses, such as `reverting 9f3a1c07`. That was done when
        /// `target` was made.
        #[serde(default)]
        pub undoes: Option<String>,
        /// Whether `into` becomes a new git worktree.
        #[serde(default)]
        pub makes_worktree: bool,
        /// Filled in only if the request has `list_hunks`.
        #[serde(default)]
        pub hunks: Vec<Hunk>,
        /// Filled in only if the request has `review`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub review: Vec<ReviewFile>,
        pub warnings: Vec<String>,
    }

    pub struct HeadMove {
        pub from: Head,
        pub to: Head,
        pub branches: Vec<BranchMove>,
    }

    /// A branch that is reset. It is created if `from` is null, and deleted if `to` is null.
    pub struct BranchMove {
        pub name: String,
        pub from: Option<String>,
        pub to: Option<String>,
    }
}

impl RestorePlan {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.index.is_empty()
            && self.merging.is_none()
            && self.head.is_none()
            && self.rebuilt.is_empty()
            && !self.makes_worktree
    }
}

impl Consent {
    /// Whether to carry out the plan with this id: false for a dry run. Fails if the user approved
    /// a different plan.
    pub fn allows(&self, plan: &str) -> Result<bool> {
        if !self.dry_run && self.approved.as_ref().is_some_and(|approved| approved != plan) {
            return Err(Error::new(
                Code::PlanChanged,
                "things have changed since the plan was approved; nothing was done",
                "Run the command again to see the new plan.",
            ));
        }
        Ok(!self.dry_run)
    }
}
