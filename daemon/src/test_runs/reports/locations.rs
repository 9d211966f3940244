//! Where test runs leave their reports.

use ckpt_core::working_copy::ObservedPaths;

/// Each pattern may start in any directory. The directories that they name are searched even if ignored.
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
        let observed = observed_paths(&["out/*/r.txt".into()]);
        for report in [
            "junit.xml",
            "api/target/surefire-reports/TEST-a.xml",
            "target/nextest/ci/x.xml",
            "out/a/r.txt",
        ] {
            assert!(observed.matches(&RelPath::new(report)), "{report}");
        }
        assert!(!observed.matches(&RelPath::new("pom.xml")));
        assert!(!observed.matches(&RelPath::new("r.txt")));
        let is_entered = |dir| observed.may_match_below(&RelPath::new(dir));
        assert!(is_entered("api/target") && is_entered("target/nextest/ci") && is_entered("out/a"));
        assert!(
            !is_entered("target/debug") && !is_entered("node_modules") && !is_entered("out/a/b")
        );
    }
}
