//! JUnit XML in its many dialects, and .NET's TRX.

use chrono::{DateTime, NaiveDateTime};
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::{Report, Start};

#[derive(Default)]
struct Reading {
    report: Report,
    is_trx: bool,
    has_verdict: bool,
    case: Option<Case>,
    suite_seconds: f64,
}

struct Case {
    name: String,
    ran: bool,
    failed: bool,
    /// ctest's word for a test that was skipped, or that could not start.
    not_run: bool,
}

pub fn parse(text: &str) -> Option<Report> {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut reading, mut depth) = (
        Reading { report: Report { tests: Some(0), ..Report::default() }, ..Reading::default() },
        0usize,
    );
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) => {
                reading.open(&element, depth)?;
                depth += 1;
            }
            Event::End(element) => {
                reading.close(element.local_name().as_ref());
                depth = depth.checked_sub(1)?;
                if depth == 0 {
                    reading.report.seconds = reading.report.seconds.max(reading.suite_seconds);
                    return reading.has_verdict.then_some(reading.report);
                }
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let found = element.try_get_attribute(name).ok()??;
    Some(
        found
            .normalized_value(XmlVersion::Implicit1_0)
            .unwrap_or(found.value.clone())
            .trim()
            .to_owned(),
    )
}

impl Reading {
    /// None where the element shows that this is no whole report.
    fn open(&mut self, element: &BytesStart<'_>, depth: usize) -> Option<()> {
        let get = |name| attribute(element, name);
        let number = |name| {
            get(name)
                .and_then(|text| text.replace(',', "").parse::<f64>().ok())
                .filter(|n| n.is_finite())
                .unwrap_or(0.0)
        };
        match (element.local_name().as_ref(), &mut self.case) {
            ("TestRun", _) if depth == 0 => self.is_trx = true,
            ("testsuites" | "testsuite", _) => {
                self.has_verdict = true;
                // Build errors are counted here and nowhere else.
                self.report.failed |= number("errors") > 0.0 || number("failures") > 0.0;
                self.note_start(get("timestamp"));
                match depth {
                    0 => self.report.seconds = number("time"),
                    // Suites may have run side by side, so the run took at least the longest.
                    _ => self.suite_seconds = self.suite_seconds.max(number("time")),
                }
            }
            _ if depth == 0 => return None,
            ("testcase", case) => {
                // pytest leaves a nameless case for the test in which it was interrupted.
                let name = [get("classname").filter(|class| !class.is_empty()), Some(get("name")?)]
                    .into_iter()
                    .flatten();
                let mut name: Vec<_> = name.collect();
                name.dedup();
                let status = get("status").unwrap_or_default();
                *case = Some(Case {
                    name: name.join("::"),
                    ran: status != "disabled",
                    failed: status == "fail",
                    not_run: status == "notrun",
                });
            }
            ("failure" | "error", Some(case)) => case.failed = true,
            ("failure" | "error", None) => self.report.failed = true,
            ("skipped", Some(case)) => {
                case.failed |= case.not_run
                    && !get("message").is_some_and(|message| message.starts_with("SKIP_"));
                case.ran = false;
            }
            (name, _) if self.is_trx => self.open_trx(name, element),
            _ => {}
        }
        Some(())
    }

    fn open_trx(&mut self, name: &str, element: &BytesStart<'_>) {
        let get = |name| attribute(element, name).unwrap_or_default();
        match name {
            "Times" => {
                self.note_start(Some(get("start")));
                if let [Ok(start), Ok(finish)] =
                    ["start", "finish"].map(|name| DateTime::parse_from_rfc3339(&get(name)))
                {
                    self.report.seconds = (finish - start).as_seconds_f64();
                }
            }
            "UnitTestResult"
                if matches!(
                    get("outcome").as_str(),
                    "Failed" | "Error" | "Timeout" | "Aborted"
                ) =>
            {
                self.report.fail(&get("testName"))
            }
            "ResultSummary" => {
                self.has_verdict = true;
                self.report.failed |= !matches!(get("outcome").as_str(), "Completed" | "Passed");
            }
            "Counters" => {
                self.report.tests = Some(get("executed").parse().unwrap_or(0));
                self.report.failed |= ["failed", "error"]
                    .into_iter()
                    .any(|name| get(name).parse().is_ok_and(|n: u64| n > 0));
            }
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        if let Some(case) =
            self.case.take_if(|_| name == "testcase").filter(|case| case.ran || case.failed)
        {
            self.report.count();
            if case.failed {
                self.report.fail(&case.name);
            }
        }
    }

    fn note_start(&mut self, text: Option<String>) {
        let Some(text) = text.map(|text| text.replace(' ', "T")) else { return };
        let zoned = DateTime::parse_from_rfc3339(&text).map(|time| Start::At(time.to_utc()));
        self.report.start = match (
            self.report.start,
            zoned.or_else(|_| text.parse::<NaiveDateTime>().map(Start::Zoneless)),
        ) {
            (Start::At(a), Ok(Start::At(b))) => Start::At(a.min(b)),
            (Start::Zoneless(a), Ok(Start::Zoneless(b))) => Start::Zoneless(a.min(b)),
            (Start::Unsaid, Ok(start)) => start,
            (start, _) => start,
        };
    }
}
