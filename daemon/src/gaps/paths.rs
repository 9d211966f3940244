//! What a path says of its file.

use ckpt_api::regex;
use ckpt_core::model::RelPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Product,
    /// Tests, and their data.
    Test,
    Example,
    /// Documentation, or the description of an API.
    Spec,
    Changelog,
    Generated,
}

fn lower(path: &RelPath) -> String {
    path.to_wire().path.to_lowercase()
}

impl Role {
    pub fn of(path: &RelPath, lines: &[String]) -> Self {
        let says_generated = |line: &String| {
            regex!(r"(?i)@generated|do not edit|auto-?generated (?:by|file|from)|file (?:was|is) (?:auto-?)?generated").is_match(line)
        };
        match Self::by_name(path) {
            Self::Product | Self::Test | Self::Example
                if migration_of(path).is_none() && lines.iter().take(5).any(says_generated) =>
            {
                Self::Generated
            }
            role => role,
        }
    }

    pub fn by_name(path: &RelPath) -> Self {
        let text = lower(path);
        let is_manifest =
            regex!(r"(?:requirements|constraints|pins)[^/]*(?:/[^/]+)?\.txt$|cmakelists\.txt$")
                .is_match(&text);
        if is_foreign(path) {
            Self::Generated
        } else if regex!(r"(?:^|/)(?:change(?:log|s)|history|news|release[-_]?notes)(?:\.(?:md|rst|txt|adoc)$|$|(?:\.d)?/.*\.(?:md|rst|txt)$)").is_match(&text) {
            Self::Changelog
        } else if !is_manifest && regex!(r"\.(?:mdx?|rst|adoc|txt|proto|graphqls?)$|(?:^|/)(?:docs?|documentation)/|(?:^|/)(?:readme|[^/]*(?:openapi|swagger)[^/]*\.(?:json|ya?ml))$").is_match(&text) {
            Self::Spec
        } else if regex!(r"(?:^|/)(?:\w+[-_])?(?:tests?|testing|specs?|__tests__|__mocks__|e2e|fixtures?|testdata|benches|benchmarks?)(?:[-_]\w+)?/|(?:^|/)(?:test_[^/]*|tests?\.\w+|conftest\.py)$|[._-](?:tests?|spec|test-d|tst)\.\w+$").is_match(&text) {
            Self::Test
        } else if regex!(r"(?:^|/)(?:examples?|samples?|demos?)(?:[-_]\w+)?/|\.(?:example|sample|template|dist)(?:\.\w+)?$").is_match(&text) {
            Self::Example
        } else {
            Self::Product
        }
    }
}

/// Whether a file is another project's, or a build's.
pub fn is_foreign(path: &RelPath) -> bool {
    regex!(r"(?:^|/)(?:_?vendor(?:ed)?|third[-_]?party|node_modules|dist|[^/]*\.egg-info)/|\.(?:min\.\w+|map|lock|snap|svg|po|ipynb)$|(?:^|/)(?:package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|pkg-info)$").is_match(&lower(path))
}

/// The migration that a file is, or is a part of: a numbered file or directory.
pub fn migration_of(path: &RelPath) -> Option<RelPath> {
    let is_numbered = |path: &RelPath| {
        regex!(r"(?:^|/)(?:\w+[-_])?migrat(?:e|ions?)/(?:[^/]+/)?v?\d+[_.-][^/]*$")
            .is_match(&lower(path))
    };
    [path.parent(), path.clone()]
        .into_iter()
        .find(is_numbered)
        .filter(|_| backup_of(path).is_none())
}

/// The outermost part of a path that is named like a backup.
pub fn backup_of(path: &RelPath) -> Option<RelPath> {
    let is_backup = |path: &RelPath| {
        let name = String::from_utf8_lossy(path.name()).to_lowercase();
        regex!(r".\.(?:bak|old|orig|rej|backup)(?:\d*|[-_][^.]+|\.\d[\w.-]*)$|.\.(?:bak|old)\.\w+$")
            .is_match(&name)
    };
    std::iter::once(path.clone()).chain(path.ancestors()).filter(is_backup).last()
}
