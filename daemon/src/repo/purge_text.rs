//! Erases a text from what a repo holds in memory.
