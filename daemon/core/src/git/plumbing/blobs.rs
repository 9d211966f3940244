//! Reads blobs through `git cat-file --batch`.

use std::io::{self, BufRead, Read};

use crate::error::{Error, Result};
use crate::git::command::Plumbing;
use crate::git::reader::EachBlob;

impl Plumbing<'_> {
    /// Reads blobs until git exits at a damaged one. Returns how many were read or skipped.
    pub(super) fn blobs_until_damage(
        &self,
        oids: &[&str],
        max_size: u64,
        each: &mut EachBlob<'_>,
    ) -> Result<usize> {
        let input: String = oids.iter().flat_map(|oid| [oid, "\n"]).collect();
        let mut done = 0;
        let outcome = self.run_streaming(&["cat-file", "--batch"], input.as_bytes(), |output| {
            for oid in oids {
                if let Some(content) = next_blob(output, max_size).map_err(Error::git)? {
                    each(oid, content)?;
                }
                done += 1;
            }
            Ok(())
        });
        let is_loose = |oid: &&str| self.dirs.loose_object_mtime(oid).is_some();
        match outcome {
            Err(error) if !error.is_from_git() || self.budget.is_spent() => Err(error),
            Err(_) if oids.get(done).is_some_and(is_loose) => Ok(done + 1),
            outcome => outcome?.map(|()| done).map_err(Error::git),
        }
    }
}

/// Reads `OID blob SIZE`, the bytes and a line break; or `OID missing`.
fn next_blob(output: &mut dyn BufRead, max_size: u64) -> io::Result<Option<Vec<u8>>> {
    let mut header = String::new();
    if output.read_line(&mut header)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let Some(size) = header.split_whitespace().nth(2).and_then(|size| size.parse::<u64>().ok())
    else {
        return Ok(None);
    };
    if size > max_size {
        return io::copy(&mut output.take(size + 1), &mut io::sink()).map(|_| None);
    }
    // The size in a damaged object can be anything, so no space is reserved for it.
    let mut content = Vec::new();
    if output.take(size.saturating_add(1)).read_to_end(&mut content)? as u64 <= size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    content.pop();
    Ok(Some(content))
}
