//! Reading and writing files, for all the modules of the client.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ckpt_api::{IoContext, Result, text};

/// Reads at most `limit` bytes, and decodes them as UTF-8 or UTF-16.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    File::open(path).and_then(|file| decode(file.take(limit))).cannot("read", path)
}

/// Like [`read_text`], from stdin.
pub fn read_stdin(limit: u64) -> Result<String> {
    decode(io::stdin().take(limit)).cannot("read", "stdin")
}

fn decode(mut source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    Ok(text::decode(&bytes))
}

/// Reads another program's settings. They are null if the file is missing or is not JSON.
pub fn read_json(path: &Path) -> serde_json::Value {
    serde_json::from_str(&read_text(path, u64::MAX).unwrap_or_default()).unwrap_or_default()
}

/// Reads the last `limit` bytes of a file.
pub fn read_tail(mut file: File, limit: u64) -> io::Result<Vec<u8>> {
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(limit)))?;
    file.read_to_end(&mut tail)?;
    Ok(tail)
}

/// Replaces a file atomically. An existing file keeps its mode.
pub fn replace(path: &Path, bytes: &[u8], mode_if_new: u32) -> io::Result<()> {
    let old_mode = path.metadata().map(|old| old.permissions()).ok();
    let mode = old_mode.clone().unwrap_or(Permissions::from_mode(mode_if_new));
    let mut file =
        tempfile::Builder::new().permissions(mode).tempfile_in(path.with_file_name(""))?;
    if let Some(old_mode) = old_mode {
        // The umask applies to a new file, but must not change an existing file's mode.
        file.as_file().set_permissions(old_mode)?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    match file.persist(path) {
        // A file that is mounted by itself, as into a container, can only be overwritten.
        Err(failed) if failed.error.kind() == io::ErrorKind::ResourceBusy => overwrite(path, bytes),
        persisted => Ok(persisted.map(drop)?),
    }
}

/// It is cut to length last, so that the file is never empty.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}
