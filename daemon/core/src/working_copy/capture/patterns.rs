//! Patterns in git's ignore syntax.

use bstr::ByteSlice;
use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;
use gix_glob::{Pattern, wildmatch};

use crate::model::Bytes;

#[derive(Debug, Default)]
pub(crate) struct Patterns {
    pub text: Bytes,
    lines: Vec<Line>,
}

#[derive(Debug)]
pub(crate) struct Line {
    pub pattern: Pattern,
    pub number: usize,
}

impl Patterns {
    pub fn parse(text: impl Into<Bytes>) -> Self {
        let text = text.into();
        let lines =
            gix_ignore::parse(&text, false).map(|(pattern, number, _)| Line { pattern, number });
        Self { lines: lines.collect(), text }
    }

    /// The last line that matches, which is the one that counts.
    pub fn last_match(&self, path: &[u8], is_dir: bool, ignore_case: bool) -> Option<&Line> {
        let case = if ignore_case { Case::Fold } else { Case::Sensitive };
        let mode = Mode::NO_MATCH_SLASH_LITERAL;
        let name_at = path.rfind_byte(b'/').map(|slash| slash + 1);
        self.lines.iter().rev().find(|Line { pattern, .. }| {
            pattern.matches_repo_relative_path(path.as_bstr(), name_at, Some(is_dir), case, mode)
        })
    }

    /// True if a pattern selects the path, false if a `!` pattern does, and None if none matches.
    pub fn selects(&self, path: &[u8], is_dir: bool) -> Option<bool> {
        self.last_match(path, is_dir, false).map(|line| !line.pattern.is_negative())
    }
}

/// The `rescue` patterns. One such as `.env` matches in any directory that is not
/// ignored; only one that names a directory, such as `notes/**`, reaches into an ignored one.
#[derive(Debug, Default)]
pub(super) struct RescuePatterns {
    all: Patterns,
    /// Those that apply in an ignored directory: the ones that name a directory, and all negations.
    in_ignored_dirs: Patterns,
    /// The patterns that name a directory, split at each `/`.
    components: Vec<Vec<String>>,
}

impl RescuePatterns {
    pub fn new(patterns: &[String]) -> Self {
        let mut all = Vec::new();
        let mut in_ignored_dirs = Vec::new();
        let mut components = Vec::new();
        for pattern in patterns {
            let pattern =
                if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.clone() };
            if pattern.starts_with('!') {
                in_ignored_dirs.push(pattern.clone());
            } else if pattern.contains('/') && !pattern.starts_with("**") {
                in_ignored_dirs.push(pattern.clone());
                components
                    .push(pattern.trim_start_matches('/').split('/').map(String::from).collect());
            }
            all.push(pattern);
        }
        let parse = |lines: Vec<String>| Patterns::parse(lines.join("\n"));
        Self { all: parse(all), in_ignored_dirs: parse(in_ignored_dirs), components }
    }

    pub fn matches(&self, file: &[u8], in_ignored_dir: bool) -> bool {
        let patterns = if in_ignored_dir { &self.in_ignored_dirs } else { &self.all };
        patterns.selects(file, false) == Some(true)
    }

    /// Whether a pattern can match a file below this ignored directory.
    pub fn reaches_into(&self, dir: &[u8]) -> bool {
        self.components.iter().any(|globs| {
            let prefix = globs.iter().take_while(|glob| *glob != "**");
            let mut pairs = prefix.zip(dir.split_str("/"));
            let goes_deeper =
                globs.iter().any(|glob| glob == "**") || dir.split_str("/").count() < globs.len();
            goes_deeper
                && pairs
                    .all(|(glob, name)| wildmatch(glob.as_str().into(), name.into(), Mode::empty()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_that_names_a_directory_reaches_into_it() {
        let rescue = RescuePatterns::new(
            &[".env", "notes/", "cfg/*/key", "**/secret", "!*.tmp"].map(String::from),
        );
        assert!(rescue.matches(b"api/.env", false) && !rescue.matches(b"build/.env", true));
        assert!(rescue.matches(b"notes/deep/n", true) && !rescue.matches(b"notes/n.tmp", true));
        assert!(rescue.reaches_into(b"notes/deep") && rescue.reaches_into(b"cfg/dev"));
        assert!(!rescue.reaches_into(b"cfg/dev/more") && !rescue.reaches_into(b"build"));
    }
}
