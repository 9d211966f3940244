//! Files that the caller wants to be told about, even where they are ignored.

use gix_glob::wildmatch::Mode;

use crate::model::RelPath;

/// Matches the files to observe. Scans list them and the watcher reports writes to them, whether or
/// not checkpoints hold them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ObservedPaths {
    patterns: Vec<Pattern>,
    /// Glob patterns for the names of other files and directories that tools generate.
    byproducts: &'static [&'static str],
}

#[derive(Debug, PartialEq, Eq)]
struct Pattern {
    dirs: Vec<String>,
    name: String,
    /// What the name must end with. Comparing it rules out nearly every file cheaply.
    suffix: String,
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let parts = text.split('/').filter(|part| !matches!(*part, "" | "." | "**"));
        let mut dirs: Vec<String> = parts.map(String::from).collect();
        let name = dirs.pop()?;
        let suffix = name.rsplit(['*', '?', ']']).next()?.into();
        Some(Self { dirs, name, suffix })
    }
}

impl ObservedPaths {
    /// Each of `patterns` is a glob that may start in any directory.
    pub fn new<'a>(
        patterns: impl IntoIterator<Item = &'a str>,
        byproducts: &'static [&'static str],
    ) -> Self {
        Self { patterns: patterns.into_iter().filter_map(Pattern::parse).collect(), byproducts }
    }

    pub fn matches(&self, file: &RelPath) -> bool {
        self.patterns.iter().any(|pattern| {
            file.as_bytes().ends_with(pattern.suffix.as_bytes())
                && name_matches(&pattern.name, file.name())
                && last_names_match(&file.parent(), &pattern.dirs)
        })
    }

    /// Whether a pattern names this directory. If so, it is entered even if it is ignored.
    pub fn may_match_below(&self, dir: &RelPath) -> bool {
        self.patterns.iter().any(|pattern| {
            (1..=pattern.dirs.len()).any(|depth| last_names_match(dir, &pattern.dirs[..depth]))
        })
    }

    /// Whether a tool generates this path, so that a change to it does not count as an edit.
    pub fn is_byproduct(&self, path: &RelPath) -> bool {
        let is_generated = |name| self.byproducts.iter().any(|pattern| name_matches(pattern, name));
        self.matches(path) || path.names().any(is_generated)
    }
}

fn name_matches(pattern: &str, name: &[u8]) -> bool {
    gix_glob::wildmatch(pattern.into(), name.into(), Mode::empty())
}

/// Whether the last names of a path match these patterns.
fn last_names_match(path: &RelPath, patterns: &[String]) -> bool {
    let mut names = path.as_bytes().rsplit(|&byte| byte == b'/');
    let mut patterns = patterns.iter().rev();
    patterns.all(|pattern| names.next().is_some_and(|name| name_matches(pattern, name)))
}
