//! Restoring and undoing.

use crate::{
    Checkpoint, Code, Error, FileChange, Head, Place, Result, RevertFacts, Skipped, WirePath,
};

wire! {
    /// How a request that changes files or deletes history is to be run.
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
        #[serde(rename = "ref")]
        pub reference: String,
        /// Restore only these. Each is absolute, or relative to the repo's root.
        #[serde(default)]
        pub paths: Vec<WirePath>,
        /// Fill this new or empty directory instead of the repo.
        pub to: Option<WirePath>,
        /// Leave git's index and merge state as they are.
        #[serde(default)]
        pub keep_index: bool,
        /// Move the branch and HEAD back too.
        #[serde(default)]
        pub head: bool,
        /// Restore although the checkpoint is from another branch.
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
        /// Holds everything that was overwritten or deleted.
        pub safety: Option<Checkpoint>,
    }

    pub struct RestorePlan {
        /// Changes whenever what would be done changes.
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
        /// Where the operation in progress changes: whether a merge, rebase or the like is afterwards.
        pub merging: Option<bool>,
        /// The name of the operation that is resumed, or else of the one that is set aside.
        #[serde(default)]
        pub operation: Option<String>,
        pub head: Option<HeadMove>,
        /// The task of the note that becomes the current one, with its to-dos.
        pub note: Option<String>,
        /// Only for a revert, whose `target` is the checkpoint of the step that it takes back.
        pub revert: Option<RevertFacts>,
        pub warnings: Vec<String>,
    }

    pub struct HeadMove {
        pub from: Head,
        pub to: Head,
        pub branches: Vec<BranchMove>,
    }

    /// A branch that is reset. With no `from` it is made, and with no `to` deleted.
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
    }
}

impl Consent {
    /// Whether to carry out the plan with this id.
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
