//! JUnit XML in its many dialects, and .NET's TRX.

use chrono::{DateTime, NaiveDateTime};
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::report::{Report, Start};

#[derive(Default)]
struct Parser {
    report: Report,
    is_trx: bool,
    has_verdict: bool,
    case: Option<Case>,
    /// The longest time of a nested suite.
    suite_seconds: f64,
    /// The most failures that a suite claims. node counts failing to-dos among them.
    claimed_failures: f64,
    failed_todos: f64,
}

struct Case {
    name: String,
    ran: bool,
    failed: bool,
    /// ctest's word for a test that was skipped, or that could not start.
    not_run: bool,
    /// It is expected to fail.
    is_todo: bool,
}

pub fn parse(text: &str) -> Option<Report> {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut parser = Parser::default();
    parser.report.tests = Some(0);
    let mut depth = 0usize;
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) => {
                parser.open(&element, depth)?;
                depth += 1;
            }
            Event::End(element) => {
                parser.close(element.local_name().as_ref());
                depth = depth.checked_sub(1)?;
                if depth == 0 {
                    parser.report.seconds = parser.report.seconds.max(parser.suite_seconds);
                    parser.report.failed |= parser.claimed_failures > parser.failed_todos;
                    return parser.has_verdict.then_some(parser.report);
                }
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let found = element.try_get_attribute(name).ok()??;
    let value = found.normalized_value(XmlVersion::Implicit1_0).unwrap_or(found.value.clone());
    Some(value.trim().to_owned())
}

impl Parser {
    /// Returns None if the element shows that this is not a complete report.
    fn open(&mut self, element: &BytesStart<'_>, depth: usize) -> Option<()> {
        let get = |name| attribute(element, name);
        let number = |name| {
            let parsed = get(name).and_then(|text| text.replace(',', "").parse::<f64>().ok());
            parsed.filter(|n| n.is_finite()).unwrap_or(0.0)
        };
        match (element.local_name().as_ref(), &mut self.case) {
            ("TestRun", _) if depth == 0 => self.is_trx = true,
            ("testsuites" | "testsuite", _) => {
                self.has_verdict = true;
                // Build errors are counted here and nowhere else.
                self.report.failed |= number("errors") > 0.0;
                self.claimed_failures = self.claimed_failures.max(number("failures"));
                self.keep_earliest_start(get("timestamp"));
                match depth {
                    0 => self.report.seconds = number("time"),
                    // Suites may have run side by side, so the run took at least the longest.
                    _ => self.suite_seconds = self.suite_seconds.max(number("time")),
                }
            }
            _ if depth == 0 => return None,
            ("testcase", case) => {
                // pytest leaves a nameless case for the test in which it was interrupted.
                let name = get("name")?;
                let class = get("classname").filter(|class| !class.is_empty() && *class != name);
                let status = get("status").unwrap_or_default();
                *case = Some(Case {
                    name: class.map(|class| format!("{class}::{name}")).unwrap_or(name),
                    ran: status != "disabled",
                    failed: status == "fail",
                    not_run: status == "notrun",
                    is_todo: false,
                });
            }
            ("failure" | "error", Some(case)) => case.failed = true,
            ("failure" | "error", None) => self.report.failed = true,
            ("skipped", Some(case)) => {
                case.failed |= case.not_run
                    && !get("message").is_some_and(|message| message.starts_with("SKIP_"));
                case.ran = false;
                case.is_todo = get("type").is_some_and(|kind| kind == "todo");
            }
            (name, _) if self.is_trx => self.open_trx(name, element),
            _ => {}
        }
        Some(())
    }

    fn open_trx(&mut self, name: &str, element: &BytesStart<'_>) {
        let get = |name| attribute(element, name).unwrap_or_default();
        let outcome = get("outcome");
        match name {
            "Times" => {
                self.keep_earliest_start(Some(get("start")));
                if let [Ok(start), Ok(finish)] =
                    ["start", "finish"].map(|name| DateTime::parse_from_rfc3339(&get(name)))
                {
                    self.report.seconds = (finish - start).as_seconds_f64();
                }
            }
            "UnitTestResult" if ["Failed", "Error", "Timeout", "Aborted"].contains(&&*outcome) => {
                self.report.add_failure(&get("testName"));
            }
            "ResultSummary" => {
                self.has_verdict = true;
                self.report.failed |= !matches!(outcome.as_str(), "Completed" | "Passed");
            }
            "Counters" => {
                self.report.tests = Some(get("executed").parse().unwrap_or(0));
                let has_any = |name| get(name).parse().is_ok_and(|n: u64| n > 0);
                self.report.failed |= has_any("failed") || has_any("error");
            }
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        let Some(case) = self.case.take_if(|_| name == "testcase") else { return };
        if case.is_todo {
            self.failed_todos += f64::from(case.failed);
        } else if case.ran || case.failed {
            self.report.count_test();
            if case.failed {
                self.report.add_failure(&case.name);
            }
        }
    }

    fn keep_earliest_start(&mut self, text: Option<String>) {
        let Some(text) = text.map(|text| text.replace(' ', "T")) else { return };
        let zoned = DateTime::parse_from_rfc3339(&text).map(|time| Start::At(time.to_utc()));
        let parsed = zoned.or_else(|_| text.parse::<NaiveDateTime>().map(Start::Zoneless));
        self.report.start = match (self.report.start, parsed) {
            (Start::At(a), Ok(Start::At(b))) => Start::At(a.min(b)),
            (Start::Zoneless(a), Ok(Start::Zoneless(b))) => Start::Zoneless(a.min(b)),
            (Start::Unknown, Ok(start)) => start,
            (start, _) => start,
        };
    }
}
