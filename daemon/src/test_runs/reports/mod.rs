//! Parses the reports that test runners write. It is all pure.
//!
//! `locations` says where reports are. `xml`, `json` and `tap` each parse a format into a `report`.
//! `run` works out when a report's tests ran, and combines the reports of one run.

mod json;
mod locations;
mod report;
mod run;
mod tap;
mod xml;

pub use locations::observed_paths;
use report::Report;
pub use report::{MAX_NAMES, Start};
pub use run::{DatedReport, FileTimes, Run};

/// Our own marker. It is made as `.ckpt-test` when a run starts and renamed when
/// the run ends, so its mtime is the start.
pub const STARTED: &[u8] = b".ckpt-test";
const PASSED: &[u8] = b".ckpt-test.passed";
const FAILED: &[u8] = b".ckpt-test.failed";

/// None if the file is not a report, or is not complete.
pub fn parse(name: &[u8], bytes: &[u8]) -> Option<Report> {
    let text = ckpt_api::text::decode(bytes);
    if name == PASSED || name == FAILED {
        let failed = name == FAILED;
        let mut report = Report { failed, start: Start::FileMtime, ..Report::default() };
        if failed {
            for test in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
                report.add_failure(test);
            }
        }
        return Some(report);
    }
    match text.trim_start().chars().next()? {
        '<' => xml::parse(&text),
        '{' => json::parse(&text),
        _ => tap::parse(&text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Summarises a report as `VERDICT TESTS FAILING`, and checks that it reads the same in UTF-16.
    fn read(text: &str) -> String {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let windows: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let report = parse(b"report", text.as_bytes());
        assert_eq!(report, parse(b"report", &windows));
        let Some(report) = report else { return "no report".into() };
        let verdict = if report.failed { "red" } else { "green" };
        let tests = report.tests.map_or("?".into(), |n| n.to_string());
        format!("{verdict} {tests} {}", report.failing.join(",")).trim().into()
    }

    #[test]
    fn each_junit_dialect_is_read() {
        let cases = [
            (
                r#"<?xml version="1.0"?><testsuite><testcase name="a"/><testcase name="b"><skipped/></testcase></testsuite>"#,
                "green 1",
            ),
            (
                r#"<testsuites><testsuite><testcase classname="db" name="a &amp; b"><failure/></testcase></testsuite></testsuites>"#,
                "red 1 db::a & b",
            ),
            (
                r#"<testsuite><testcase name="a"><flakyFailure/><system-out><![CDATA[<failure/>]]></system-out></testcase></testsuite>"#,
                "green 1",
            ),
            (
                r#"<testsuite><testcase name="a"><error/><rerunError/></testcase></testsuite>"#,
                "red 1 a",
            ),
            (
                r#"<testsuites errors="1"><testsuite><testcase name="a"/></testsuite></testsuites>"#,
                "red 1",
            ),
            (
                r#"<testsuite><testcase name="a" status="notrun"><skipped message="Unable to find executable"/></testcase></testsuite>"#,
                "red 1 a",
            ),
            (
                r#"<testsuite><testcase name="a" status="notrun"><skipped message="SKIP_RETURN_CODE=7"/></testcase><testcase name="b" status="disabled"/></testsuite>"#,
                "green 0",
            ),
            (
                r#"<testsuite failures="1"><testcase name="a"/><testcase name="b"><skipped type="todo"/><failure/></testcase></testsuite>"#,
                "green 1",
            ),
            (r#"<testsuite failures="1"><testcase name="a"/></testsuite>"#, "red 1"),
            (r#"<testsuites><testsuite tests="0"/></testsuites>"#, "green 0"),
            (
                r#"<testsuite failures="0"><testcase name="a"/><testcase time="0"/></testsuite>"#,
                "no report",
            ),
            (r#"<testsuites><testsuite><testcase name="a"/></testsuite>"#, "no report"),
            (r#"<project><testcase name="a"/></project>"#, "no report"),
            ("", "no report"),
        ];
        for (text, expected) in cases {
            assert_eq!(read(text), expected, "{text}");
        }
    }

    #[test]
    fn trx_ctrf_playwright_and_tap_are_read() {
        let trx = |outcome, result| {
            format!(
                r#"<TestRun xmlns="x"><Results><UnitTestResult testName="T" outcome="{result}"/></Results>
                       <ResultSummary outcome="{outcome}"><Counters total="3" executed="2"/></ResultSummary></TestRun>"#
            )
        };
        let ctrf = |status| {
            format!(
                r#"{{"results": {{"summary": {{}}, "tests": [{{"name": "a", "status": "{status}"}}, {{"status": "skipped"}}]}}}}"#
            )
        };
        let cases = [
            (trx("Completed", "Passed"), "green 2"),
            (trx("Failed", "Failed"), "red 2 T"),
            (trx("Aborted", "Passed"), "red 2"),
            (ctrf("passed"), "green 1"),
            (ctrf("failed"), "red 1 a"),
            (r#"{"status": "passed", "failedTests": []}"#.into(), "green ?"),
            (r#"{"status": "timedout", "failedTests": ["9f2c"]}"#.into(), "red ? 9f2c"),
            (r#"{"status": "interrupted", "failedTests": []}"#.into(), "no report"),
            (r#"{"status": "pas"#.into(), "no report"),
            ("TAP version 14\n1..3\nok 1\n    not ok 1 - inner\nnot ok 2 - b # todo later\nok 3 # SKIP\n".into(), "green 1"),
            ("ok 1\nnot ok 2 - b\n1..2\n".into(), "red 2 b"),
            ("1..2\nok 1\nBAIL OUT! no database\n".into(), "red 1"),
            ("    ok 1 - a # SKIP\nok 1 - suite\n1..1\n# pass 0\n".into(), "green 0"),
            ("1..0 # skip all\n".into(), "green 0"),
            ("1..2\nok 1\n".into(), "no report"),
            ("ok 1\n".into(), "no report"),
        ];
        for (text, expected) in cases {
            assert_eq!(read(&text), expected, "{text}");
        }
    }
}
