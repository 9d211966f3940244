//! The operations that git can leave in progress, and what their files say.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::model::bytes::Bytes;
use crate::model::path::RelPath;

/// An operation's files and refs, by their names relative to the git directory.
pub type OperationFiles = BTreeMap<String, Bytes>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Operation {
    Merge,
    SquashMerge,
    CherryPick,
    Revert,
    Rebase,
    Am,
    Bisect,
}

impl Operation {
    /// The outermost one: a rebase that has stopped at a merge is a rebase.
    pub(crate) fn of(files: &OperationFiles) -> Option<Self> {
        let has = |name: &str| files.contains_key(name);
        let has_dir = |dir: &str| files.keys().any(|name| name.starts_with(dir));
        let is_reverting = |todo: &Bytes| todo.starts_with(b"revert");
        if has("rebase-apply/applying") {
            Some(Self::Am)
        } else if has_dir("rebase-merge/") || has_dir("rebase-apply/") {
            Some(Self::Rebase)
        } else if has("MERGE_HEAD") {
            Some(Self::Merge)
        } else if has("REVERT_HEAD") || files.get("sequencer/todo").is_some_and(is_reverting) {
            Some(Self::Revert)
        } else if has("CHERRY_PICK_HEAD") || has_dir("sequencer/") {
            Some(Self::CherryPick)
        } else if has("SQUASH_MSG") {
            Some(Self::SquashMerge)
        } else if has("BISECT_START") {
            Some(Self::Bisect)
        } else {
            None
        }
    }

    /// The command that ends it and leaves the files as they are.
    pub fn quit_command(self) -> &'static str {
        match self {
            Self::Merge => "git merge --quit",
            Self::SquashMerge => "git reset",
            Self::CherryPick => "git cherry-pick --quit",
            Self::Revert => "git revert --quit",
            Self::Rebase => "git rebase --quit",
            Self::Am => "git am --quit",
            Self::Bisect => "git bisect reset HEAD",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Merge => "merge",
            Self::SquashMerge => "squash merge",
            Self::CherryPick => "cherry-pick",
            Self::Revert => "revert",
            Self::Rebase => "rebase",
            Self::Am => "`git am`",
            Self::Bisect => "`git bisect`",
        })
    }
}

/// Reads what a restore needs to know from an operation's files.
#[derive(Clone, Copy)]
pub struct OperationFacts<'a>(pub &'a OperationFiles);

impl<'a> OperationFacts<'a> {
    fn text(self, name: &str) -> Option<&'a str> {
        Some(self.0.get(name)?.to_str().ok()?.trim())
    }

    fn rebase_text(self, name: &str) -> Option<&'a str> {
        self.text(&format!("rebase-merge/{name}"))
            .or_else(|| self.text(&format!("rebase-apply/{name}")))
    }

    /// The first three words of each step that is still to do.
    fn steps(self) -> Vec<Vec<&'a [u8]>> {
        let mut steps = Vec::new();
        for name in ["sequencer/todo", "rebase-merge/git-rebase-todo"] {
            for line in self.0.get(name).into_iter().flat_map(|todo| todo.lines()) {
                let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                steps.push(words.take(3).collect());
            }
        }
        steps
    }

    /// The commits that it needs in order to continue. Some ids may be abbreviated.
    pub(crate) fn commits(self) -> BTreeSet<&'a str> {
        let mut words: Vec<&[u8]> = Vec::new();
        for (name, content) in self.0 {
            let last = name.rsplit('/').next().unwrap_or_default();
            let names_commits = name.ends_with("_HEAD")
                || name.starts_with("refs/")
                || matches!(name.as_str(), "MERGE_AUTOSTASH" | "BISECT_EXPECTED_REV")
                || matches!(last, "head" | "onto" | "orig-head" | "autostash" | "amend");
            if names_commits {
                words.extend(content.lines());
            }
        }
        for step in self.steps() {
            match step[..] {
                [b"fixup" | b"f" | b"merge" | b"m", b"-C" | b"-c", id] => words.push(id),
                [b"pick" | b"revert" | b"reword" | b"edit" | b"squash" | b"fixup", id, ..]
                | [b"p" | b"r" | b"e" | b"s" | b"f", id, ..] => words.push(id),
                _ => {}
            }
        }
        words.into_iter().filter_map(as_object_id).collect()
    }

    /// Whether continuing it runs shell commands.
    pub(crate) fn has_exec_steps(self) -> bool {
        self.steps().iter().any(|step| matches!(step[..], [b"exec" | b"x", ..]))
    }

    /// The branch that a rebase moves when it ends, and the commit that it expects there.
    pub(crate) fn rebased_branch(self) -> Option<(&'a str, &'a str)> {
        let branch = self.rebase_text("head-name")?.strip_prefix("refs/heads/")?;
        Some((branch, as_object_id(self.rebase_text("orig-head")?.as_bytes())?))
    }

    /// The commit that holds the edits which `--autostash` took away.
    pub(crate) fn autostash(self) -> Option<&'a str> {
        let id = self.rebase_text("autostash").or_else(|| self.text("MERGE_AUTOSTASH"))?;
        as_object_id(id.as_bytes())
    }

    /// Whether a stored patch may hold lines of `path`, or of a file below it.
    pub(crate) fn has_patch_of(self, path: &RelPath) -> bool {
        let spellings = [path.as_bytes().to_vec(), quoted(path, true), quoted(path, false)];
        let patches = self.0.iter().filter(|(name, _)| name.starts_with("rebase-apply/"));
        patches.flat_map(|(_, text)| text.lines()).any(|line| {
            let headers = ["diff ", "--- ", "+++ ", "rename ", "copy "];
            let is_header = headers.iter().any(|start| line.starts_with_str(start));
            is_encoded(line) || (is_header && spellings.iter().any(|path| mentions(line, path)))
        })
    }
}

