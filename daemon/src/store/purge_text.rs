//! Erases a text from the rows that can quote it.
