//! Texts compared and merged line by line. libgit2 finds the hunks.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use bstr::ByteSlice;
use git2::{MergeFileInput, MergeFileOptions};

use crate::error::{Error, Result};
use crate::model::diff::merge_join;

/// Comparing longer files line by line could stall, so they count as binary.
pub const MAX_TEXT: u64 = 16 << 20;

/// Lines of the old text, counted from 0, and those that took their place.
#[derive(Clone)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub struct Merged {
    pub text: Vec<u8>,
    /// Otherwise it has conflict markers.
    pub is_clean: bool,
}

/// Git's own test.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(8000).any(|&byte| byte == 0)
}

/// Whether two texts can be compared line by line in a moment. The time grows with how much of them
/// differs, which is judged here by the runs of lines that only one has.
pub fn are_comparable(old: &[u8], new: &[u8]) -> bool {
    const RUN: u32 = 32;
    const MOST_UNMATCHED: usize = 100_000;
    let runs = |text: &[u8]| {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        // Each line's hash is shifted out again after a run's length.
        let rolled = text.split(|&byte| byte == b'\n').scan(0_u64, |run, line| {
            *run = (*run << (u64::BITS / RUN)).wrapping_add(hasher.hash_one(line));
            Some(*run)
        });
        let mut runs: Vec<u64> = rolled.collect();
        runs.sort_unstable();
        runs
    };
    if old.is_empty() || new.is_empty() || line_count(old) + line_count(new) <= MOST_UNMATCHED {
        return true;
    }
    merge_join(runs(old), runs(new), Ord::cmp)
        .filter(|(a, b)| a.is_none() || b.is_none())
        .nth(MOST_UNMATCHED)
        .is_none()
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

/// Makes the change from `base` to `theirs` in `ours`.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Merged> {
    // For a binary file, or one that a single side emptied, libgit2 gives a null pointer as the
    // text, and git2 would read it all the same.
    if base == ours || base == theirs {
        return Ok(Merged {
            text: if base == ours { theirs } else { ours }.into(),
            is_clean: true,
        });
    } else if [base, ours, theirs].into_iter().any(is_binary) {
        return Ok(Merged { text: ours.into(), is_clean: false });
    }
    crate::git::set_up_libgit();
    let [base_input, our_input, their_input] = [base, ours, theirs].map(|text| {
        let mut input = MergeFileInput::new();
        input.content(text);
        input
    });
    let mut options = MergeFileOptions::new();
    options.our_label("now").their_label("reverted");
    let merged = git2::merge_file(&base_input, &our_input, &their_input, Some(&mut options))
        .map_err(Error::internal)?;
    if !merged.is_automergeable()
        && let Some(text) = merge_neighbours(base, ours, theirs)?
    {
        return Ok(Merged { text, is_clean: true });
    }
    Ok(Merged { text: merged.content().into(), is_clean: merged.is_automergeable() })
}

/// Git takes changes to neighbouring lines for a conflict. Between checkpoints, which are one edit
/// apart, that is the usual case. This refuses only changes that share a line or a place to insert.
fn merge_neighbours(base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Option<Vec<u8>>> {
    let [base_lines, our_lines, their_lines] = [base, ours, theirs]
        .map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let mut edits = Vec::new();
    for (text, lines) in [(ours, &our_lines), (theirs, &their_lines)] {
        edits.extend(hunks(base, text)?.into_iter().map(|hunk| (hunk.old, &lines[hunk.new])));
    }
    edits.sort_by_key(|(old, _)| (old.start, old.end));
    edits.dedup();
    let collide = |pair: &[(Range<usize>, &[&[u8]])]| {
        pair[0].0.end > pair[1].0.start || pair[0].0 == pair[1].0
    };
    if edits.windows(2).any(collide) {
        return Ok(None);
    }
    let (mut lines, mut at) = (Vec::<&[u8]>::new(), 0);
    for (old, new) in edits {
        lines.extend(base_lines[at..old.start].iter().chain(new));
        at = old.end;
    }
    lines.extend(&base_lines[at..]);
    // A last line without its line break must not run into another.
    Ok(lines.iter().rev().skip(1).all(|line| line.ends_with(b"\n")).then(|| lines.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_changes_merge_and_overlapping_ones_do_not() {
        let merged = |texts: [&str; 3]| {
            let [base, ours, theirs] = texts.map(|text| text.replace(' ', "\n").into_bytes());
            let merged = merge(&base, &ours, &theirs).unwrap();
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
