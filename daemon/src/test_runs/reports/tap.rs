//! The Test Anything Protocol. Indented lines belong to subtests, which their parent sums up.

use super::report::Report;

pub fn parse(text: &str) -> Option<Report> {
    let mut report = Report { tests: Some(0), ..Report::default() };
    let mut planned = None;
    // node reports a file or a suite as `ok` even if all its tests are skipped. Its summary shows that.
    let mut has_no_pass = false;
    let mut seen = 0u64;
    for line in text.lines() {
        let after = |word| {
            let rest: &str = line.strip_prefix(word)?;
            (rest.is_empty() || rest.starts_with([' ', '\t'])).then_some(rest)
        };
        if line.to_lowercase().starts_with("bail out!") {
            return Some(Report { failed: true, ..report });
        } else if line.trim_end() == "# pass 0" {
            has_no_pass = true;
        } else if let Some(count) = line.strip_prefix("1..") {
            planned = Some(count.split([' ', '#']).next()?.parse::<u64>().ok()?);
        } else if let Some(rest) = after("ok").or(after("not ok")) {
            seen += 1;
            let (name, directive) = rest.split_once(" #").unwrap_or((rest, ""));
            let directive = directive.trim_start().to_lowercase();
            if directive.starts_with("skip") || directive.starts_with("todo") {
                continue;
            }
            report.count_test();
            if line.starts_with("not") {
                let unnumbered = name.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ');
                let title = unnumbered.trim_start_matches('-').trim();
                report.add_failure(if title.is_empty() { name.trim() } else { title });
            }
        }
    }
    if has_no_pass && !report.failed {
        report.tests = Some(0);
    }
    (planned == Some(seen)).then_some(report)
}
