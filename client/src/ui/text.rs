//! Shortens texts and ids for display.

use ckpt_api::text::escape;

/// The first line of a text, with control characters escaped.
pub fn first_line(text: &str) -> String {
    escape(text.trim().lines().next().unwrap_or_default())
}

/// The first 8 characters of an id.
pub fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}
