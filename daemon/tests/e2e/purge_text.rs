//! Erasing a text, and keeping secrets out of the journal.
