//! Finds the version of a file that introduced each of its lines.
//!
//! It goes back one version at a time, and follows each line until a version lacks it. If a restore
//! or git put the line there, it goes on to look for an older version that had it.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use bstr::ByteSlice;

use super::lines::{Hunk, MAX_TEXT, hunks, is_binary};
use super::log::{PathVersion, versions_through_renames};
use crate::error::{Error, Result};
use crate::model::{Entry, Origin, Record, RelPath};
use crate::store::GcGuard;

#[non_exhaustive]
pub struct Blame {
    /// Newest first.
    pub versions: Vec<PathVersion>,
    pub lines: Vec<BlamedLine>,
}

#[non_exhaustive]
pub struct BlamedLine {
    /// Counted from 0.
    pub index: usize,
    pub text: Vec<u8>,
    /// An index in `versions`.
    pub version: usize,
}

/// A line of the result, and where it is in some version's text.
#[derive(Clone, Copy)]
struct Tracked {
    result: usize,
    index: usize,
}

/// Lines that a step brought back, and the text that they are in.
struct Returned {
    text: Rc<[u8]>,
    lines: Vec<Tracked>,
}

/// Blames the lines in `range` of the file at `path`, as the checkpoint `at` has it.
pub fn blame(
    guard: &GcGuard<'_>,
    at: &Record,
    path: &RelPath,
    range: Range<usize>,
) -> Result<Blame> {
    let versions: Vec<PathVersion> =
        versions_through_renames(guard, &at.repo, path.clone(), Some(at.order.next()))
            .collect::<Result<_>>()?;
    let entry = versions.first().and_then(|version| version.entry);
    let entry = entry.ok_or_else(|| Error::NotInCheckpoint { path: path.clone() })?;
    let text = text_of(guard, entry)?.ok_or_else(|| Error::NotText { path: path.clone() })?;

    let wanted = text.lines().enumerate().filter(|(index, _)| range.contains(index));
    let mut lines: Vec<BlamedLine> =
        wanted.map(|(index, text)| BlamedLine { index, text: text.into(), version: 0 }).collect();
    let mut tracker = Tracker::new(text, lines.iter().map(|line| line.index));
    for (n, older) in versions.iter().enumerate().skip(1) {
        if tracker.is_done() {
            break;
        }
        let older_text = older.entry.map(|entry| text_of(guard, entry)).transpose()?;
        let may_have_returned = may_bring_lines_back(&versions[n - 1], &versions[n..]);
        tracker.go_back(older_text.flatten().unwrap_or_default(), may_have_returned)?;
        for line in &tracker.lines {
            lines[line.result].version = n;
        }
    }
    Ok(Blame { versions, lines })
}

/// None for a directory and for a file that is not text.
fn text_of(guard: &GcGuard<'_>, entry: Entry) -> Result<Option<Rc<[u8]>>> {
    if entry.is_dir() || entry.size > MAX_TEXT {
        return Ok(None);
    }
    let bytes = guard.bytes(entry.id)?;
    // Line endings and a byte order mark say nothing about who wrote a line.
    let text = ckpt_api::text::decode(&bytes).replace("\r\n", "\n");
    let mut text = text.into_bytes();
    if text.last().is_some_and(|&last| last != b'\n') {
        text.push(b'\n');
    }
    Ok((!is_binary(&text)).then(|| text.into()))
}

/// Whether a version may hold old lines that came back, as opposed to new ones that were written.
fn may_bring_lines_back(version: &PathVersion, older: &[PathVersion]) -> bool {
    let Record { details, session, .. } = &version.record;
    // `git restore FILE` leaves no trace in git, but makes the file exactly as it once was.
    let could_be_git = session.is_none()
        || details.command.as_ref().is_some_and(|line| line.split(' ').any(|word| word == "git"));
    let content = |version: &PathVersion| version.entry.map(|entry| entry.id);
    details.origin == Origin::Restore
        || details.git_action.is_some()
        || (could_be_git && older.iter().any(|older| content(older) == content(version)))
}

/// Follows lines back through the texts of a file.
struct Tracker {
    text: Rc<[u8]>,
    /// The lines that `text` has.
    lines: Vec<Tracked>,
    returned: Vec<Returned>,
}

impl Tracker {
    fn new(text: Rc<[u8]>, indices: impl Iterator<Item = usize>) -> Self {
        let lines = indices.enumerate().map(|(result, index)| Tracked { result, index }).collect();
        Self { text, lines, returned: Vec::new() }
    }

    fn is_done(&self) -> bool {
        self.lines.is_empty() && self.returned.is_empty()
    }