fn as_object_id(word: &[u8]) -> Option<&str> {
    let is_id = (4..=64).contains(&word.len()) && word.iter().all(u8::is_ascii_hexdigit);
    word.to_str().ok().filter(|_| is_id)
}

/// Whether this header says that a mail is encoded, which hides the files that its patch changes.
fn is_encoded(line: &[u8]) -> bool {
    let line = line.to_ascii_lowercase();
    line.starts_with(b"content-transfer-encoding:")
        && (line.contains_str("base64") || line.contains_str("quoted-printable"))
}

/// Whether a header line of a patch names this path.
fn mentions(line: &[u8], path: &[u8]) -> bool {
    let is_boundary = |byte: Option<&u8>| byte.is_none_or(|byte| b"/\" \t".contains(byte));
    line.find_iter(path).any(|at| {
        let after = line.get(at + path.len());
        // `a/` and `b/` are git's prefixes, not directories.
        let is_prefix = path.len() == 1 && after == Some(&b'/') && !line[..at].ends_with(b"/");
        is_boundary(line[..at].last()) && is_boundary(after) && !is_prefix
    })
}

/// A path as git writes it between quotes, with `core.quotePath` on or off.
fn quoted(path: &RelPath, quote_path: bool) -> Vec<u8> {
    let mut text = Vec::new();
    for &byte in path.as_bytes() {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            7..=13 => text.extend([b'\\', b"abtnvfr"[usize::from(byte) - 7]]),
            32..=126 => text.push(byte),
            128.. if !quote_path => text.push(byte),
            _ => text.extend(format!("\\{byte:03o}").bytes()),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(list: &[(&str, &str)]) -> OperationFiles {
        list.iter().map(|(name, text)| (name.to_string(), Bytes::from(*text))).collect()
    }

    #[test]
    fn the_outermost_operation_is_named() {
        let cases = [
            (vec![("MERGE_HEAD", ""), ("rebase-merge/onto", "")], Some(Operation::Rebase)),
            (vec![("rebase-apply/applying", "")], Some(Operation::Am)),
            (vec![("sequencer/todo", "revert 1234 x")], Some(Operation::Revert)),
            (vec![("sequencer/todo", "pick 1234 x")], Some(Operation::CherryPick)),
            (vec![("BISECT_START", ""), ("SQUASH_MSG", "")], Some(Operation::SquashMerge)),
            (vec![("MERGE_MSG", "")], None),
        ];
        for (list, expected) in cases {
            assert_eq!(Operation::of(&files(&list)), expected, "{list:?}");
        }
    }

    #[test]
    fn the_needed_commits_come_from_heads_and_steps() {
        let todo = "pick aaaa x\n# pick 0000\nfixup -C bbbb y\nexec 1111\ndrop 2222\nlabel 3333\n";
        let files = files(&[
            ("rebase-merge/git-rebase-todo", todo),
            ("rebase-merge/onto", "cccc\n"),
            ("MERGE_HEAD", "dddd\neeee\n--all\n"),
        ]);
        let commits = Vec::from_iter(OperationFacts(&files).commits());
        assert_eq!(commits, ["aaaa", "bbbb", "cccc", "dddd", "eeee"]);
    }

    #[test]
    fn a_patch_is_found_by_the_whole_name_of_its_file() {
        let cases = [
            ("diff --git a/key b/key", "key", true),
            ("+++ b/dir/key", "dir", true),
            ("+++ \"b/caf\\303\\251\"", "café", true),
            ("Content-Transfer-Encoding: base64", "key", true),
            ("+++ b/keyboard", "key", false),
            ("--- a/key", "a", false),
            ("+the key is here", "key", false),
        ];
        for (line, path, expected) in cases {
            let files = files(&[("rebase-apply/0001", line)]);
            let has_patch = OperationFacts(&files).has_patch_of(&RelPath::new(path));
            assert_eq!(has_patch, expected, "{line}");
        }
    }
}
