//! Decoding text files, and formatting text for a terminal.

use std::fmt::Write;

/// The encoding of a text file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Encoding {
    bom: bool,
    /// For UTF-16, whether it is big-endian.
    utf16: Option<bool>,
}

impl Encoding {
    pub fn of(bytes: &[u8]) -> Self {
        let (bom, utf16) = match bytes {
            [0xEF, 0xBB, 0xBF, ..] => (true, None),
            [0xFF, 0xFE, ..] => (true, Some(false)),
            [0xFE, 0xFF, ..] => (true, Some(true)),
            [1..=0x7F, 0, ..] => (false, Some(false)),
            [0, 1..=0x7F, ..] => (false, Some(true)),
            _ => (false, None),
        };
        Self { bom, utf16 }
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        let text = [if self.bom { "\u{feff}" } else { "" }, text].concat();
        match self.utf16 {
            None => text.into_bytes(),
            Some(is_big_endian) => text
                .encode_utf16()
                .flat_map(if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes })
                .collect(),
        }
    }
}

/// Decodes UTF-8 or UTF-16, with or without a byte order mark.
pub fn decode(bytes: &[u8]) -> String {
    let encoding = Encoding::of(bytes);
    let bytes = &bytes[encoding.encode("").len()..];
    let Some(is_big_endian) = encoding.utf16 else {
        return String::from_utf8_lossy(bytes).into_owned();
    };
    let units = bytes.as_chunks().0.iter().copied().map(if is_big_endian {
        u16::from_be_bytes
    } else {
        u16::from_le_bytes
    });
    String::from_utf16_lossy(&units.collect::<Vec<_>>())
}

/// Makes text safe to print on a terminal. It escapes control characters (line breaks too),
/// bidirectional overrides, and bytes that are not UTF-8.
pub fn escape(text: impl AsRef<[u8]>) -> String {
    escape_except(text.as_ref(), &[])
}

/// Like [`escape`], but keeps line breaks and tabs.
pub fn escape_lines(text: impl AsRef<[u8]>) -> String {
    escape_except(text.as_ref(), &['\n', '\t'])
}

fn escape_except(text: &[u8], kept: &[char]) -> String {
    let mut out = String::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        for c in chunk.valid().chars() {
            let reorders_text = matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
            if (c.is_control() || reorders_text) && !kept.contains(&c) {
                out.extend(c.escape_default());
            } else {
                out.push(c);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(out, "\\x{byte:02x}");
        }
    }
    out
}

/// Formats a number with its noun: "1 file", "2 files".
pub fn count<N: std::fmt::Display + PartialEq + From<u8>>(n: N, noun: &str) -> String {
    let plural = if n == N::from(1) { "" } else { "s" };
    format!("{n} {noun}{plural}")
}

/// Replaces each run of white space, line breaks included, with one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Quotes a word for a POSIX shell, if it needs that.
pub fn shell_word(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=:,./@%".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

pub fn shell_line(words: &[String]) -> String {
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// The start of a commit id, as git prints it.
pub fn short_commit(id: &str) -> &str {
    id.get(..7).unwrap_or(id)
}

/// Picks the candidate that a misspelt word most likely meant.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let similarity = |candidate: &str| strsim::jaro_winkler(word, candidate);
    candidates.into_iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)))
}

/// Whether two words are so similar that one may be a typo for the other.
pub fn is_near(a: &str, b: &str) -> bool {
    strsim::jaro_winkler(&a.to_lowercase(), &b.to_lowercase()) > 0.85
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(escape(b"\x1b[2J\n\xff\xc3\xa9"), r"\u{1b}[2J\n\xffé");
        assert_eq!(escape_lines("a\n\tb\r\u{202e}"), "a\n\tb\\r\\u{202e}");
    }

    #[test]
    fn every_encoding_decodes_to_the_same_text() {
        let saved: [&[u8]; 5] = [
            b"a\xc3\xa9",
            b"\xef\xbb\xbfa\xc3\xa9",
            b"\xff\xfea\0\xe9\0",
            b"\xfe\xff\0a\0\xe9",
            b"a\0\xe9\0",
        ];
        for bytes in saved {
            assert_eq!(decode(bytes), "aé");
        }
    }
}
