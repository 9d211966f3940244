//! Writes one file's change in git's patch format. libgit2 finds the hunks.

use bstr::ByteSlice;

use crate::error::{Error, Result};
use crate::history::lines::{self, MAX_TEXT};
use crate::model::diff::ShownChange;
use crate::model::{Entry, EntryKind, RelPath};
use crate::store::GcGuard;

#[derive(Clone, Copy)]
pub struct Style {
    /// Include binary contents.
    pub binary: bool,
    /// `git apply` checks a binary patch against blob ids in the repo's own hash.
    pub sha256: bool,
}

#[derive(Default)]
pub struct Patch {
    pub text: Vec<u8>,
    /// Added and removed; none for a binary file.
    pub lines: Option<(u64, u64)>,
}

type Version<'a> = Option<(&'a RelPath, &'a Entry)>;

/// Git knows no directories, and of the permission bits only one.
pub fn can_express(shown: &ShownChange) -> bool {
    let essence = |entry: Option<&Entry>| entry.map(|entry| (entry.id, git_mode(entry)));
    shown.from.is_some()
        || essence(shown.change.file_before()) != essence(shown.change.file_after())
}

pub fn of(guard: &GcGuard<'_>, shown: &ShownChange, style: Style) -> Result<Patch> {
    let path = &shown.change.path;
    let old = shown.change.file_before().map(|entry| (shown.from.as_ref().unwrap_or(path), entry));
    let new = shown.change.file_after().map(|entry| (path, entry));
    let is_type_change = old.zip(new).is_some_and(|(old, new)| old.1.kind != new.1.kind);
    let parts = if is_type_change { vec![(old, None), (None, new)] } else { vec![(old, new)] };
    let mut patch = Patch { text: Vec::new(), lines: Some((0, 0)) };
    for (old, new) in parts {
        let lines = write(guard, &mut patch.text, old, new, shown.similarity, style)
            .map_err(|error| error.within(path))?;
        patch.lines = patch.lines.zip(lines).map(|(a, b)| (a.0 + b.0, a.1 + b.1));
    }
    Ok(patch)
}

fn write(
    guard: &GcGuard<'_>,
    out: &mut Vec<u8>,
    old: Version<'_>,
    new: Version<'_>,
    similarity: u8,
    style: Style,
) -> Result<Option<(u64, u64)>> {
    let Some(((from, _), (to, _))) = old.or(new).zip(new.or(old)) else { return Ok(Some((0, 0))) };
    let mut line = |text: String| out.extend([text.as_bytes(), b"\n"].concat());
    line(format!("diff --git {} {}", quoted("a/", from), quoted("b/", to)));
    match (old.map(|old| git_mode(old.1)), new.map(|new| git_mode(new.1))) {
        (None, Some(mode)) => line(format!("new file mode {mode}")),
        (Some(mode), None) => line(format!("deleted file mode {mode}")),
        (Some(old), Some(new)) if old != new => line(format!("old mode {old}\nnew mode {new}")),
        _ => {}
    }
    if from != to {
        line(format!(
            "similarity index {similarity}%\nrename from {}\nrename to {}",
            quoted("", from),
            quoted("", to)
        ));
    }
    if old.map(|old| old.1.id) == new.map(|new| new.1.id) {
        return Ok(Some((0, 0)));
    }

    let label = |prefix, side: Version<'_>| {
        side.map_or("/dev/null".into(), |(path, _)| quoted(prefix, path))
    };
    let differ = format!("Binary files {} and {} differ", label("a/", old), label("b/", new));
    let is_huge = old.into_iter().chain(new).any(|(_, entry)| entry.size > MAX_TEXT);
    if is_huge && !style.binary {
        line(differ);
        return Ok(None);
    }
    let read = |side: Version<'_>| side.map(|(_, entry)| guard.bytes(entry.id)).transpose();
    let (before, after) = (read(old)?, read(new)?);
    let is_binary = is_huge
        || before.iter().chain(&after).any(|bytes| lines::is_binary(bytes))
        || before
            .as_ref()
            .zip(after.as_ref())
            .is_some_and(|(old, new)| !lines::are_comparable(old, new));
    if is_binary && !style.binary {
        line(differ);
        return Ok(None);
    }

    let digits = if is_binary { 64 } else { 7 };
    let (old_id, new_id) = (blob_id(before.as_deref(), style)?, blob_id(after.as_deref(), style)?);
    let same_mode = old.zip(new).filter(|(old, new)| git_mode(old.1) == git_mode(new.1));
    let mode = same_mode.map(|(old, _)| format!(" {}", git_mode(old.1))).unwrap_or_default();
    line(format!("index {old_id:.digits$}..{new_id:.digits$}{mode}"));
    let (body, lines) = body(&before.unwrap_or_default(), &after.unwrap_or_default(), is_binary)
        .map_err(Error::internal)?;
    if !is_binary && !body.is_empty() {
        // As git does, a tab marks where a name with a space in it ends.
        let ended = |name: String| if name.contains(' ') { name + "\t" } else { name };
        line(format!("--- {}\n+++ {}", ended(label("a/", old)), ended(label("b/", new))));
    }
    out.extend(body);
    Ok((!is_binary).then_some(lines))
}

/// The hunks, without libgit2's own header, which knows nothing of modes or renames.
fn body(
    before: &[u8],
    after: &[u8],
    is_binary: bool,
) -> Result<(Vec<u8>, (u64, u64)), git2::Error> {
    let mut options = git2::DiffOptions::new();
    options.force_binary(is_binary).force_text(!is_binary).show_binary(true).indent_heuristic(true);
    let mut patch = git2::Patch::from_buffers(before, None, after, None, Some(&mut options))?;
    let (_, added, removed) = patch.line_stats()?;
    let text = patch.to_buf()?;
    let start = text
        .find(if is_binary { "\nGIT binary patch" } else { "\n@@ " })
        .map_or(text.len(), |at| at + 1);
    Ok((text[start..].to_vec(), (added as u64, removed as u64)))
}

fn blob_id(content: Option<&[u8]>, style: Style) -> Result<String> {
    let absent = || Ok("0".repeat(if style.sha256 { 64 } else { 40 }));
    content.map_or_else(absent, |bytes| crate::git::blob_id(bytes, style.sha256))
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
