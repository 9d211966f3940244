//! Why a checkpoint was made.

use std::fmt;

wire! {
    #[derive(Copy, Hash, PartialOrd, Ord)]
    #[serde(rename_all = "kebab-case")]
    pub enum Kind {
        Manual,
        Auto,
        PreRefactor,
        TestsPassing,
        PreDeploy,
        Verified,
        SessionEnd,
        PreCompact,
        PreRestoreSafety,
        #[serde(other)]
        Other,
    }
}

impl Kind {
    pub const ALL: [Self; 9] = [
        Self::Manual,
        Self::Auto,
        Self::PreRefactor,
        Self::TestsPassing,
        Self::PreDeploy,
        Self::Verified,
        Self::SessionEnd,
        Self::PreCompact,
        Self::PreRestoreSafety,
    ];

    /// The kinds that an event may ask for.
    pub const EVENTS: [Self; 7] = [
        Self::PreRefactor,
        Self::TestsPassing,
        Self::PreDeploy,
        Self::Verified,
        Self::SessionEnd,
        Self::PreCompact,
        Self::Auto,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Auto => "auto",
            Self::PreRefactor => "pre-refactor",
            Self::TestsPassing => "tests-passing",
            Self::PreDeploy => "pre-deploy",
            Self::Verified => "verified",
            Self::SessionEnd => "session-end",
            Self::PreCompact => "pre-compact",
            Self::PreRestoreSafety => "pre-restore-safety",
            Self::Other => "other",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(text))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
