//! A repo's history, grouped for showing as a tree.

use crate::Checkpoint;

query! {
    #[serde(default)]
    pub struct TimelineQuery {
        /// How many of the newest checkpoints to group. The default is 200.
        pub limit: Option<u32>,
    }
}

wire! {
    pub struct TimelineReply {
        /// Newest first, as are their turns and steps.
        pub sections: Vec<TimelineSection>,
        pub has_more: bool,
    }

    /// A stretch of one session's turns with the steps between them, or of steps outside any session.
    pub struct TimelineSection {
        pub session: Option<String>,
        pub agent: Option<String>,
        pub groups: Vec<TimelineGroup>,
    }

    /// The steps of one turn, or a run of steps outside any turn.
    pub struct TimelineGroup {
        /// Null outside any turn, and in history from release 0.1.
        pub turn: Option<u64>,
        /// Null outside any turn.
        pub prompt: Option<String>,
        pub taken_back: bool,
        /// The checkpoints that hold one command's writes are joined into the last of them.
        pub steps: Vec<Checkpoint>,
    }
}
