//! Finds the matching lines of one text, with ripgrep's libraries.

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};

use crate::error::{Error, Result};

/// A longer line, such as minified code, is cut to about this many bytes around the match.
const MAX_LINE_BYTES: usize = 500;
const BYTES_BEFORE_MATCH: usize = 100;

pub struct Pattern(RegexMatcher);

#[derive(Clone)]
pub(super) struct Line {
    /// Counted from 1.
    pub number: u64,
    pub text: String,
}

impl Pattern {
    pub fn new(text: &str, is_regex: bool, ignore_case: bool) -> Result<Self> {
        let invalid = |reason: &str| Error::InvalidPattern { reason: reason.into() };
        if text.is_empty() {
            return Err(invalid("it is empty"));
        }
        if text.contains(['\n', '\r']) {
            return Err(invalid("it has more than one line"));
        }
        let matcher = RegexMatcherBuilder::new()
            .fixed_strings(!is_regex)
            .case_insensitive(ignore_case)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(text);
        matcher.map(Self).map_err(|cause| {
            // The earlier lines of the message draw the pattern.
            let message = cause.to_string();
            invalid(message.lines().last().unwrap_or_default().trim_start_matches("error: "))
        })
    }

    pub(super) fn searcher() -> Searcher {
        SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).build()
    }

    /// The first `limit` lines that match. A binary file has none.
    pub(super) fn lines_in(
        &self,
        searcher: &mut Searcher,
        text: &[u8],
        limit: usize,
    ) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        let collect = sinks::Lossy(|number, line| {
            lines.push(Line { number, text: self.excerpt(line.trim_end_matches(['\n', '\r'])) });
            Ok(lines.len() < limit)
        });
        searcher.search_slice(&self.0, text, collect).map_err(Error::internal)?;
        Ok(lines)
    }

    fn excerpt(&self, line: &str) -> String {
        if line.len() <= MAX_LINE_BYTES {
            return line.into();
        }
        let found = self.0.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
        let start = line.floor_char_boundary(found.saturating_sub(BYTES_BEFORE_MATCH));
        let end = line.floor_char_boundary(start + MAX_LINE_BYTES);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(pattern: &Pattern, text: &[u8]) -> Vec<String> {
        let lines = pattern.lines_in(&mut Pattern::searcher(), text, 10).unwrap();
        lines.iter().map(|line| format!("{}:{}", line.number, line.text)).collect()
    }

    #[test]
    fn a_file_from_windows_reads_like_a_clean_one() {
        let pattern = Pattern::new("^one$", true, false).unwrap();
        assert_eq!(found(&pattern, b"\xef\xbb\xbfone\r\ntwo\r\none\r\n"), ["1:one", "3:one"]);
        assert_eq!(found(&pattern, b"\xff\xfeo\0n\0e\0\r\0\n\0"), ["1:one"]);
        assert_eq!(found(&pattern, b"one\n\0"), [""; 0]);
    }

    #[test]
    fn a_text_is_literal_unless_it_is_a_regex() {
        assert_eq!(found(&Pattern::new("A.(", false, true).unwrap(), b"ab(\na.("), ["2:a.("]);
        let error = Pattern::new("a.(", true, false).err().unwrap().to_string();
        assert!(error.ends_with("unclosed group"), "{error}");
    }

    #[test]
    fn a_long_line_is_cut_around_the_match() {
        let line = format!("{0}needle{0}", "é".repeat(1000));
        let lines = found(&Pattern::new("needle", false, false).unwrap(), line.as_bytes());
        assert!(lines[0].contains("needle") && lines[0].len() < 520, "{lines:?}");
    }
}
