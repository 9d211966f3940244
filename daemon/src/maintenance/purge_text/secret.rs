//! The text to erase, in each form that it may have been stored in.

use std::ops::Range;

use ckpt_api::redact::{MARK, replace_ranges};
use ckpt_api::{Code, text};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::notes;

const MAX_BYTES: usize = 64 << 10;
/// A shorter fragment of the text gives little away, and would match by chance.
const MIN_FRAGMENT: usize = 8;
/// Longer, because a line or a slug of the text is matched anywhere, and not only beside a cut.
const MIN_LINE_OR_SLUG: usize = 12;
/// A command's output is cut at its start, with no ellipsis. Anything shorter than this was not cut.
const MIN_CUT_OUTPUT: usize = 1000;
const ELLIPSIS: &str = "…";

pub struct Secret {
    /// The whole text: as it is, and as JSON, a shell or a terminal would have it escaped.
    whole: Vec<String>,
    /// Its long lines, which a note stores separately, and its slug, which names a note.
    parts: Vec<String>,
}

/// Which strings of a JSON document are free text. The others are ids, times and tags, which
/// must stay readable whatever is erased.
#[derive(Clone, Copy)]
pub enum Fields {
    /// Those under one of these keys, at any depth.
    Only(&'static [&'static str]),
    Except(&'static [&'static str]),
}

impl Secret {
    pub fn new(text: &str) -> Result<Self> {
        // Prompts and commands are stored trimmed.
        let text = text.trim();
        if text.is_empty() {
            let hint = "Give it with `--text TEXT`, or pipe it into `--text -`.";
            return Err(Error::new(Code::BadRequest, "the text to erase is empty", hint));
        }
        if text.len() > MAX_BYTES {
            let hint = "Purge it a part at a time, or purge its file with `ckptctl purge PATH`.";
            return Err(Error::new(Code::Limit, "the text to erase is over 64 KiB", hint));
        }
        let json = Value::from(text).to_string();
        let mut whole = vec![
            text.to_owned(),
            json[1..json.len() - 1].to_owned(),
            text.replace('\'', r"'\''"),
            text::escape(text),
            text.replace("\r\n", "\n").replace('\n', "\r\n"),
        ];
        whole.sort();
        whole.dedup();
        let mut parts: Vec<String> = text.lines().map(|line| line.trim().to_owned()).collect();
        parts.push(notes::slug(text));
        parts.retain(|part| part.len() >= MIN_LINE_OR_SLUG && !whole.contains(part));
        Ok(Self { whole, parts })
    }

    pub fn whole_forms(&self) -> &[String] {
        &self.whole
    }

    /// Where the text is, or the fragment of it that a cut or a redaction has left.
    pub fn find(&self, haystack: &str) -> Vec<Range<usize>> {
        let marks = ranges_of(haystack, MARK);
        let cuts = ranges_of(haystack, ELLIPSIS);
        let mut found = Vec::new();
        for form in self.whole.iter().chain(&self.parts) {
            found.extend(ranges_of(haystack, form));
            for cut in cuts.iter().chain(&marks) {
                found.extend(fragment_before(haystack, cut.start, form));
            }
            for mark in &marks {
                found.extend(fragment_after(haystack, mark.end, form));
            }
            if haystack.len() >= MIN_CUT_OUTPUT {
                found.extend(fragment_after(haystack, 0, form));
            }
        }
        let is_in_a_mark = |range: &Range<usize>| {
            marks.iter().any(|mark| mark.start <= range.start && range.end <= mark.end)
        };
        found.retain(|range| !is_in_a_mark(range));
        found
    }

    /// Returns whether anything was erased.
    pub fn erase(&self, haystack: &mut String) -> bool {
        replace(haystack, self.find(haystack))
    }

    /// For a name, which may be a slug that was cut with no ellipsis.
    pub fn erase_in_name(&self, name: &mut String) -> bool {
        let mut found = self.find(name);
        for form in self.whole.iter().chain(&self.parts) {
            found.extend(fragment_before(name, name.len(), form));
        }
        replace(name, found)
    }

