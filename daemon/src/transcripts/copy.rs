//! Stores what an agent has added to its transcript since the last copy.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use ckpt_core::model::{ObjectId, RepoId};
use ckpt_core::store::{Store, TranscriptPiece};

use crate::error::{IoContext, Result};

/// Nothing more is kept of a transcript once it is longer than this.
const MAX_TRANSCRIPT_BYTES: u64 = 256 << 20;
/// A piece ends with the first line that takes it past this size.
const PIECE_BYTES: usize = 256 << 10;

/// A transcript up to the length that it had at a hook.
pub struct Tail {
    repo: RepoId,
    session: String,
    file: PathBuf,
    dir: PathBuf,
    end: u64,
    turn: Option<u64>,
}

impl Tail {
    /// A file that is missing counts as empty, as Claude Code's is at the first prompt.
    pub fn measure(
        repo: &RepoId,
        session: &str,
        file: &Path,
        dir: PathBuf,
        turn: Option<u64>,
    ) -> Self {
        let end =
            file.metadata().ok().filter(|found| found.is_file()).map_or(0, |found| found.len());
        Self { repo: repo.clone(), session: session.into(), file: file.into(), dir, end, turn }
    }

    pub fn copy(&self, store: &Store) -> Result<()> {
        if self.end > MAX_TRANSCRIPT_BYTES {
            return Ok(());
        }
        let mut start = 0;
        if self.end > 0 {
            let mut options = File::options();
            // It may have been replaced by a FIFO meanwhile.
            let opened = options.read(true).custom_flags(libc::O_NONBLOCK).open(&self.file);
            let mut file = opened.cannot("read", &self.file)?;
            if let Some(last) = store.last_transcript_piece(&self.repo, &self.session)?
                && self.continues(&file, &last)
            {
                start = last.start + last.length;
            }
            file.seek(SeekFrom::Start(start)).cannot("read", &self.file)?;
            let mut rest = BufReader::new(file.take(self.end - start));
            while let Some(text) = next_piece(&mut rest).cannot("read", &self.file)? {
                self.store(store, start, &text, None)?;
                start += text.len() as u64;
            }
        }
        // An empty piece marks where the prompt was sent.
        if self.turn.is_some() {
            self.store(store, start, b"", self.turn)?;
        }
        Ok(())
    }

    /// Whether the file has only grown since `last` was copied. An edit anywhere before that piece
    /// would move it, so nothing more needs to be read.
    fn continues(&self, file: &File, last: &TranscriptPiece) -> bool {
        if last.file != self.file || last.start + last.length > self.end {
            return false;
        }
        let mut text = vec![0; last.length as usize];
        file.read_exact_at(&mut text, last.start).is_ok() && ObjectId::of(&text) == last.hash
    }

    fn store(&self, store: &Store, start: u64, text: &[u8], turn: Option<u64>) -> Result<()> {
        let piece = TranscriptPiece {
            session: self.session.clone(),
            file: self.file.clone(),
            dir: self.dir.clone(),
            start,
            length: text.len() as u64,
            hash: ObjectId::of(text),
            turn,
        };
        Ok(store.add_transcript_piece(&self.repo, &piece, text)?)
    }
}

/// Reads whole lines, so that a purge finds a text within one piece. A line that the agent is
/// still writing is left for the next copy.
fn next_piece(reader: &mut impl BufRead) -> std::io::Result<Option<Vec<u8>>> {
    let mut text = Vec::new();
    while text.len() < PIECE_BYTES && reader.read_until(b'\n', &mut text)? > 0 {}
    let whole_lines = text.iter().rposition(|&byte| byte == b'\n').map(|last| last + 1);
    Ok(whole_lines.map(|length| text[..length].to_vec()))
}
