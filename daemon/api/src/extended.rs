//! Released requests with the options that they gained later.
//!
//! A released request struct keeps exactly its fields. Each type here holds one as `base`, and in
//! JSON the fields of both stand side by side.

use std::collections::BTreeMap;

use crate::{
    DiffRequest, HookRequest, HunkChoice, LogRequest, RestoreRequest, RevertRequest, TurnRef,
    WirePath,
};

wire! {
    #[derive(Default)]
    pub struct RestoreRequestV2 {
        #[serde(flatten)]
        pub base: RestoreRequest,
        #[serde(flatten)]
        pub choice: HunkChoice,
        /// Restore into a new git worktree in this directory instead of the repo.
        pub worktree: Option<WirePath>,
    }

    #[derive(Default)]
    pub struct RevertRequestV2 {
        #[serde(flatten)]
        pub base: RevertRequest,
        #[serde(flatten)]
        pub choice: HunkChoice,
        /// Revert only this turn of `session`, or of the newest agent session.
        pub turn: Option<TurnRef>,
    }

    #[derive(Default)]
    pub struct DiffRequestV2 {
        #[serde(flatten)]
        pub base: DiffRequest,
        /// Show what this session changed. It does not go with `from` or `to`.
        pub session: Option<String>,
        /// Show what this turn of `session`, or of the newest agent session, changed.
        pub turn: Option<TurnRef>,
    }

    #[derive(Default)]
    pub struct LogRequestV2 {
        #[serde(flatten)]
        pub base: LogRequest,
        /// Where the file was renamed, go on with its earlier name.
        #[serde(default)]
        pub follow: bool,
    }

    pub struct HookRequestV2 {
        #[serde(flatten)]
        pub base: HookRequest,
        /// The absolute path of the file in which the agent keeps the conversation.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub transcript: Option<String>,
        /// The agent's variables that give options to test runners, such as `MAKEFLAGS`.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub env: BTreeMap<String, String>,
    }
}

query! {
    /// More filters for a [`crate::ListQuery`].
    #[serde(default)]
    pub struct ListFilter {
        /// A time, such as `2h` or `yesterday`.
        pub since: Option<String>,
        pub branch: Option<String>,
        /// Only the checkpoints that changed a path with this text in it, in any letter case.
        pub changed: Option<String>,
        /// Only the checkpoints that were pulled from the machine with this name.
        pub machine: Option<String>,
    }
}

impl From<RestoreRequest> for RestoreRequestV2 {
    fn from(base: RestoreRequest) -> Self {
        Self { base, ..Self::default() }
    }
}

impl From<RevertRequest> for RevertRequestV2 {
    fn from(base: RevertRequest) -> Self {
        Self { base, ..Self::default() }
    }
}

impl From<DiffRequest> for DiffRequestV2 {
    fn from(base: DiffRequest) -> Self {
        Self { base, ..Self::default() }
    }
}

impl From<LogRequest> for LogRequestV2 {
    fn from(base: LogRequest) -> Self {
        Self { base, follow: false }
    }
}

impl From<HookRequest> for HookRequestV2 {
    fn from(base: HookRequest) -> Self {
        Self { base, transcript: None, env: BTreeMap::new() }
    }
}
