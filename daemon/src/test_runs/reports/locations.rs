//! Where test runs leave their reports.

use ckpt_core::working_copy::ObservedPaths;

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

/// The paths to observe for reports: the usual ones, and those of `triggers.test_markers`.
pub fn observed_paths(configured: &[String]) -> ObservedPaths {
    let reports = USUAL.iter().copied().chain(configured.iter().map(String::as_str));
    ObservedPaths::new(reports, BYPRODUCTS)
}

#[cfg(test)]
mod tests {
    use ckpt_core::model::RelPath;

    use super::*;

    #[test]
    fn reports_are_found_in_any_module_and_only_their_directories_are_entered() {
        let markers = observed_paths(&["out/*/r.txt".into()]);
        for report in [
            "junit.xml",
            "api/target/surefire-reports/TEST-a.xml",
            "target/nextest/ci/x.xml",
            "out/a/r.txt",
        ] {
            assert!(markers.matches(&RelPath::new(report)), "{report}");
        }
        assert!(
            !markers.matches(&RelPath::new("pom.xml")) && !markers.matches(&RelPath::new("r.txt"))
        );
        let leads = |dir| markers.may_match_below(&RelPath::new(dir));
        assert!(leads("api/target") && leads("target/nextest/ci") && leads("out/a"));
        assert!(!leads("target/debug") && !leads("node_modules") && !leads("out/a/b"));
    }
}
