//! Where test runs leave their reports.

use gix_glob::wildmatch::Mode;

use crate::model::RelPath;

/// Each may start in any directory. One with a directory in it is looked for even if that is ignored.
const USUAL: &[&str] = &[
    ".ckpt-test",
    ".ckpt-test.passed",
    ".ckpt-test.failed",
    "*junit*.xml",
    "TEST-*.xml",
    "report.xml",
    "test[-_]report.xml",
    "results.xml",
    "test[-_]results.xml",
    "*.trx",
    "*.tap",
    "*ctrf*.json",
    "target/nextest/*/*.xml",
    "target/surefire-reports/TEST-*.xml",
    "target/failsafe-reports/TEST-*.xml",
    "build/test-results/*/TEST-*.xml",
    ".vitest/junit/*.xml",
    "test-results/.last-run.json",
    "test-results/*.xml",
    "test-reports/*.xml",
    "reports/*junit*.xml",
    "TestResults/*.trx",
    "ctrf/*.json",
];

/// Names of files and directories that a test run writes beside its reports.
const BYPRODUCTS: &[&str] = &[
    "__pycache__",
    ".pytest_cache",
    ".hypothesis",
    ".nyc_output",
    ".vitest",
    "htmlcov",
    "test-results",
    "test-reports",
    "playwright-report",
    "TestResults",
    "surefire-reports",
    "failsafe-reports",
    ".coverage",
    ".coverage.*",
    "coverage.xml",
    "coverage.out",
    "lcov.info",
    "*.pyc",
    "*.gcda",
    "*.profraw",
    "LastTest*.log*",
    "CTestCostData.txt",
];

#[derive(Debug, Default)]
pub struct Markers(Vec<Marker>);

#[derive(Debug)]
struct Marker {
    dirs: Vec<String>,
    name: String,
    /// What the name must end with. It rules out nearly every file at no cost.
    ending: String,
}

fn fits(pattern: &str, name: &[u8]) -> bool {
    gix_glob::wildmatch(pattern.into(), name.into(), Mode::empty())
}

/// Whether the last names of a path fit these patterns.
fn ends_with(path: &RelPath, patterns: &[String]) -> bool {
    let mut names = path.as_bytes().rsplit(|&byte| byte == b'/');
    patterns.iter().rev().all(|pattern| names.next().is_some_and(|name| fits(pattern, name)))
}

impl Markers {
    pub fn new(configured: &[String]) -> Self {
        let markers =
            USUAL.iter().copied().chain(configured.iter().map(String::as_str)).filter_map(
                |pattern| {
                    let mut dirs: Vec<String> = pattern
                        .split('/')
                        .filter(|part| !matches!(*part, "" | "." | "**"))
                        .map(String::from)
                        .collect();
                    let name = dirs.pop()?;
                    Some(Marker { ending: name.rsplit(['*', '?', ']']).next()?.into(), dirs, name })
                },
            );
        Self(markers.collect())
    }

    pub fn is_report(&self, file: &RelPath) -> bool {
        let mut likely =
            self.0.iter().filter(|marker| file.as_bytes().ends_with(marker.ending.as_bytes()));
        likely.any(|marker| {
            fits(&marker.name, file.name()) && ends_with(&file.parent(), &marker.dirs)
        })
    }

    /// Whether a directory is on the way to a place where reports appear.
    pub fn leads_to_reports(&self, dir: &RelPath) -> bool {
        self.0.iter().any(|marker| {
            (1..=marker.dirs.len()).any(|depth| ends_with(dir, &marker.dirs[..depth]))
        })
    }
}

/// Whether a change to this path is a test run's doing, and no edit.
pub fn is_byproduct(markers: &Markers, path: &RelPath) -> bool {
    markers.is_report(path)
        || path.names().any(|name| BYPRODUCTS.iter().any(|pattern| fits(pattern, name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_are_found_in_any_module_and_only_their_directories_are_entered() {
        let markers = Markers::new(&["out/*/r.txt".into()]);
        for report in [
            "junit.xml",
            "api/target/surefire-reports/TEST-a.xml",
            "target/nextest/ci/x.xml",
            "out/a/r.txt",
        ] {
            assert!(markers.is_report(&RelPath::new(report)), "{report}");
        }
        assert!(
            !markers.is_report(&RelPath::new("pom.xml"))
                && !markers.is_report(&RelPath::new("r.txt"))
        );
        let leads = |dir| markers.leads_to_reports(&RelPath::new(dir));
        assert!(leads("api/target") && leads("target/nextest/ci") && leads("out/a"));
        assert!(!leads("target/debug") && !leads("node_modules") && !leads("out/a/b"));
    }
}
