//! Erases a text from the files that ckpt keeps beside the store.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ckpt_api::{Dirs, TextPlace, WirePath, text};

use super::needle::{Fields, Needle};
use crate::error::{IoContext, Result};
use crate::notes::{NoteDirs, files as note_files};
use crate::repos::Daemon;

/// A spooled request has to keep these to be run.
const FREE_TEXT: Fields = Fields::Except(&["path", "path_b64", "type"]);

/// The newer log comes first, since it may become the older one at any moment.
fn logs(dirs: &Dirs) -> Vec<PathBuf> {
    vec![dirs.log(), dirs.log().with_added_extension("1"), dirs.missed_hook()]
}

fn documents(dirs: &Dirs) -> Result<[(&'static str, Vec<PathBuf>); 2]> {
    Ok([
        ("note draft", files_in(&dirs.state.join("drafts"))?),
        ("spooled hook", files_in(&dirs.spool())?),
    ])
}

/// Counts the files that hold the text, and adds the counts to the plan's digest.
pub fn plan(dirs: &Dirs, needle: &Needle, digest: &mut blake3::Hasher) -> Result<Vec<TextPlace>> {
    let mut places = Vec::new();
    for (kind, files) in documents(dirs)?.into_iter().chain([("log", logs(dirs))]) {
        let mut count = 0;
        for file in files {
            count += u64::from(without_text(&file, needle)?.is_some());
        }
        if count > 0 {
            digest.update(format!("{count} {kind}").as_bytes());
            places.push(TextPlace::new(None, kind, count));
        }
    }
    Ok(places)
}

pub fn erase(dirs: &Dirs, needle: &Needle) -> Result<()> {
    for file in documents(dirs)?.into_iter().flat_map(|(_, files)| files) {
        if let Some(content) = without_text(&file, needle)? {
            note_files::replace(&file, content.as_bytes())?;
        }
    }
    for log in logs(dirs) {
        match OpenOptions::new().read(true).write(true).open(&log) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            opened => opened.and_then(|log| overwrite(log, needle)).cannot("rewrite", &log)?,
        }
    }
    Ok(())
}

/// The log stays open and is being added to, so the text is overwritten where it is.
fn overwrite(mut log: File, needle: &Needle) -> io::Result<()> {
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes)?;
    let mut offset = 0;
    for chunk in bytes.utf8_chunks() {
        for range in needle.find(chunk.valid()) {
            log.write_all_at(&vec![b'*'; range.len()], (offset + range.start) as u64)?;
        }
        offset += chunk.valid().len() + chunk.invalid().len();
    }
    log.sync_all()
}

/// The files that hold the text and are not the daemon's to change: notes, which people and
/// agents edit, and the client's records of follow-ups.
pub fn left_alone(daemon: &Daemon, needle: &Needle) -> Vec<WirePath> {
    let mut files = files_in(&daemon.dirs.state.join("follow-ups")).unwrap_or_default();
    for repo in daemon.registry.all() {
        files.extend(NoteDirs::of(daemon, &repo).files_with_backup());
    }
    files.sort();
    files.dedup();
    let mut holding = Vec::new();
    for file in files {
        if matches!(without_text(&file, needle), Ok(Some(_))) {
            holding.push(without_text_in_name(&file, needle));
        }
    }
    holding
}

/// A note's file is named after its task.
fn without_text_in_name(file: &Path, needle: &Needle) -> WirePath {
    let mut name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if needle.erase(&mut name) { (&file.with_file_name(name)).into() } else { file.into() }
}

/// A file's content with the text erased, if it holds the text.
fn without_text(file: &Path, needle: &Needle) -> Result<Option<String>> {
    let mut content = match std::fs::read(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => text::decode(&read.cannot("read", file)?),
    };
    Ok(needle.erase_in_document(&mut content, FREE_TEXT).then_some(content))
}

fn files_in(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = match dir.read_dir() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed.cannot("list", dir)?,
    };
    let mut files = Vec::new();
    for entry in entries {
        let file = entry.cannot("list", dir)?.path();
        if file.is_file() {
            files.push(file);
        }
    }
    Ok(files)
}
