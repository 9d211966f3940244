//! Writes a pointer to the latest note into Claude Code's memory for the project.

use std::path::{Path, PathBuf};

use ckpt_api::{NoteFormat, Result, StoredNote};

use super::setup::git::main_checkout;
use super::setup::{FileEdit, dir_from_env};

const FILE: &str = "ckpt-checkpoint.md";
/// Claude Code loads only this many lines of the index, `MEMORY.md`.
const LINES_LOADED: usize = 200;
/// Claude Code shortens longer project names and appends a hash, which is not documented.
const MAX_NAME: usize = 200;

/// Writes the pointer, and returns its path. If Claude Code has no directory here, the pointer is
/// written only for the library format.
pub fn write(stored: &StoredNote, format: NoteFormat) -> Result<Option<PathBuf>> {
    let home = ckpt_api::home_dir()?;
    let claude = dir_from_env("CLAUDE_CONFIG_DIR").unwrap_or_else(|| home.join(".claude"));
    let is_wanted = claude.is_dir() || format == NoteFormat::Library;
    let root = stored.checkpoint.repo.root.to_path()?;
    let Some(dir) = is_wanted.then(|| memory_dir(&claude, &home, &root)).flatten() else {
        return Ok(None);
    };

    let one_line =
        |text: &str| ckpt_api::text::one_line(text).chars().take(150).collect::<String>();
    let note = &stored.note;
    let topic = one_line(note.topic.as_deref().unwrap_or_default());
    let name = format!("{topic} Session Checkpoint");
    let summary = one_line(note.title());
    let decisions: String = note
        .decisions
        .iter()
        .take(5)
        .map(|decision| format!("\nDecided: {}", one_line(&decision.text)))
        .collect();
    // Quote them as JSON, since every JSON string is a valid YAML string.
    let [quoted_name, quoted_summary] =
        [&name, &summary].map(|text| serde_json::Value::from(text.as_str()));
    let pointer = format!(
        "---\nname: {quoted_name}\ndescription: {quoted_summary}\ntype: project\n---\n\n\
         The handoff note is {}. `ckptctl resume {:.8}` prints it with what has changed since.\n\nResume point: {}{decisions}\n",
        stored.file.clone().unwrap_or_default(),
        stored.checkpoint.id,
        one_line(note.next_action.as_deref().unwrap_or("not given")),
    );
    let entry = format!("- [{}]({FILE}) — {summary}", name.replace(['[', ']'], ""));
    let index = FileEdit::plan(dir.join("MEMORY.md"), |index| {
        Ok(Some(with_entry(index.unwrap_or_default(), &entry)))
    })?;
    FileEdit::plan(dir.join(FILE), |_| Ok(Some(pointer)))?.apply()?;
    index.apply().map(|()| Some(dir.join(FILE)))
}

fn memory_dir(claude: &Path, home: &Path, root: &Path) -> Option<PathBuf> {
    let settings = crate::files::read_json(&claude.join("settings.json"));
    if let Some(moved) = settings["autoMemoryDirectory"].as_str() {
        return Some(home.join(moved.trim_start_matches("~/")));
    }
    // Claude Code replaces each UTF-16 code unit with a dash.
    let dashed =
        |c: char| if c.is_ascii_alphanumeric() { c.to_string() } else { "-".repeat(c.len_utf16()) };
    let name: String = main_checkout(root).to_string_lossy().chars().map(dashed).collect();
    let projects = claude.join("projects");
    if name.len() <= MAX_NAME {
        return Some(projects.join(name).join("memory"));
    }
    let mut known = projects.read_dir().ok()?.flatten();
    known
        .find(|entry| entry.file_name().to_string_lossy().starts_with(&name[..MAX_NAME]))
        .map(|entry| entry.path().join("memory"))
}

/// Replaces our line, or adds it where it will be loaded. Other lines stay as they are.
fn with_entry(index: &str, entry: &str) -> String {
    let newline = if index.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<&str> = index.split_inclusive('\n').collect();
    let entry = format!("{entry}{newline}");
    match lines.iter().position(|line| line.contains(&format!("]({FILE})"))) {
        Some(ours) => lines[ours] = &entry,
        None if lines.len() >= LINES_LOADED => lines.insert(1, &entry),
        None if index.is_empty() || index.ends_with('\n') => lines.push(&entry),
        None => lines.extend([newline, &entry]),
    }
    lines.concat()
}
