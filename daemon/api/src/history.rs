//! Watching and unwatching repos, and deleting, pinning and pruning checkpoints.

use chrono::{DateTime, Utc};

use crate::{Checkpoint, Consent, Kind, Place, RepoRef};

wire! {
    #[derive(Default)]
    #[serde(default)]
    pub struct WatchRequest {
        #[serde(flatten)]
        pub place: Place,
        /// Watch even the home directory or `/`.
        pub force: bool,
    }

    pub struct WatchReply {
        pub repo: RepoRef,
        pub already_watched: bool,
        /// The checkpoint of the current files.
        pub checkpoint: Checkpoint,
        pub warnings: Vec<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct UnwatchRequest {
        #[serde(flatten)]
        pub place: Place,
        /// Delete the repo's history too.
        pub forget: bool,
        pub dry_run: bool,
    }

    pub struct UnwatchReply {
        pub applied: bool,
        pub repo: RepoRef,
        pub was_watched: bool,
        pub forget: bool,
        /// How many checkpoints the repo had.
        pub checkpoints: u64,
    }

    #[derive(Default)]
    pub struct DeleteRequest {
        #[serde(flatten)]
        pub place: Place,
        pub refs: Vec<String>,
        #[serde(default)]
        pub dry_run: bool,
    }

    pub struct DeleteReply {
        pub applied: bool,
        pub checkpoints: Vec<Checkpoint>,
        pub warnings: Vec<String>,
    }

    pub struct PinRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(rename = "ref")]
        pub reference: String,
        pub pinned: bool,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct PruneRequest {
        /// If it names no repo, all repos are pruned.
        #[serde(flatten)]
        pub place: Place,
        #[serde(flatten)]
        pub consent: Consent,
    }

    pub struct PruneReply {
        pub applied: bool,
        /// The plan's id. It identifies the set of checkpoints to drop.
        pub id: String,
        /// Newest first within each repo.
        pub checkpoints: Vec<Verdict>,
        pub freed_bytes: u64,
        pub warnings: Vec<String>,
    }

    /// Whether pruning keeps one checkpoint, and why.
    pub struct Verdict {
        pub id: String,
        pub name: String,
        pub kind: Kind,
        pub created_at: DateTime<Utc>,
        pub repo: RepoRef,
        pub keep: bool,
        pub reason: Fate,
    }

    /// Why retention keeps or drops a checkpoint.
    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum Fate {
        Pinned,
        NewestOfKind,
        BeforeMassDeletion,
        LastWithGit,
        NeededByUndo,
        RecentSafety,
        Bisecting,
        Verified,
        Named,
        RootMissing,
        BrokenConfig,
        WithinLimits,
        TooOld,
        TooMany,
        Thinned,
        OverSizeCap,
        NeededBySession,
        InUse,
        #[serde(other)]
        Other,
    }
}

impl Fate {
    pub fn keeps(self) -> bool {
        !matches!(self, Self::TooOld | Self::TooMany | Self::Thinned | Self::OverSizeCap)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Pinned => "pinned",
            Self::NewestOfKind => "the newest of its kind",
            Self::BeforeMassDeletion => "the last one before a mass deletion",
            Self::LastWithGit => "the last one that has git's commits",
            Self::NeededByUndo => "undo needs it",
            Self::RecentSafety => "a safety checkpoint of the last day",
            Self::Bisecting => "a bisect is using it",
            Self::Verified => "verified (keep_verified)",
            Self::Named => "saved by hand (keep_named)",
            Self::RootMissing => "its repo has been missing for under 30 days",
            Self::BrokenConfig => "its repo's .ckpt.toml is broken",
            Self::WithinLimits => "within the limits",
            Self::TooOld => "older than max_age, counted from when it was superseded",
            Self::NeededBySession => "at the start or end of an agent's turn or edit",
            Self::InUse => "a tool call or a test run is using it",
            Self::TooMany => "beyond max_checkpoints for its kind",
            Self::Thinned => "thinned out to fit max_auto",
            Self::OverSizeCap => "the store is over max_store_size",
            Self::Other => "for a reason that only a newer ckptctl knows",
        }
    }
}
