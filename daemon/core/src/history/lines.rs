//! Texts compared and merged line by line. libgit2 finds the hunks.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use bstr::ByteSlice;
use git2::{FileFavor, MergeFileInput, MergeFileOptions};
use itertools::Itertools;

use crate::error::{Error, Result};

/// Comparing longer files line by line could stall, so they count as binary.
pub(crate) const MAX_TEXT: u64 = 16 << 20;

/// Lines of the old text, counted from 0, and the lines of the new text that replace them.
#[derive(Clone)]
#[non_exhaustive]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// What a merge writes where both sides changed the same lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Mark,
    KeepOurs,
}

pub struct Merged {
    pub text: Vec<u8>,
    /// If false, there was a conflict, or the text is binary and was not merged.
    pub is_clean: bool,
}

/// The same test as git's: a NUL byte near the start.
pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(8000).any(|&byte| byte == 0)
}

/// Whether two texts can be compared line by line quickly. The time grows with how much of them
/// differs, which is estimated by counting the runs of lines that only one of them has.
pub(crate) fn are_comparable(old: &[u8], new: &[u8]) -> bool {
    const MAX_UNMATCHED: usize = 100_000;
    if old.is_empty() || new.is_empty() || line_count(old) + line_count(new) <= MAX_UNMATCHED {
        return true;
    }
    let pairs = run_hashes(old).into_iter().merge_join_by(run_hashes(new), Ord::cmp);
    pairs.filter(|pair| !pair.is_both()).count() <= MAX_UNMATCHED
}

/// A rolling hash of each run of 32 lines, sorted.
fn run_hashes(text: &[u8]) -> Vec<u64> {
    let mut hashes = Vec::new();
    let mut hash = 0_u64;
    for line in text.split_str("\n") {
        // After 32 lines, a line's hash has been shifted out.
        hash = (hash << 2).wrapping_add(hash_line(line));
        hashes.push(hash);
    }
    hashes.sort_unstable();
    hashes
}

pub(super) fn hash_line(line: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(line)
}

fn line_count(text: &[u8]) -> usize {
    text.lines_with_terminator().count()
}

/// Texts that are not comparable are one hunk.
pub fn hunks(old: &[u8], new: &[u8]) -> Result<Vec<Hunk>> {
    if !are_comparable(old, new) {
        return Ok(vec![Hunk { old: 0..line_count(old), new: 0..line_count(new) }]);
    }
    let mut options = git2::DiffOptions::new();
    options.force_text(true).context_lines(0).indent_heuristic(true);
    let patch = git2::Patch::from_buffers(old, None, new, None, Some(&mut options))
        .map_err(Error::internal)?;
    // An empty range names the line before it.
    let range = |start: u32, count: u32| {
        let first = (start - u32::from(count > 0)) as usize;
        first..first + count as usize
    };
    let hunks = (0..patch.num_hunks()).map(|n| {
        let (hunk, _) = patch.hunk(n).map_err(Error::internal)?;
        Ok(Hunk {
            old: range(hunk.old_start(), hunk.old_lines()),
            new: range(hunk.new_start(), hunk.new_lines()),
        })
    });
    hunks.collect()
}

/// Applies the change from `base` to `theirs` to `ours`.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8], on_conflict: OnConflict) -> Result<Merged> {
    // For a binary file, or one that a single side emptied, libgit2 gives a null pointer as the
    // text, and git2 would read it all the same.
    if base == ours || base == theirs {
        let changed = if base == ours { theirs } else { ours };
        return Ok(Merged { text: changed.into(), is_clean: true });
    }
    if [base, ours, theirs].into_iter().any(is_binary) {
        return Ok(Merged { text: ours.into(), is_clean: false });
    }
    crate::git::set_up_libgit();
    let [base_input, our_input, their_input] = [base, ours, theirs].map(|text| {
        let mut input = MergeFileInput::new();
        input.content(text);
        input
    });
    let merge_with = |favor| {
        let mut options = MergeFileOptions::new();
        options.our_label("now").their_label("reverted").favor(favor);
        git2::merge_file(&base_input, &our_input, &their_input, Some(&mut options))
            .map_err(Error::internal)
    };
    let merged = merge_with(FileFavor::Normal)?;
    if merged.is_automergeable() {
        return Ok(Merged { text: merged.content().into(), is_clean: true });
    }
    if let Some(text) = merge_neighbours(base, ours, theirs)? {
        return Ok(Merged { text, is_clean: true });
    }
    let text = match on_conflict {
        OnConflict::Mark => merged.content().into(),
        // See above: libgit2 must not be asked for an empty text.
        OnConflict::KeepOurs if ours.is_empty() || theirs.is_empty() => ours.into(),
        OnConflict::KeepOurs => merge_with(FileFavor::Ours)?.content().into(),
    };
    Ok(Merged { text, is_clean: false })
}

/// Git treats changes to neighbouring lines as a conflict. Between checkpoints, which are one edit
/// apart, that is the usual case. This refuses only changes that share a line or a place to insert.
fn merge_neighbours(base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Option<Vec<u8>>> {
    let [base_lines, our_lines, their_lines] =
        [base, ours, theirs].map(|text| Vec::from_iter(text.lines_with_terminator()));
    let mut edits = Vec::new();
    for (text, lines) in [(ours, &our_lines), (theirs, &their_lines)] {
        edits.extend(hunks(base, text)?.into_iter().map(|hunk| (hunk.old, &lines[hunk.new])));
    }
    edits.sort_by_key(|(old, _)| (old.start, old.end));
    edits.dedup();
    if edits.array_windows().any(|[(first, _), (next, _)]| first.end > next.start || first == next)
    {
        return Ok(None);
    }
    let mut lines: Vec<&[u8]> = Vec::new();
    let mut copied_up_to = 0;
    for (old, new) in edits {
        lines.extend(base_lines[copied_up_to..old.start].iter().chain(new));
        copied_up_to = old.end;
    }
    lines.extend(&base_lines[copied_up_to..]);
    // Only the last line may lack its line break, or two lines would be joined.
    let is_valid = lines.iter().rev().skip(1).all(|line| line.ends_with(b"\n"));
    Ok(is_valid.then(|| lines.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_changes_merge_and_overlapping_ones_do_not() {
        let merged = |texts: [&str; 3]| {
            let [base, ours, theirs] = texts.map(|text| text.replace(' ', "\n").into_bytes());
            let merged = merge(&base, &ours, &theirs, OnConflict::Mark).unwrap();
            merged.is_clean.then(|| String::from_utf8(merged.text).unwrap().replace('\n', " "))
        };
        assert_eq!(merged(["a BAD ", "a BAD c ", "a "]).unwrap(), "a c ");
        assert_eq!(merged(["a BAD c ", "A BAD C ", "a b c "]).unwrap(), "A b C ");
        assert_eq!(merged(["a c ", "a C ", "a b c "]).unwrap(), "a b C ");
        assert_eq!(merged(["a b ", "b ", "a "]).unwrap(), "");
        for emptied in [["a ", "", ""], ["a ", "a ", ""], ["a ", "", "a "], ["", "", ""]] {
            assert_eq!(merged(emptied).unwrap(), "");
        }
        assert_eq!(merged(["a BAD ", "a WORSE ", "a b "]), None);
        assert_eq!(merged(["a c ", "a x c ", "a b c "]), None);
        assert_eq!(merged(["a b c d ", "a b x c d ", "a d "]), None);
        assert_eq!(merged(["a BAD ", "a BAD c ", "a b"]), None);
    }
}
