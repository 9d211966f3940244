//! Tells what a file is for from its path.

use bstr::ByteSlice;
use ckpt_api::regex;
use ckpt_core::model::RelPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Product,
    /// Tests, and their data.
    Test,
    Example,
    /// Documentation, or the description of an API.
    Spec,
    Changelog,
    Generated,
}

fn lowercase(path: &RelPath) -> String {
    path.to_wire().path.to_lowercase()
}

pub fn lowercase_name(path: &RelPath) -> String {
    path.name().to_str_lossy().to_lowercase()
}

impl Role {
    pub fn of(path: &RelPath, lines: &[String]) -> Self {
        let generated_notice = regex!(
            r"(?i)@generated|do not edit|auto-?generated (?:by|file|from)|file (?:was|is) (?:auto-?)?generated"
        );
        let role = Self::by_name(path);
        // A migration that a tool generated still changes the schema.
        let is_generated = matches!(role, Self::Product | Self::Test | Self::Example)
            && migration_of(path).is_none()
            && lines.iter().take(5).any(|line| generated_notice.is_match(line));
        if is_generated { Self::Generated } else { role }
    }

    pub fn by_name(path: &RelPath) -> Self {
        // A `.txt` file that lists dependencies or builds the project.
        let manifest =
            regex!(r"(?:requirements|constraints|pins)[^/]*(?:/[^/]+)?\.txt$|cmakelists\.txt$");
        // A changelog, or a directory of its fragments.
        let changelog = regex!(
            r"(?:^|/)(?:change(?:log|s)|history|news|release[-_]?notes)(?:\.(?:md|rst|txt|adoc)$|$|(?:\.d)?/.*\.(?:md|rst|txt)$)"
        );
        // Prose, an interface definition, or anything under `docs/`.
        let spec = regex!(
            r"\.(?:mdx?|rst|adoc|txt|proto|graphqls?)$|(?:^|/)(?:docs?|documentation)/|(?:^|/)(?:readme|[^/]*(?:openapi|swagger)[^/]*\.(?:json|ya?ml))$"
        );
        // Anything in a directory of tests, fixtures or benchmarks, or a file named as a test.
        let test = regex!(
            r"(?:^|/)(?:\w+[-_])?(?:tests?|testing|specs?|__tests__|__mocks__|e2e|fixtures?|testdata|benches|benchmarks?)(?:[-_]\w+)?/|(?:^|/)(?:test_[^/]*|tests?\.\w+|conftest\.py)$|[._-](?:tests?|spec|test-d|tst)\.\w+$"
        );
        // Anything under `examples/` or the like, or a template such as `.env.example`.
        let example = regex!(
            r"(?:^|/)(?:examples?|samples?|demos?)(?:[-_]\w+)?/|\.(?:example|sample|template|dist)(?:\.\w+)?$"
        );
        let text = lowercase(path);
        if is_vendored_or_built(path) {
            Self::Generated
        } else if changelog.is_match(&text) {
            Self::Changelog
        } else if spec.is_match(&text) && !manifest.is_match(&text) {
            Self::Spec
        } else if test.is_match(&text) {
            Self::Test
        } else if example.is_match(&text) {
            Self::Example
        } else {
            Self::Product
        }
    }
}

/// Whether a file is in a directory such as `vendor/` or `dist/`, or is of a kind that tools
/// write, such as a lock file, a source map or a snapshot.
pub fn is_vendored_or_built(path: &RelPath) -> bool {
    regex!(r"(?:^|/)(?:_?vendor(?:ed)?|third[-_]?party|node_modules|dist|[^/]*\.egg-info)/|\.(?:min\.\w+|map|lock|snap|svg|po|ipynb)$|(?:^|/)(?:package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|pkg-info)$").is_match(&lowercase(path))
}

/// The migration that a file is, or is a part of: a numbered file or directory.
pub fn migration_of(path: &RelPath) -> Option<RelPath> {
    // Such as `migrations/007_users.sql` or `db/migrate/v2/V3.1__a`.
    let numbered = regex!(r"(?:^|/)(?:\w+[-_])?migrat(?:e|ions?)/(?:[^/]+/)?v?\d+[_.-][^/]*$");
    let mut candidates = [path.parent(), path.clone()].into_iter();
    let migration = candidates.find(|path| numbered.is_match(&lowercase(path)))?;
    backup_of(path).is_none().then_some(migration)
}

/// The outermost part of a path that is named like a backup.
pub fn backup_of(path: &RelPath) -> Option<RelPath> {
    // Such as `a.bak`, `a.orig2`, `a.old-before-cleanup` or `a.bak.rs`.
    let backup_name = regex!(
        r".\.(?:bak|old|orig|rej|backup)(?:\d*|[-_][^.]+|\.\d[\w.-]*)$|.\.(?:bak|old)\.\w+$"
    );
    let is_backup = |path: &RelPath| backup_name.is_match(&lowercase_name(path));
    std::iter::once(path.clone()).chain(path.ancestors()).filter(is_backup).last()
}
