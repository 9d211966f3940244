//! Erases a text from the files that ckpt keeps beside the store.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ckpt_api::{Dirs, TextPlace, WirePath, text};

use super::secret::{Fields, Secret};
use crate::error::{IoContext, Result};
use crate::notes::{NoteDirs, files as note_files};
use crate::repos::Daemon;

/// A spooled request cannot be run without the fields that are excepted.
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
pub fn plan(dirs: &Dirs, secret: &Secret, digest: &mut blake3::Hasher) -> Result<Vec<TextPlace>> {
    let mut places = Vec::new();
    for (kind, files) in documents(dirs)?.into_iter().chain([("log", logs(dirs))]) {
        let mut count = 0;
        for file in files {
            count += u64::from(without_text(&file, secret)?.is_some());
        }
        if count > 0 {
            digest.update(format!("{count} {kind}").as_bytes());
            places.push(TextPlace::new(None, kind, count));
        }
    }
    Ok(places)
}

pub fn erase(dirs: &Dirs, secret: &Secret) -> Result<()> {
    for file in documents(dirs)?.into_iter().flat_map(|(_, files)| files) {
        if let Some(content) = without_text(&file, secret)? {
            note_files::replace(&file, content.as_bytes())?;
        }
    }
    for log in logs(dirs) {
        match OpenOptions::new().read(true).write(true).open(&log) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            opened => opened.and_then(|log| overwrite(log, secret)).cannot("rewrite", &log)?,
        }
    }
    Ok(())
}

/// The log stays open and is being added to, so the text is overwritten where it is.
fn overwrite(mut log: File, secret: &Secret) -> io::Result<()> {
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes)?;
    let mut offset = 0;
    for chunk in bytes.utf8_chunks() {
        for range in secret.find(chunk.valid()) {
            log.write_all_at(&vec![b'*'; range.len()], (offset + range.start) as u64)?;
        }
        offset += chunk.valid().len() + chunk.invalid().len();
    }
    log.sync_all()
}

/// The files that hold the text and are not the daemon's to change: notes, which people and
/// agents edit, and the client's records of follow-ups.
pub fn not_erased(daemon: &Daemon, secret: &Secret) -> Vec<WirePath> {
    let mut files = files_in(&daemon.dirs.state.join("follow-ups")).unwrap_or_default();
    for repo in daemon.registry.all() {
        files.extend(NoteDirs::of(daemon, &repo).files_with_backup());
    }
    files.sort();
    files.dedup();
    let mut holding = Vec::new();
    for file in files {
        if matches!(without_text(&file, secret), Ok(Some(_))) {
            holding.push(without_text_in_name(&file, secret));
        }
    }
    holding
}

/// A note's file is named after its task.
fn without_text_in_name(file: &Path, secret: &Secret) -> WirePath {
    let mut name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if secret.erase(&mut name) { (&file.with_file_name(name)).into() } else { file.into() }
}

/// A file's content with the text erased, if it holds the text.
fn without_text(file: &Path, secret: &Secret) -> Result<Option<String>> {
    let mut content = match std::fs::read(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => text::decode(&read.cannot("read", file)?),
    };
    Ok(secret.erase_in_document(&mut content, FREE_TEXT).then_some(content))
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
