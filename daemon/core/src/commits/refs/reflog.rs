//! Reads the newest entries of a reflog.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use bstr::ByteSlice;

use crate::error::{IoContext, Result};
use crate::git::{GitDirs, Plumbing, ReflogEntry, TimeBudget};
use crate::model::is_git_id;

/// More than enough for one entry.
const BYTES_PER_ENTRY: u64 = 512;

/// Newest first. `dir` is the git directory that the ref belongs to.
pub fn read(git: &GitDirs, dir: &Path, name: &str, limit: usize) -> Result<Vec<ReflogEntry>> {
    if git.uses_reftable() {
        let budget = TimeBudget::for_reading(git);
        let plumbing = Plumbing::new(git, &budget);
        let exists = plumbing.resolve(name)?.is_some();
        return if exists { plumbing.reflog_of(name, limit) } else { Ok(Vec::new()) };
    }
    let file = dir.join("logs").join(name);
    if !file.is_file() {
        return Ok(Vec::new());
    }
    let text = read_end(&file, limit as u64 * BYTES_PER_ENTRY).cannot("read", &file)?;
    Ok(text.lines().rev().filter_map(parse_line).take(limit).collect())
}

fn read_end(file: &Path, bytes: u64) -> io::Result<Vec<u8>> {
    let mut file = File::open(file)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
    let mut text = Vec::new();
    file.read_to_end(&mut text).map(|_| text)
}

/// Parses `OLD NEW NAME <EMAIL> TIME ZONE<tab>MESSAGE`.
fn parse_line(line: &[u8]) -> Option<ReflogEntry> {
    let line = line.to_str_lossy();
    let (fields, message) = line.split_once('\t').unwrap_or((&line, ""));
    let to = fields.split(' ').nth(1).filter(|id| is_git_id(id))?;
    let at = fields.rsplit(' ').nth(1)?.parse().ok()?;
    Some(ReflogEntry { to: to.into(), at, message: message.into() })
}
