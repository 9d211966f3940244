//! Reads and writes the Markdown that notes are made of: sections, lists and tables.

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag, TagEnd};

use super::field::Field;

const BULLETS: [char; 8] = ['-', '*', '+', '•', '–', '—', '◦', '▪'];

/// Splits a document into `(heading, body)`, ignoring headings inside code, quotes and lists. The
/// first section is the text before any heading.
pub fn sections(text: &str) -> Vec<(String, &str)> {
    sections_with(text, |_, _| false)
}

/// The same, but a deeper heading stays in its section where `belongs(section, heading)`.
pub fn sections_with(text: &str, belongs: impl Fn(&str, &str) -> bool) -> Vec<(String, &str)> {
    let mut open_level = HeadingLevel::H1;
    let mut sections = Vec::new();
    let mut heading = String::new();
    let mut body_start = 0;
    let mut depth = 0;
    // Text copied from a web page has no-break spaces. Two spaces take as many bytes as one of those.
    let spaced = text.replace("#\u{a0}", "#  ");
    for (event, span) in Parser::new(&spaced).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { level, .. })
                if depth == 0 && is_meant_as_heading(&text[span.clone()]) =>
            {
                let first_line = text[span.clone()].lines().next().unwrap_or_default();
                let title = first_line.trim().trim_matches('#').trim();
                if level > open_level && belongs(&heading, title) {
                    continue;
                }
                open_level = level;
                sections.push((heading, &text[body_start..span.start]));
                heading = title.into();
                body_start = span.end;
            }
            Event::Start(Tag::BlockQuote(_) | Tag::Item) => depth += 1,
            Event::End(TagEnd::BlockQuote(_) | TagEnd::Item) => depth -= 1,
            _ => {}
        }
    }
    sections.push((heading, &text[body_start..]));
    sections
}

/// Markdown takes any line above `---` for a heading, but most people mean a line above a rule.
fn is_meant_as_heading(source: &str) -> bool {
    let mut lines = source.lines();
    let title = lines.next().unwrap_or_default();
    title.trim_start().starts_with('#')
        || (lines.count() == 1
            && (source.trim_end().ends_with('=') || Field::named(title).is_some()))
}

fn is_fence(line: &str) -> bool {
    line.trim_start().starts_with("```") || line.trim_start().starts_with("~~~")
}

fn is_rule(line: &str) -> bool {
    line.len() >= 3
        && ['-', '*', '_'].iter().any(|&mark| line.trim_end().chars().all(|c| c == mark))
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
    let mut items: Vec<String> = Vec::new();
    let mut in_fence = false;
    // The width of the last bullet. The later lines of its item lose that much indentation.
    let mut bullet_width = 0;
    for line in body.lines().map(|line| &line[indent(line).min(margin)..]) {
        let bullet = after_bullet(line);
        // A fence that was opened inside an item ends with that item.
        in_fence &= bullet.is_none() || bullet_width == 0;
        let continues_item =
            in_fence || indent(line) > 0 || line.is_empty() || (is_fence(line) && bullet.is_none());
        match items.last_mut() {
            Some(item) if continues_item => {
                if is_fence(line) && indent(line) == 0 {
                    bullet_width = 0;
                }
                item.extend(["\n", &line[indent(line).min(bullet_width)..]]);
            }
            _ if is_rule(line) => {}
            _ => {
                let text = bullet.unwrap_or(line);
                bullet_width = line[..line.len() - text.len()].chars().count();
                items.push(text.into());
            }
        }
        in_fence ^= is_fence(bullet.unwrap_or(line));
    }
    items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
}

/// The rows of a table of three columns, each as `a | b | c`. It also reads a list of such rows.
pub fn rows(body: &str) -> Vec<String> {
    let is_divider = |item: &String| {
        item.contains('|') && item.contains('-') && item.chars().all(|c| "|-: ".contains(c))
    };
    let mut items = items(body);
    let divider = items.iter().position(is_divider).filter(|&at| at > 0);
    let header = divider.and_then(|at| items.drain(at - 1..=at).next()).unwrap_or_default();
    let is_numbered = header.trim_start_matches(['|', ' ']).starts_with('#');
    let without_borders = |row: &String| {
        let Some(inner) = row.strip_prefix('|') else { return row.clone() };
        let inner = inner.strip_suffix('|').filter(|rest| !rest.ends_with('\\')).unwrap_or(inner);
        inner.split_once('|').filter(|_| is_numbered).map_or(inner, |(_, rest)| rest).to_owned()
    };
    items.iter().map(without_borders).collect()
}

pub fn bullet_list(items: &[String], numbered: bool) -> String {
    let entry = |(n, item): (usize, &String)| {
        let bullet = if numbered { format!("{}. ", n + 1) } else { "- ".into() };
        // A first line of only dashes would make a rule together with the bullet.
        let is_dashes = |line: &str| line.chars().all(|c| c == '-' || c == ' ');
        let backslash = if item.lines().next().is_some_and(is_dashes) { "\\" } else { "" };
        let indented = item.replace('\n', &format!("\n{}", " ".repeat(bullet.len())));
        format!("{bullet}{backslash}{indented}")
    };
    items.iter().enumerate().map(entry).collect::<Vec<_>>().join("\n")
}

/// Whether a line, ignoring leading backslashes, could end its section or hide the next heading.
fn is_structure(line: &str) -> bool {
    let line = line.trim_start_matches(['\\', ' ']);
    line.starts_with(['#', '<'])
        || is_fence(line)
        || is_rule(line)
        || after_bullet(line).is_some()
        || (!line.is_empty() && line.replace(['=', '-', ' '], "").is_empty())
}

/// Escapes the lines that would be read as structure, if there are any. [`unescape`] undoes it.
pub fn escape(text: &str) -> String {
    let probe = format!("{text}\n\n# end\n");
    let keeps_structure = matches!(&sections(&probe)[..], [_, (heading, _)] if heading == "end");
    if keeps_structure && unescape(text) == text {
        return text.into();
    }
    let escape_line = |line| if is_structure(line) { format!("\\{line}") } else { line.into() };
    text.lines().map(escape_line).collect::<Vec<_>>().join("\n")
}

/// A section's text, without escapes, a rule at its end, or the bullet of a one-line list.
pub fn unescape(body: &str) -> String {
    let mut lines: Vec<&str> = body.trim().lines().collect();
    while lines.last().is_some_and(|last| is_rule(last) || last.trim().is_empty()) {
        lines.pop();
    }
    if let [only] = &mut lines[..] {
        *only = after_bullet(only).unwrap_or(only);
    }
    for line in lines.iter_mut().filter(|line| is_structure(line)) {
        *line = line.strip_prefix('\\').unwrap_or(line);
    }
    lines.join("\n")
}
