//! Patterns in git's ignore syntax.

use bstr::ByteSlice;
use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;
use gix_glob::{Pattern, wildmatch};

use crate::model::Bytes;

#[derive(Debug, Default)]
pub struct Patterns {
    pub text: Bytes,
    lines: Vec<(Pattern, usize)>,
}

impl Patterns {
    pub fn parse(text: impl Into<Bytes>) -> Self {
        let text = text.into();
        Self {
            lines: gix_ignore::parse(&text, false)
                .map(|(pattern, line, _)| (pattern, line))
                .collect(),
            text,
        }
    }

    /// The last pattern that matches, which is the one that counts, and its line.
    pub fn deciding(
        &self,
        path: &[u8],
        is_dir: bool,
        ignore_case: bool,
    ) -> Option<&(Pattern, usize)> {
        let case = if ignore_case { Case::Fold } else { Case::Sensitive };
        let name_at = path.rfind_byte(b'/').map(|slash| slash + 1);
        self.lines.iter().rev().find(|(pattern, _)| {
            pattern.matches_repo_relative_path(
                path.as_bstr(),
                name_at,
                Some(is_dir),
                case,
                Mode::NO_MATCH_SLASH_LITERAL,
            )
        })
    }

    /// Whether the path is selected, unselected by a `!` pattern, or not mentioned.
    pub fn selects(&self, path: &[u8], is_dir: bool) -> Option<bool> {
        self.deciding(path, is_dir, false).map(|(pattern, _)| !pattern.is_negative())
    }
}

/// The `rescue` patterns. One such as `.env` matches in any directory that is not
/// ignored; only one that names a directory, such as `notes/**`, reaches into an ignored one.
#[derive(Debug, Default)]
pub struct Rescue {
    all: Patterns,
    naming: Patterns,
    /// The naming patterns that select, split at each `/`.
    routes: Vec<Vec<String>>,
}

impl Rescue {
    pub fn new(patterns: &[String]) -> Self {
        let whole = |pattern: &String| {
            if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.clone() }
        };
        let all: Vec<String> = patterns.iter().map(whole).collect();
        let names_a_directory = |pattern: &str| pattern.contains('/') && !pattern.starts_with("**");
        let naming: Vec<&str> = all
            .iter()
            .map(String::as_str)
            .filter(|p| p.starts_with('!') || names_a_directory(p))
            .collect();
        let routes = naming.iter().filter(|pattern| !pattern.starts_with('!'));
        Self {
            routes: routes
                .map(|p| p.trim_start_matches('/').split('/').map(String::from).collect())
                .collect(),
            naming: Patterns::parse(naming.join("\n")),
            all: Patterns::parse(all.join("\n")),
        }
    }

    pub fn takes(&self, file: &[u8], in_ignored_dir: bool) -> bool {
        let patterns = if in_ignored_dir { &self.naming } else { &self.all };
        patterns.selects(file, false) == Some(true)
    }

    pub fn reaches_into(&self, dir: &[u8]) -> bool {
        self.routes.iter().any(|route| {
            let fixed = route.iter().take_while(|step| *step != "**");
            let agrees = dir
                .split_str("/")
                .zip(fixed)
                .all(|(name, step)| wildmatch(step.as_str().into(), name.into(), Mode::empty()));
            agrees
                && (route.iter().any(|step| step == "**")
                    || dir.split_str("/").count() < route.len())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_that_names_a_directory_reaches_into_it() {
        let rescue =
            Rescue::new(&[".env", "notes/", "cfg/*/key", "**/secret", "!*.tmp"].map(String::from));
        assert!(rescue.takes(b"api/.env", false) && !rescue.takes(b"build/.env", true));
        assert!(rescue.takes(b"notes/deep/n", true) && !rescue.takes(b"notes/n.tmp", true));
        assert!(rescue.reaches_into(b"notes/deep") && rescue.reaches_into(b"cfg/dev"));
        assert!(!rescue.reaches_into(b"cfg/dev/more") && !rescue.reaches_into(b"build"));
    }
}
