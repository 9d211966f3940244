//! Writes a conversation, as it was before a prompt, to a new file under a new id.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use ckpt_api::Resume;
use ckpt_api::text::shell_word;
use ckpt_core::model::SessionRow;
use ckpt_core::store::StoredPiece;
use serde_json::Value;

use super::format::{Format, GEMINI_PROJECT_MARKER};
use super::queue::copy_waiting;
use crate::error::{IoContext, Result};
use crate::repos::{Repo, Services};

/// A shorter id could occur in the conversation by chance, where it must not be replaced.
const MIN_ID_BYTES: usize = 8;

/// A fork that has not been written yet.
pub struct Fork {
    format: Format,
    agent: String,
    id: String,
    file: PathBuf,
    text: Vec<u8>,
    /// The directory to resume it in.
    dir: PathBuf,
    /// Whether the agent has not run in that directory before.
    is_new_dir: bool,
}

/// Moves a conversation from a repo to a new worktree of it, or to its copy on another machine.
pub struct NewRoot<'a> {
    pub old: &'a Path,
    pub new: &'a Path,
}

impl NewRoot<'_> {
    /// A directory that was not inside the old root becomes the new root.
    pub(super) fn moved(&self, dir: &Path) -> PathBuf {
        let dir = ckpt_api::without_dots(dir);
        let inside = dir.strip_prefix(self.old).unwrap_or(Path::new(""));
        self.new
            .components()
            .chain(inside.components().filter(|name| *name != Component::RootDir))
            .collect()
    }

    pub(super) fn replace_in(&self, text: &[u8]) -> Vec<u8> {
        if self.old.parent().is_none() {
            return text.into();
        }
        replace_path(text, &in_json(self.old), &in_json(self.new))
    }
}

impl Fork {
    /// The inner error says why there can be no fork.
    pub fn before_turn(
        services: &Services,
        repo: &Repo,
        session: &SessionRow,
        turn: u64,
    ) -> Result<Result<Self, String>> {
        let Some(format) = Format::of(&session.agent) else {
            let agent = &session.agent;
            return Ok(Err(format!(
                "only the conversations of Claude Code, Codex and Gemini CLI can be forked, and this session is {agent}'s"
            )));
        };
        copy_waiting(services);
        let all = services.store.transcript_pieces(&repo.id, Some(&session.id))?;
        let Some(pieces @ [first, ..]) = pieces_before(&all, turn) else {
            let is_on = services.repo_settings(repo).config.sessions.transcripts;
            return Ok(Err(if is_on {
                "no transcript was kept at that prompt".into()
            } else {
                "`sessions.transcripts` is off, so no transcript was kept".into()
            }));
        };
        let mut text = Vec::new();
        for stored in pieces {
            match services.store.transcript_text(stored.seq)? {
                Some(piece) => text.extend(piece),
                None => return Ok(Err("its transcript has been purged, or is damaged".into())),
            }
        }
        let fork = Self::of_text(format, session, &first.piece.file, &first.piece.dir, &text, turn);
        Ok(fork.map_err(String::from))
    }

    fn of_text(
        format: Format,
        session: &SessionRow,
        original: &Path,
        dir: &Path,
        text: &[u8],
        turn: u64,
    ) -> Result<Self, &'static str> {
        const NOT_UNDERSTOOD: &str = "its transcript is not in a format that ckpt knows";
        let mut objects = 0;
        let mut has_reply = false;
        for line in text.lines().filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
            objects += usize::from(line.is_object());
            has_reply |= format.is_reply(&line);
        }
        // A crash of the agent can leave a line that is cut short.
        if objects * 2 < text.lines().count() {
            return Err(NOT_UNDERSTOOD);
        }
        // A session that was forked or resumed can have a conversation before its first turn.
        if turn == 1 && !has_reply {
            return Err("nothing came before that prompt, so start a new session");
        }
        if text.is_empty() {
            return Err("the agent's transcript was missing or empty at that prompt");
        }
        if session.id.len() < MIN_ID_BYTES || !text.contains_str(&session.id) {
            return Err(NOT_UNDERSTOOD);
        }
        let id = uuid::Uuid::new_v4().to_string();
        let name = format.fork_name(original, &session.id, &id).ok_or(NOT_UNDERSTOOD)?;
        Ok(Self {
            format,
            agent: session.agent.clone(),
            file: original.with_file_name(name),
            text: format.make_resumable(text.replace(&session.id, &id)),
            id,
            dir: dir.into(),
            is_new_dir: false,
        })
    }

    /// The paths in the conversation change too, or the agent would go on editing the old files.
    pub fn move_to(&mut self, root: &NewRoot<'_>) {
        self.dir = root.moved(&self.dir);
        self.is_new_dir = true;
        if let (Some(known), Some(name)) = (self.file.parent(), self.file.file_name()) {
            self.file = self.format.sessions_dir(known, &self.dir).join(name);
        }
        self.text = root.replace_in(&self.text);
    }

    /// Creates the file, and changes none that exists. `user_dir` is where the user will type the
    /// command.
    pub fn write(self, user_dir: Option<&Path>) -> Result<Resume> {
        let sessions_dir = self.file.parent().unwrap_or(&self.file);
        let is_new_dir = self.is_new_dir || !sessions_dir.exists();
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700).create(sessions_dir).cannot("create", sessions_dir)?;
        let marker = sessions_dir.with_file_name(GEMINI_PROJECT_MARKER);
        if self.format == Format::Gemini && is_new_dir && !marker.exists() {
            create_file(&marker, self.dir.as_os_str().as_bytes())?;
        }
        create_file(&self.file, &self.text)?;
        let mut command = self.format.resume_command(&self.id);
        if user_dir != Some(&self.dir) {
            command = format!("cd {} && {command}", shell_word(&self.dir.to_string_lossy()));
        }
        Ok(Resume { agent: self.agent, session: self.id, command })
    }
}

/// The pieces from the start of a copy up to the mark of a prompt.
fn pieces_before(all: &[StoredPiece], turn: u64) -> Option<&[StoredPiece]> {
    let mark = all.iter().position(|stored| stored.piece.turn == Some(turn))?;
    let first = all[..=mark].iter().rposition(|stored| stored.piece.start == 0)?;
    Some(&all[first..=mark])
}

fn create_file(path: &Path, content: &[u8]) -> Result<()> {
    let create = || -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        Ok(file.persist_noclobber(path).map(drop)?)
    };
    create().cannot("write", path)
}

/// A path as it is written inside a JSON string.
fn in_json(path: &Path) -> String {
    let quoted = Value::from(path.to_string_lossy()).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// Replaces a path, except where it is only the start of a longer name.
fn replace_path(text: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut parts = text.split_str(old);
    let mut replaced = parts.next().unwrap_or_default().to_vec();
    for rest in parts {
        let name_goes_on =
            rest.first().is_some_and(|c| c.is_ascii_alphanumeric() || b"-_".contains(c));
        replaced.extend(if name_goes_on { old } else { new }.as_bytes());
        replaced.extend(rest);
    }
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_replaced_only_as_a_whole() {
        let text = br#"{"cwd":"/w/app","file":"/w/app/a.rs","other":"/w/app-old/a.rs"}"#;
        assert_eq!(
            replace_path(text, "/w/app", "/w/app/b").as_bstr(),
            r#"{"cwd":"/w/app/b","file":"/w/app/b/a.rs","other":"/w/app-old/a.rs"}"#
        );
    }
}
