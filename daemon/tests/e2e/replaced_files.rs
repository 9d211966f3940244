//! What a file keeps when a restore replaces it.
