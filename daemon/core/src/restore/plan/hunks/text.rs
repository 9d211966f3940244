//! The hunks between two texts: their ids, their patches, and the text with only some applied.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::ops::Range;

use bstr::ByteSlice;

use crate::error::Result;
use crate::history::lines::{Hunk, hunks};
use crate::model::{ObjectId, RelPath};

/// How many unchanged lines are shown on each side of a change. It is git's default.
const CONTEXT: usize = 3;

pub(super) struct TextDiff<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
    pub edits: Vec<Edit>,
}

/// One run of changed lines.
pub(super) struct Edit {
    /// What it changes, then where. The place is one in the new text, which stays the same when
    /// other edits are applied.
    pub id: String,
    pub lines: Hunk,
}

/// A place between two lines. It has no line number, so that it outlasts an edit elsewhere in the file.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// The lines above it and below it.
    context: [&'a [&'a [u8]]; 2],
    /// Tells apart the places that have the same context.
    repeat: usize,
}

/// The place before each line, and the one after the last.
fn places<'a>(lines: &'a [&'a [u8]]) -> Vec<Place<'a>> {
    let mut repeats = HashMap::new();
    let place_before = |line: usize| {
        let above = &lines[line.saturating_sub(CONTEXT)..line];
        let below = &lines[line..lines.len().min(line + CONTEXT)];
        let repeat = repeats.entry([above, below]).or_default();
        *repeat += 1;
        Place { context: [above, below], repeat: *repeat }
    };
    (0..=lines.len()).map(place_before).collect()
}

/// The part of an id that says what the edit changes.
fn content_of(id: &str) -> &str {
    id.split_once('-').map_or(id, |(content, _)| content)
}

impl<'a> TextDiff<'a> {
    pub fn new(path: &RelPath, old_text: &'a [u8], new_text: &'a [u8]) -> Result<Self> {
        let [old, new] = [old_text, new_text].map(|text| text.lines_with_terminator().collect());
        let mut diff = Self { old, new, edits: Vec::new() };
        let places = places(&diff.new);
        for lines in hunks(old_text, new_text)? {
            let removed = diff.old[lines.old.clone()].concat();
            let added = diff.new[lines.new.clone()].concat();
            let content = ObjectId::of(&[path.as_bytes(), &removed, &added].join(&0));
            let Place { context: [above, below], repeat } = places[lines.new.start];
            let context = ObjectId::of(&[above.concat(), below.concat()].join(&0));
            diff.edits.push(Edit { id: format!("{content:.16}-{context:.8}-{repeat}"), lines });
        }
        Ok(diff)
    }

    /// The edits, with those that are close enough to share their context in one group.
    pub fn groups(&self) -> impl Iterator<Item = &[Edit]> {
        self.edits.chunk_by(|a, b| b.lines.old.start - a.lines.old.end <= 2 * CONTEXT)
    }

    /// The edits other than these. One whose surroundings have changed since it got its id is still
    /// recognised, if no other edit changes the same text.
    pub fn edits_except(&self, ids: &HashSet<&str>) -> Vec<&Edit> {
        let contents: HashSet<&str> = ids.iter().map(|id| content_of(id)).collect();
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for edit in &self.edits {
            *counts.entry(content_of(&edit.id)).or_default() += 1;
        }
        let is_excepted = |id: &str| {
            let content = content_of(id);
            ids.contains(id) || (contents.contains(content) && counts[content] == 1)
        };
        self.edits.iter().filter(|edit| !is_excepted(&edit.id)).collect()
    }

    /// One hunk in the unified format, as if no other edit were applied.
    pub fn patch(&self, edits: &[Edit]) -> String {
        let (Some(first), Some(last)) = (edits.first(), edits.last()) else { return String::new() };
        let shown = self.with_context(&(first.lines.old.start..last.lines.old.end));
        let mut body = String::new();
        let mut print = |sign: char, lines: &[&[u8]]| {
            for line in lines {
                let _ = write!(body, "{sign}{}", line.to_str_lossy());
                if !line.ends_with(b"\n") {
                    body += "\n\\ No newline at end of file\n";
                }
            }
        };
        let mut next = shown.start;
        let mut new_count = shown.len();
        for Edit { lines, .. } in edits {
            print(' ', &self.old[next..lines.old.start]);
            print('-', &self.old[lines.old.clone()]);
            print('+', &self.new[lines.new.clone()]);
            next = lines.old.end;
            new_count = new_count + lines.new.len() - lines.old.len();
        }
        print(' ', &self.old[next..shown.end]);
        // An empty range names the line before it.
        let range = |count: usize| format!("{},{count}", shown.start + usize::from(count > 0));
        format!("@@ -{} +{} @@\n{body}", range(shown.len()), range(new_count))
    }

    /// The old text with the chosen edits applied.
    pub fn apply(&self, chosen: &HashSet<&str>) -> Vec<u8> {
        let mut lines: Vec<&[u8]> = Vec::new();
        let mut next = 0;
        for edit in self.edits.iter().filter(|edit| chosen.contains(edit.id.as_str())) {
            lines.extend(&self.old[next..edit.lines.old.start]);
            lines.extend(&self.new[edit.lines.new.clone()]);
            next = edit.lines.old.end;
        }
        lines.extend(&self.old[next..]);
        lines.concat()
    }

    fn with_context(&self, old: &Range<usize>) -> Range<usize> {
        old.start.saturating_sub(CONTEXT)..self.old.len().min(old.end + CONTEXT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff<'a>(old: &'a str, new: &'a str) -> TextDiff<'a> {
        TextDiff::new(&RelPath::new("f"), old.as_bytes(), new.as_bytes()).unwrap()
    }

    #[test]
    fn close_edits_share_a_hunk_and_can_be_applied_alone() {
        let diff = diff("1\n2\n3\r\n4", "one\n2\n3\r\nfour\n");
        let groups: Vec<_> = diff.groups().collect();
        assert_eq!(
            diff.patch(groups[0]),
            "@@ -1,4 +1,4 @@\n-1\n+one\n 2\n 3\r\n-4\n\\ No newline at end of file\n+four\n"
        );
        assert_eq!(diff.apply(&[diff.edits[1].id.as_str()].into()), b"1\n2\n3\r\nfour\n");
    }

    #[test]
    fn an_id_changes_only_with_an_edit_nearby() {
        let id = |old: &str| diff(old, &old.replace("bad", "good")).edits.pop().unwrap().id;
        assert_eq!(id("1\n2\n3\nbad\n"), id("new\n1\n2\n3\nbad\n"));
        assert_ne!(id("1\n2\n3\nbad\n"), id("1\n2\nthree\nbad\n"));
    }

    #[test]
    fn applying_an_edit_changes_the_id_of_no_other() {
        let identical = "a\nb\nc\nbad\nd\ne\nf\n".repeat(3);
        for old in [identical.as_str(), "bad\n1\nbad\n2\nbad\n"] {
            let new = old.replace("bad", "good");
            let ids = |old: &str| -> Vec<String> {
                diff(old, &new).edits.into_iter().map(|edit| edit.id).collect()
            };
            assert_eq!(ids(&old.replacen("bad", "good", 1)), ids(old)[1..]);
        }
    }

    #[test]
    fn a_kept_edit_is_recognised_after_a_change_next_to_it() {
        let kept = diff("1\n2\nbad\n", "1\n2\ngood\n").edits.remove(0).id;
        let later = diff("mine\n2\nbad\n", "mine\n2\ngood\n");
        assert!(later.edits_except(&[kept.as_str()].into()).is_empty());
    }
}
