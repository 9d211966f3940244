//! The shapes that notes are made of: sections, lists and tables.

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag, TagEnd};

const BULLETS: [char; 8] = ['-', '*', '+', '•', '–', '—', '◦', '▪'];

/// Cuts a document at its headings, but for those in code, quotes and lists. The first part has none.
pub fn sections(text: &str) -> Vec<(String, &str)> {
    sections_with(text, |_, _| false)
}

/// The same, but a deeper heading stays in its section where `belongs(section, heading)`.
pub fn sections_with(text: &str, belongs: impl Fn(&str, &str) -> bool) -> Vec<(String, &str)> {
    let mut open_level = HeadingLevel::H1;
    let (mut sections, mut heading, mut from, mut depth) = (Vec::new(), String::new(), 0, 0);
    // Text copied from a web page has no-break spaces. Two spaces are as long, so offsets hold.
    let spaced = text.replace("#\u{a0}", "#  ");
    for (event, span) in Parser::new(&spaced).into_offset_iter() {
        match event {
            // A line with `---` under it is a heading to Markdown, and to most people a line above a rule.
            Event::Start(Tag::Heading { level, .. })
                if depth == 0 && is_meant_as_heading(&text[span.clone()]) =>
            {
                let title = text[span.clone()]
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .trim_matches('#')
                    .trim();
                if level > open_level && belongs(&heading, title) {
                    continue;
                }
                open_level = level;
                sections
                    .push((std::mem::replace(&mut heading, title.into()), &text[from..span.start]));
                from = span.end;
            }
            Event::Start(Tag::BlockQuote(_) | Tag::Item) => depth += 1,
            Event::End(TagEnd::BlockQuote(_) | TagEnd::Item) => depth -= 1,
            _ => {}
        }
    }
    sections.push((heading, &text[from..]));
    sections
}

fn is_meant_as_heading(source: &str) -> bool {
    let mut lines = source.lines();
    let title = lines.next().unwrap_or_default();
    title.trim_start().starts_with('#')
        || (lines.count() == 1
            && (source.trim_end().ends_with('=') || super::field::Field::named(title).is_some()))
}

fn is_fence(line: &str) -> bool {
    line.trim_start().starts_with("```") || line.trim_start().starts_with("~~~")
}

fn is_rule(line: &str) -> bool {
    ["-", "*", "_"]
        .iter()
        .any(|mark| line.len() >= 3 && line.trim_end().replace(mark, "").is_empty())
}

/// A line's text after its bullet or number.
fn after_bullet(line: &str) -> Option<&str> {
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = if unnumbered.len() < line.len() {
        unnumbered.strip_prefix(['.', ')'])
    } else {
        line.strip_prefix(BULLETS)
    }?;
    (rest.is_empty() || rest.starts_with(char::is_whitespace)).then(|| rest.trim_start())
}

/// A list's items. A line without a bullet is one too, and so is a table's row.
pub fn items(body: &str) -> Vec<String> {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let margin = body.lines().find(|line| !line.trim().is_empty()).map_or(0, indent);
    let (mut items, mut in_fence, mut hang): (Vec<String>, bool, usize) = (Vec::new(), false, 0);
    for line in body.lines().map(|line| &line[indent(line).min(margin)..]) {
        let bullet = after_bullet(line);
        // A fence that was opened inside an item ends with that item.
        in_fence &= bullet.is_none() || hang == 0;
        let goes_on =
            in_fence || indent(line) > 0 || line.is_empty() || (is_fence(line) && bullet.is_none());
        match items.last_mut() {
            Some(item) if goes_on => {
                hang = if is_fence(line) && indent(line) == 0 { 0 } else { hang };
                item.extend(["\n", &line[indent(line).min(hang)..]]);
            }
            _ if is_rule(line) => {}
            _ => {
                hang = bullet.map_or(0, |text| line[..line.len() - text.len()].chars().count());
                items.push(bullet.unwrap_or(line).into());
            }
        }
        in_fence ^= is_fence(bullet.unwrap_or(line));
    }
    items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
}

/// The rows of a table of three columns, each as `a | b | c`. A list of such rows will do too.
pub fn rows(body: &str) -> Vec<String> {
    let is_divider = |item: &String| {
        item.contains('|') && item.contains('-') && item.chars().all(|c| "|-: ".contains(c))
    };
    let mut items = items(body);
    let divider = items.iter().position(is_divider).filter(|&at| at > 0);
    let header = divider.and_then(|at| items.drain(at - 1..=at).next()).unwrap_or_default();
    let is_numbered = header.trim_start_matches(['|', ' ']).starts_with('#');
    let bare = |row: &String| {
        let Some(inner) = row.strip_prefix('|') else { return row.clone() };
        let inner = inner.strip_suffix('|').filter(|rest| !rest.ends_with('\\')).unwrap_or(inner);
        inner.split_once('|').filter(|_| is_numbered).map_or(inner, |(_, rest)| rest).to_owned()
    };
    items.iter().map(bare).collect()
}

pub fn list(items: &[String], numbered: bool) -> String {
    let entry = |(n, item): (usize, &String)| {
        let bullet = if numbered { format!("{}. ", n + 1) } else { "- ".into() };
        let guarded =
            if item.lines().next().is_some_and(|first| first.replace(['-', ' '], "").is_empty()) {
                format!("\\{item}")
            } else {
                item.clone()
            };
        format!("{bullet}{}", guarded.replace('\n', &format!("\n{}", " ".repeat(bullet.len()))))
    };
    items.iter().enumerate().map(entry).collect::<Vec<_>>().join("\n")
}

/// Whether a line, behind any backslashes, could end the section that it is in or swallow the next.
fn is_structure(line: &str) -> bool {
    let line = line.trim_start_matches(['\\', ' ']);
    line.starts_with(['#', '<'])
        || is_fence(line)
        || is_rule(line)
        || after_bullet(line).is_some()
        || (!line.is_empty() && line.replace(['=', '-', ' '], "").is_empty())
}

/// Prose as it can stand in a section. [`unguarded`] reads it back.
pub fn guarded(text: &str) -> String {
    let probe = format!("{text}\n\n# end\n");
    if sections(&probe).len() == 2 && sections(&probe)[1].0 == "end" && unguarded(text) == text {
        return text.into();
    }
    text.lines()
        .map(|line| if is_structure(line) { format!("\\{line}") } else { line.into() })
        .collect::<Vec<_>>()
        .join("\n")
}

/// A section's prose, without a rule at its end or the bullet of a list of one.
pub fn unguarded(body: &str) -> String {
    let mut lines: Vec<&str> = body.trim().lines().collect();
    while lines.last().is_some_and(|last| is_rule(last) || last.trim().is_empty()) {
        lines.pop();
    }
    if let [only] = &mut lines[..] {
        *only = after_bullet(only).unwrap_or(only);
    }
    lines
        .iter()
        .map(|line| line.strip_prefix('\\').filter(|_| is_structure(line)).unwrap_or(line))
        .collect::<Vec<_>>()
        .join("\n")
}
