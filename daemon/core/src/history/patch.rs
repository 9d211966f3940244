//! Writes one file's change in git's patch format. libgit2 finds the hunks.

use bstr::ByteSlice;

use crate::error::{Error, Result};
use crate::history::lines::{self, MAX_TEXT};
use crate::model::{Entry, EntryKind, RelPath, ShownChange};
use crate::store::GcGuard;

#[derive(Clone, Copy)]
pub struct Style {
    /// Include binary contents.
    pub binary: bool,
    /// `git apply` checks a binary patch against blob ids in the repo's own hash.
    pub sha256: bool,
}

#[non_exhaustive]
pub struct Patch {
    pub text: Vec<u8>,
    /// The counts of lines mean nothing if this is set.
    pub is_binary: bool,
    pub added: u64,
    pub removed: u64,
}

/// The file before or after the change.
#[derive(Clone, Copy)]
struct Side<'a> {
    path: &'a RelPath,
    entry: &'a Entry,
}

/// Whether git can see the change. It knows no directories, and only the executable bit of a mode.
pub fn can_express(shown: &ShownChange) -> bool {
    let comparison_key = |entry: &Entry| (entry.id, git_mode(entry));
    let before = shown.change.file_before().map(comparison_key);
    shown.from.is_some() || before != shown.change.file_after().map(comparison_key)
}

pub fn of(guard: &GcGuard<'_>, shown: &ShownChange, style: Style) -> Result<Patch> {
    let path = &shown.change.path;
    let old_path = shown.from.as_ref().unwrap_or(path);
    let old = shown.change.file_before().map(|entry| Side { path: old_path, entry });
    let new = shown.change.file_after().map(|entry| Side { path, entry });
    // Git writes a change of type as a deletion and an addition.
    let is_type_change = old.zip(new).is_some_and(|(old, new)| old.entry.kind != new.entry.kind);
    let parts = if is_type_change { vec![(old, None), (None, new)] } else { vec![(old, new)] };
    let mut patch = Patch { text: Vec::new(), is_binary: false, added: 0, removed: 0 };
    for (old, new) in parts {
        patch.write_header(old, new, shown.similarity);
        if old.map(|old| old.entry.id) != new.map(|new| new.entry.id) {
            patch.write_contents(guard, old, new, style).map_err(|error| error.context(path))?;
        }
    }
    Ok(patch)
}

impl Patch {
    fn line(&mut self, text: String) {
        self.text.extend(text.bytes().chain([b'\n']));
    }

    fn write_header(&mut self, old: Option<Side<'_>>, new: Option<Side<'_>>, similarity: u8) {
        let (Some(from), Some(to)) = (old.or(new), new.or(old)) else { return };
        self.line(format!("diff --git {} {}", quoted("a/", from.path), quoted("b/", to.path)));
        let old_mode = git_mode(from.entry);
        let new_mode = git_mode(to.entry);
        if old.is_none() {
            self.line(format!("new file mode {new_mode}"));
        } else if new.is_none() {
            self.line(format!("deleted file mode {old_mode}"));
        } else if old_mode != new_mode {
            self.line(format!("old mode {old_mode}\nnew mode {new_mode}"));
        }
        if from.path != to.path {
            self.line(format!("similarity index {similarity}%"));
            self.line(format!("rename from {}", quoted("", from.path)));
            self.line(format!("rename to {}", quoted("", to.path)));
        }
    }

    fn write_contents(
        &mut self,
        guard: &GcGuard<'_>,
        old: Option<Side<'_>>,
        new: Option<Side<'_>>,
        style: Style,
    ) -> Result<()> {
        let old_name = old.map_or("/dev/null".into(), |old| quoted("a/", old.path));
        let new_name = new.map_or("/dev/null".into(), |new| quoted("b/", new.path));
        let is_huge = old.iter().chain(&new).any(|side| side.entry.size > MAX_TEXT);
        let read = |side: Option<Side<'_>>| match side {
            Some(side) if style.binary || !is_huge => guard.bytes(side.entry.id),
            _ => Ok(Vec::new()),
        };
        let before = read(old)?;
        let after = read(new)?;
        let is_binary = is_huge
            || lines::is_binary(&before)
            || lines::is_binary(&after)
            || !lines::are_comparable(&before, &after);
        self.is_binary |= is_binary;
        if is_binary && !style.binary {
            self.line(format!("Binary files {old_name} and {new_name} differ"));
            return Ok(());
        }

        let blob_id = |side: Option<Side<'_>>, bytes| match side {
            Some(_) => crate::git::blob_id(bytes, style.sha256),
            None => Ok("0".repeat(if style.sha256 { 64 } else { 40 })),
        };
        let old_id = blob_id(old, &before)?;
        let new_id = blob_id(new, &after)?;
        let digits = if is_binary { 64 } else { 7 };
        let mode = match [old, new].map(|side| side.map(|side| git_mode(side.entry))) {
            [Some(old), Some(new)] if old == new => format!(" {old}"),
            _ => String::new(),
        };
        self.line(format!("index {old_id:.digits$}..{new_id:.digits$}{mode}"));
        if !is_binary && before != after {
            // As in git, a tab marks the end of a name that has a space in it.
            let terminated = |name: String| if name.contains(' ') { name + "\t" } else { name };
            self.line(format!("--- {}\n+++ {}", terminated(old_name), terminated(new_name)));
        }
        self.write_hunks(&before, &after, is_binary).map_err(Error::internal)
    }

    /// Leaves out libgit2's own header, which knows nothing of modes or renames.
    fn write_hunks(&mut self, old: &[u8], new: &[u8], binary: bool) -> Result<(), git2::Error> {
        let mut options = git2::DiffOptions::new();
        options.force_binary(binary).force_text(!binary).show_binary(true).indent_heuristic(true);
        let mut patch = git2::Patch::from_buffers(old, None, new, None, Some(&mut options))?;
        let (_, added, removed) = patch.line_stats()?;
        self.added += added as u64;
        self.removed += removed as u64;
        let text = patch.to_buf()?;
        if let Some(header_end) = text.find(if binary { "\nGIT binary patch" } else { "\n@@ " }) {
            self.text.extend(&text[header_end + 1..]);
        }
        Ok(())
    }
}

fn git_mode(entry: &Entry) -> &'static str {
    match entry.kind {
        EntryKind::Symlink => "120000",
        _ if entry.mode & 0o100 != 0 => "100755",
        _ => "100644",
    }
}

/// Quotes a path as git does with `core.quotePath` off.
fn quoted(prefix: &str, path: &RelPath) -> String {
    let mut text = String::new();
    let octal = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\{byte:03o}")).collect::<String>();
    for chunk in path.as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' | '\n' | '\t' => text.extend(c.escape_default()),
                _ if c.is_control() => text += &octal(c.to_string().as_bytes()),
                _ => text.push(c),
            }
        }
        text += &octal(chunk.invalid());
    }
    if text.as_bytes() == path.as_bytes() {
        format!("{prefix}{text}")
    } else {
        format!("\"{prefix}{text}\"")
    }
}
