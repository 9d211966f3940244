//! Git's operations in progress, index flags, nested repos, and a git that hangs.
