//! Splits one shell command into words, with their positions. The command may be in the middle of
//! prose, or inside another command's quotes.

use std::ops::Range;

/// Limits the work for a long text that names many programs, since each name starts a new scan.
const MAX_COMMAND_BYTES: usize = 8192;

/// A word as it was written, quotes included.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    start: usize,
}

impl Word<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn skip(self, bytes: usize) -> Self {
        Self { text: &self.text[bytes..], start: self.start + bytes }
    }

    /// The part after a separator, without the quote that closes the whole word.
    pub fn after(self, separator: char) -> Option<Range<usize>> {
        let (before, mut rest) = self.text.split_once(separator)?;
        if matches!(before, "env" | "file" | "fd") {
            // These say where openssl finds the password.
            return None;
        }
        if let Some(quote) = before.chars().next().filter(|c| matches!(c, '"' | '\'')) {
            rest = rest.strip_suffix(quote).unwrap_or(rest);
        }
        let start = self.start + before.len() + separator.len_utf8();
        Some(start..start + rest.len())
    }
}

/// The words from `start` to the end of the command.
pub fn words(text: &str, start: usize) -> Vec<Word<'_>> {
    let text = &text[..text.floor_char_boundary(start + MAX_COMMAND_BYTES)];
    let mut words = Vec::new();
    let mut at = start;
    loop {
        let rest = &text[at..];
        if rest.starts_with([' ', '\t']) {
            at += 1;
        } else if rest.starts_with("\\\n") {
            at += 2;
        } else {
            let length = word_length(rest.as_bytes());
            // A number before `>` is part of a redirection.
            if length == 0 || rest.starts_with("2>") {
                return words;
            }
            words.push(Word { text: &rest[..length], start: at });
            at += length;
        }
    }
}

fn word_length(text: &[u8]) -> usize {
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' | b';' | b'|' | b'&' | b'<' | b'>' | b'(' | b')'
            | b'`' => {
                break;
            }
            b'\\' => at += 2,
            b'"' | b'\'' => match quoted_length(&text[at..]) {
                Some(length) => at += length,
                // The text was cut off inside the quotes.
                None if at == 0 => return text.len(),
                // This quote closes a string that encloses the whole command.
                None if text.get(at + 1).is_none_or(|next| !next.is_ascii_alphanumeric()) => break,
                None => at += 1,
            },
            _ => at += 1,
        }
    }
    at.min(text.len())
}

/// The length of the quoted string that `text` starts with, if it is closed.
fn quoted_length(text: &[u8]) -> Option<usize> {
    let quote = *text.first()?;
    let mut at = 1;
    while *text.get(at)? != quote {
        let is_escape = quote == b'"' && text[at] == b'\\';
        at += if is_escape { 2 } else { 1 };
    }
    Some(at + 1)
}
