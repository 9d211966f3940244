//! The request that erases a text from history.
