//! Moves a transcript that was pulled from another machine to where the agent here keeps its own.

use std::path::Path;

use ckpt_core::store::TranscriptPiece;

use super::fork::NewRoot;
use super::format::Format;

/// Of the piece's own path, only the file's name is used, so a fork stays in `agent_dir`. Returns
/// false if the agent's conversations cannot be forked.
pub fn relocate(
    agent: &str,
    agent_dir: &Path,
    root: &NewRoot<'_>,
    piece: &mut TranscriptPiece,
    text: &mut Vec<u8>,
) -> bool {
    let name = piece.file.file_name().filter(|_| agent_dir.is_absolute());
    let (Some(format), Some(name)) = (Format::of(agent), name) else { return false };
    piece.dir = root.moved(&piece.dir);
    piece.file = format.sessions_dir(&format.any_sessions_dir(agent_dir), &piece.dir).join(name);
    *text = root.replace_in(text);
    true
}
