//! Test reports: where they lie, what they say, and whether to believe them. Values in, values out.

mod json;
mod locations;
mod run;
mod tap;
mod xml;

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
pub use locations::observed_paths;
pub use run::{Found, Run, Written};

/// How many failing tests a result names.
pub const MAX_NAMES: usize = 100;

/// Our own marker. It is made as `.ckpt-test` when a run starts and renamed when
/// the run ends, so its mtime is the start.
pub const STARTED: &[u8] = b".ckpt-test";
const PASSED: &[u8] = b".ckpt-test.passed";
const FAILED: &[u8] = b".ckpt-test.failed";

/// What a whole report says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub failed: bool,
    pub failing: Vec<String>,
    /// How many tests were executed, if it counts them.
    pub tests: Option<u64>,
    pub start: Start,
    pub seconds: f64,
}

/// What a report says of when its run began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Unsaid,
    At(DateTime<Utc>),
    /// Runners that give no zone mean UTC or local time.
    Zoneless(NaiveDateTime),
    /// Playwright makes its output directory anew for each run.
    WithItsDirectory,
    AtItsMtime,
}

/// None for what is no report, or not a whole one.
pub fn parse(name: &[u8], bytes: &[u8]) -> Option<Report> {
    let text = ckpt_api::text::decode(bytes);
    if name == PASSED || name == FAILED {
        let mut report =
            Report { failed: name == FAILED, start: Start::AtItsMtime, ..Report::default() };
        text.lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && name == FAILED)
            .for_each(|line| report.fail(line));
        return Some(report);
    }
    match text.trim_start().chars().next()? {
        '<' => xml::parse(&text),
        '{' => json::parse(&text),
        _ => tap::parse(&text),
    }
}

impl Report {
    fn fail(&mut self, name: &str) {
        self.failed = true;
        if self.failing.len() < MAX_NAMES {
            self.failing.push(ckpt_api::redact::head(name, 300));
        }
    }

    fn count(&mut self) {
        *self.tests.get_or_insert(0) += 1;
    }

    fn duration(&self) -> TimeDelta {
        TimeDelta::milliseconds((self.seconds.clamp(0.0, 1e7) * 1000.0) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sums a report up as `verdict tests failing`.
    fn read(text: &str) -> String {
        let sum_up = |report: Report| {
            format!(
                "{} {} {}",
                if report.failed { "red" } else { "green" },
                report.tests.map_or("?".into(), |n| n.to_string()),
                report.failing.join(",")
            )
        };
        let windows: Vec<u8> = format!("\u{feff}{}", text.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert_eq!(parse(b"report", text.as_bytes()), parse(b"report", &windows));
        parse(b"report", text.as_bytes()).map_or("no report".into(), sum_up).trim().into()
    }

    #[test]
    fn junit_dialects() {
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
    fn other_formats() {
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
            ("1..0 # skip all\n".into(), "green 0"),
            ("1..2\nok 1\n".into(), "no report"),
            ("ok 1\n".into(), "no report"),
        ];
        for (text, expected) in cases {
            assert_eq!(read(&text), expected, "{text}");
        }
    }
}
