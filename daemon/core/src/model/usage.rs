//! How much of the store a repo takes.

/// In bytes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Usage {
    /// The size of what the size cap may not evict.
    pub required: u64,
    /// What each other checkpoint adds to those before it. The one most worth keeping comes first.
    pub optional: Vec<u64>,
}

impl Usage {
    pub(crate) fn total(&self) -> u64 {
        self.required + self.optional.iter().sum::<u64>()
    }
}
