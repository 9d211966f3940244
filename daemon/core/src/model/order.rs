//! The order of a repo's checkpoints.
//!
//! Those that were saved here have positive positions. Those that were pulled have negative ones,
//! in a range of their own for each source, so they come before all that was saved here.

const POSITIONS_PER_SOURCE: i64 = 1 << 40;

/// A project of another machine from which a repo has pulled. Numbers start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(transparent)]
pub struct SourceId(i64);

/// A checkpoint's place in its repo's history. Greater is newer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Order {
    pub position: i64,
    pub seq: i64,
}

impl Order {
    /// The lowest order that is greater than this one.
    pub fn next(self) -> Self {
        Self { seq: self.seq + 1, ..self }
    }

    /// None for a checkpoint that was saved here.
    pub fn source(self) -> Option<SourceId> {
        (self.position < 0).then(|| SourceId(-self.position.div_euclid(POSITIONS_PER_SOURCE)))
    }

    /// The position that a pulled checkpoint has on its own machine.
    pub(crate) fn position_at_source(self) -> i64 {
        self.position.rem_euclid(POSITIONS_PER_SOURCE)
    }

    pub fn to_cursor(self) -> String {
        format!("{}.{}", self.position, self.seq)
    }

    pub fn from_cursor(cursor: &str) -> Option<Self> {
        let (position, seq) = cursor.split_once('.')?;
        Some(Self { position: position.parse().ok()?, seq: seq.parse().ok()? })
    }
}

impl SourceId {
    /// Maps a position, or a note's rank, from the source into its range here.
    pub(crate) fn position_here(self, at_source: i64) -> i64 {
        at_source.clamp(0, POSITIONS_PER_SOURCE - 1) - self.0 * POSITIONS_PER_SOURCE
    }
}
