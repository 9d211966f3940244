//! The Test Anything Protocol. Indented lines belong to subtests, which their parent sums up.

use super::Report;

pub fn parse(text: &str) -> Option<Report> {
    let mut report = Report { tests: Some(0), ..Report::default() };
    let (mut planned, mut seen) = (None, 0u64);
    for line in text.lines() {
        let point = |word| {
            line.strip_prefix(word)
                .filter(|rest: &&str| rest.is_empty() || rest.starts_with([' ', '\t']))
        };
        if line.to_lowercase().starts_with("bail out!") {
            return Some(Report { failed: true, ..report });
        } else if let Some(count) = line.strip_prefix("1..") {
            planned = Some(count.split([' ', '#']).next()?.parse::<u64>().ok()?);
        } else if let Some(rest) = point("ok").or(point("not ok")) {
            seen += 1;
            let (name, directive) = rest.split_once(" #").unwrap_or((rest, ""));
            if ["skip", "todo"]
                .iter()
                .any(|word| directive.trim_start().to_lowercase().starts_with(word))
            {
                continue;
            }
            report.count();
            if line.starts_with("not") {
                let bare = name
                    .trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ')
                    .trim_start_matches('-')
                    .trim();
                report.fail(if bare.is_empty() { name.trim() } else { bare });
            }
        }
    }
    (planned == Some(seen)).then_some(report)
}
