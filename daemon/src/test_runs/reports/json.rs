//! The Common Test Report Format (CTRF), and Playwright's last-run file.

use chrono::DateTime;
use serde_json::Value;

use super::report::{Report, Start};

pub fn parse(text: &str) -> Option<Report> {
    let document: Value = serde_json::from_str(text).ok()?;
    if document["results"].is_object() { ctrf(&document["results"]) } else { playwright(&document) }
}

fn ctrf(results: &Value) -> Option<Report> {
    let summary = &results["summary"];
    let mut report = Report {
        tests: Some(0),
        failed: summary["failed"].as_u64().is_some_and(|n| n > 0),
        ..Report::default()
    };
    for test in results["tests"].as_array()? {
        match test["status"].as_str().unwrap_or_default().to_lowercase().as_str() {
            "skipped" | "pending" => continue,
            "passed" => {}
            _ => report.add_failure(test["name"].as_str().unwrap_or_default()),
        }
        report.count_test();
    }
    let time = |name: &str| {
        DateTime::from_timestamp_millis(summary[name].as_i64().filter(|&millis| millis > 0)?)
    };
    if let Some(start) = time("start") {
        report.start = Start::At(start);
        report.seconds = time("stop").map_or(0.0, |stop| (stop - start).as_seconds_f64());
    }
    Some(report)
}

fn playwright(last_run: &Value) -> Option<Report> {
    let failed = match last_run["status"].as_str()? {
        "passed" => false,
        "failed" | "timedout" => true,
        _ => return None,
    };
    let mut report = Report { failed, start: Start::DirectoryCreation, ..Report::default() };
    for id in last_run["failedTests"].as_array()?.iter().filter_map(Value::as_str) {
        report.add_failure(id);
    }
    Some(report)
}