    fn go_back(&mut self, older: Rc<[u8]>, may_have_returned: bool) -> Result<()> {
        let (mut kept, added) = follow(&self.lines, &self.text, &older)?;
        if !self.returned.is_empty() {
            let older_lines: HashSet<&[u8]> = older.lines().collect();
            for returned in self.returned.iter_mut().filter(|it| it.may_be_in(&older_lines)) {
                let (found, missing) = follow(&returned.lines, &returned.text, &older)?;
                kept.extend(found);
                returned.lines = missing;
            }
            self.returned.retain(|returned| !returned.lines.is_empty());
        }
        if may_have_returned && !added.is_empty() {
            self.returned.push(Returned { text: self.text.clone(), lines: added });
        }
        self.lines = kept;
        self.text = older;
        Ok(())
    }
}

impl Returned {
    /// Blank lines and brackets are in every text, so they count only if there is nothing else.
    fn may_be_in(&self, other: &HashSet<&[u8]>) -> bool {
        let all: Vec<&[u8]> = self.text.lines().collect();
        let (with_words, without): (Vec<&[u8]>, Vec<&[u8]>) = (self.lines.iter())
            .filter_map(|line| all.get(line.index).copied())
            .partition(|line| line.chars().any(char::is_alphanumeric));
        let telling = if with_words.is_empty() { without } else { with_words };
        telling.iter().any(|line| other.contains(line))
    }
}

/// Splits lines of `newer` into those that `older` has too, with their places there, and the rest.
fn follow(lines: &[Tracked], newer: &[u8], older: &[u8]) -> Result<(Vec<Tracked>, Vec<Tracked>)> {
    let hunks = if lines.is_empty() { Vec::new() } else { hunks_between(older, newer)? };
    let mut kept = Vec::new();
    let mut added = Vec::new();
    for &line in lines {
        let started = hunks.partition_point(|hunk| hunk.new.start <= line.index);
        match hunks[..started].last() {
            None => kept.push(line),
            Some(hunk) if hunk.new.contains(&line.index) => added.push(line),
            Some(hunk) => {
                kept.push(Tracked { index: hunk.old.end + line.index - hunk.new.end, ..line })
            }
        }
    }
    Ok((kept, added))
}

/// Two versions mostly differ in a few lines. Cutting off the lines that they share at either end
/// is far quicker than having them compared.
fn hunks_between(older: &[u8], newer: &[u8]) -> Result<Vec<Hunk>> {
    let is_same = |(old, new): &(&[u8], &[u8])| old == new;
    let first_lines = older.lines_with_terminator().zip(newer.lines_with_terminator());
    let (skipped, start) = first_lines
        .take_while(is_same)
        .fold((0, 0), |(lines, bytes), (line, _)| (lines + 1, bytes + line.len()));
    let [older, newer] = [&older[start..], &newer[start..]];
    let last_lines = older.lines_with_terminator().rev().zip(newer.lines_with_terminator().rev());
    let end: usize = last_lines.take_while(is_same).map(|(line, _)| line.len()).sum();

    let mut hunks = hunks(&older[..older.len() - end], &newer[..newer.len() - end])?;
    for Hunk { old, new } in &mut hunks {
        *old = old.start + skipped..old.end + skipped;
        *new = new.start + skipped..new.end + skipped;
    }
    Ok(hunks)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Texts are newest first, with a space for a line break. A `!` in front marks a restore.
    fn origins(texts: &[&str]) -> Vec<usize> {
        let text = |n: usize| Rc::from(texts[n].replace('!', "").replace(' ', "\n").as_bytes());
        let mut origins = vec![0; texts[0].matches(' ').count()];
        let mut tracker = Tracker::new(text(0), 0..origins.len());
        for n in 1..texts.len() {
            tracker.go_back(text(n), texts[n - 1].starts_with('!')).unwrap();
            tracker.lines.iter().for_each(|line| origins[line.result] = n);
        }
        origins
    }

    #[test]
    fn a_line_is_followed_past_insertions_and_deletions() {
        assert_eq!(origins(&["new a c D ", "a c D ", "a b c d ", "a b "]), [0, 3, 2, 1]);
    }

    #[test]
    fn a_restored_line_keeps_its_origin_and_a_rewritten_one_does_not() {
        assert_eq!(origins(&["!a b x ", "a x ", "a ", "a b ", "a "]), [4, 3, 1]);
        assert_eq!(origins(&["a b x ", "a x ", "a ", "a b ", "a "]), [4, 0, 1]);
    }

    #[test]
    fn a_line_that_no_older_version_has_belongs_to_the_restore() {
        assert_eq!(origins(&["!a b ", "", "a "]), [2, 0]);
    }
}