    pub fn erase_in_json(&self, value: &mut Value, fields: Fields) -> bool {
        let mut has_changed = false;
        match value {
            Value::String(text) if matches!(fields, Fields::Except(_)) => {
                has_changed = self.erase(text);
            }
            Value::Array(items) => {
                for item in items {
                    has_changed |= self.erase_in_json(item, fields);
                }
            }
            Value::Object(object) => {
                for (key, item) in object {
                    has_changed |= match (fields, item) {
                        (Fields::Except(keys), _) if keys.contains(&key.as_str()) => false,
                        (Fields::Except(_), Value::String(topic)) if key == "topic" => {
                            self.erase_in_name(topic)
                        }
                        (Fields::Only(keys), item) if keys.contains(&key.as_str()) => {
                            self.erase_in_json(item, Fields::Except(&[]))
                        }
                        (_, item) => self.erase_in_json(item, fields),
                    };
                }
            }
            _ => {}
        }
        has_changed
    }

    /// For a document that should be JSON. One that is not is treated as plain text.
    pub fn erase_in_document(&self, document: &mut String, fields: Fields) -> bool {
        let Ok(mut value) = serde_json::from_str::<Value>(document) else {
            return self.erase(document);
        };
        let has_changed = self.erase_in_json(&mut value, fields);
        if has_changed {
            *document = value.to_string();
        }
        has_changed
    }
}

fn replace(haystack: &mut String, found: Vec<Range<usize>>) -> bool {
    if found.is_empty() {
        return false;
    }
    *haystack = replace_ranges(haystack, found);
    true
}

fn ranges_of(haystack: &str, form: &str) -> Vec<Range<usize>> {
    haystack.match_indices(form).map(|(at, _)| at..at + form.len()).collect()
}

/// The longest start of `form` that ends at `end`.
fn fragment_before(haystack: &str, end: usize, form: &str) -> Option<Range<usize>> {
    let mut lengths = (MIN_FRAGMENT..=form.len().min(end)).rev();
    let length = lengths.find(|&length| {
        form.get(..length).is_some_and(|fragment| haystack[..end].ends_with(fragment))
    })?;
    Some(end - length..end)
}

/// The longest end of `form` that begins at `start`.
fn fragment_after(haystack: &str, start: usize, form: &str) -> Option<Range<usize>> {
    let rest = &haystack[start..];
    let mut lengths = (MIN_FRAGMENT..=form.len().min(rest.len())).rev();
    let length = lengths.find(|&length| {
        form.get(form.len() - length..).is_some_and(|fragment| rest.starts_with(fragment))
    })?;
    Some(start..start + length)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn erased(text: &str, haystack: &str) -> String {
        let mut haystack = haystack.to_owned();
        Secret::new(text).unwrap().erase(&mut haystack);
        haystack
    }

    #[test]
    fn escaped_forms_are_erased() {
        assert_eq!(
            erased("a\"b\\c", r#"x a"b\c {"k": "a\"b\\c"}"#),
            r#"x [redacted] {"k": "[redacted]"}"#
        );
        assert_eq!(erased("it's", r"echo 'it'\''s'"), "echo '[redacted]'");
    }

    #[test]
    fn a_long_fragment_is_erased_only_where_the_text_was_cut() {
        let text = "plain-löoking-secret";
        assert_eq!(erased(text, "use plain-löok…"), "use [redacted]…");
        assert_eq!(erased(text, "use plain…"), "use plain…");
        assert_eq!(erased(text, "use plain-löok"), "use plain-löok");
        assert_eq!(erased(text, "x=[redacted]king-secret"), "x=[redacted][redacted]");
        let rest = " ".repeat(MIN_CUT_OUTPUT);
        assert_eq!(erased(text, &format!("king-secret{rest}")), format!("[redacted]{rest}"));
    }

    #[test]
    fn the_long_lines_of_a_text_are_erased_separately() {
        assert_eq!(
            erased("the first long line\nend", "- the first long line; end"),
            "- [redacted]; end"
        );
    }

    #[test]
    fn a_slug_is_erased_from_a_name_even_if_it_was_cut() {
        let mut name = "note-use-correct-horse".to_owned();
        assert!(Secret::new("Correct Horse Battery").unwrap().erase_in_name(&mut name));
        assert_eq!(name, "note-use-[redacted]");
    }

    #[test]
    fn a_mark_is_not_erased_again() {
        assert_eq!(erased("red", "red [redacted]"), "[redacted] [redacted]");
    }

    #[test]
    fn only_free_text_changes_in_json() {
        let mut entry = json!({"type": "prompt", "todos": [{"text": "a prompt", "id": "prompt"}]});
        assert!(Secret::new("prompt").unwrap().erase_in_json(&mut entry, Fields::Only(&["text"])));
        assert_eq!(
            entry,
            json!({"type": "prompt", "todos": [{"text": "a [redacted]", "id": "prompt"}]})
        );
    }
}
