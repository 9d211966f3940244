//! Where note files are, and writing them.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ckpt_api::config::read_file;
use ckpt_api::{Code, Note, NoteFormat, real_path, text};
use ckpt_core::model::is_git_name;
use yaml_rust2::{Yaml, YamlLoader};

use super::render::{STATE_FILE, file_name, render};
use crate::error::{Error, IoContext, Result};
use crate::repos::{Repo, Services};

const STATE_DIR: &str = ".ai-session";
const STATE_BACKUP: &str = "STATE.backup.md";
const DATED_DIR: &str = "context/checkpoints";
const LIBRARY_CONFIG: &str = "library-config.yaml";

/// The directories of a repo's notes, one for each format.
pub struct NoteDirs {
    root: PathBuf,
    /// The error is reported only to someone who asks for that format.
    library: Result<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct NoteFile {
    modified: SystemTime,
    size: u64,
    pub path: PathBuf,
}

impl NoteDirs {
    pub fn of(services: &Services, repo: &Repo) -> Self {
        let root = repo.root();
        let (user_settings, settings) = (services.settings(), services.repo_settings(repo));
        let room = &settings.config.notes.reading_room;
        let is_set_by_repo = *room != user_settings.config.notes.reading_room;
        Self { library: library_dir(&root, room, is_set_by_repo), root }
    }

    /// Refuses a directory that is reached through a symlink to somewhere else.
    pub fn dir(&self, format: NoteFormat) -> Result<PathBuf> {
        match format {
            NoteFormat::State => resolve_inside(&self.root, Path::new(STATE_DIR), "the repo"),
            NoteFormat::Dated => resolve_inside(&self.root, Path::new(DATED_DIR), "the repo"),
            NoteFormat::Library => self.library.clone(),
        }
    }

    /// Whether a file is a note, or one that is written along with a note.
    pub fn contains(&self, file: &Path) -> bool {
        let Some(dir) = file.parent() else { return false };
        let name = file.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_library = self.library.as_deref().is_ok_and(|library| dir == library);
        (dir == self.root.join(STATE_DIR)
            && matches!(name, STATE_FILE | STATE_BACKUP | ".gitignore"))
            || (dir == self.root.join(DATED_DIR) && name.ends_with(".md"))
            || (is_library && name.ends_with("-checkpoint.md"))
    }

    /// The files that may hold notes, oldest first.
    pub fn list(&self) -> Vec<NoteFile> {
        let in_repo = [self.root.join(STATE_DIR), self.root.join(DATED_DIR)];
        let dirs = in_repo.into_iter().chain(self.library.clone());
        let listings =
            dirs.filter_map(|dir| dir.read_dir().ok().filter(|_| real_path(&dir) == dir));
        let mut files = Vec::new();
        for entry in listings.flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name());
            let is_note = self.contains(&path) && name != STATE_BACKUP && name != ".gitignore";
            if is_note
                && let Ok(metadata) = entry.metadata()
                && metadata.is_file()
                && let Ok(modified) = metadata.modified()
            {
                files.push(NoteFile { modified, size: metadata.len(), path });
            }
        }
        files.sort();
        files
    }

    /// Every file that may hold a note, the state file's backup included.
    pub fn files_with_backup(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> = self.list().into_iter().map(|file| file.path).collect();
        let backup = self.root.join(STATE_DIR).join(STATE_BACKUP);
        if backup.is_file() && real_path(&backup) == backup {
            files.push(backup);
        }
        files
    }

    /// Writes a note's file without overwriting another note. Returns its path and content.
    pub fn write(&self, note: &Note, format: NoteFormat) -> Result<(PathBuf, String)> {
        let dir = self.dir(format)?;
        let content = render(note, format);
        fs::create_dir_all(&dir).cannot("create", &dir)?;
        if format == NoteFormat::State {
            // It ignores itself too, so `git status` stays clean with no edit to a tracked file.
            create_if_absent(&dir.join(".gitignore"), "*\n")?;
            let state = dir.join(STATE_FILE);
            if state.symlink_metadata().is_ok() {
                fs::rename(&state, dir.join(STATE_BACKUP)).cannot("move", &state)?;
            }
        }
        for attempt in 1..1000 {
            let file = dir.join(file_name(note, format, attempt));
            if create_if_absent(&file, &content)? {
                return Ok((file, content));
            }
        }
        let message = format!("every name for this note is taken in {}", dir.display());
        Err(Error::new(Code::InTheWay, message, "Give it another --topic."))
    }
}

/// Whether this is the one note file that each new note replaces.
pub fn is_state_file(file: &Path) -> bool {
    file.ends_with(Path::new(STATE_DIR).join(STATE_FILE))
}

/// Replaces a file's content atomically, and keeps its permissions.
pub fn replace(file: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut new = tempfile::NamedTempFile::with_suffix_in(".tmp", file.with_file_name(""))?;
        new.as_file().set_permissions(file.metadata()?.permissions())?;
        new.write_all(content)?;
        ckpt_core::fs::sync::sync(new.as_file())?;
        Ok(new.into_temp_path().persist(file)?)
    };
    write().cannot("write", file)
}

/// Returns false if the name is taken, even by a dangling symlink.
fn create_if_absent(file: &Path, content: &str) -> Result<bool> {
    match fs::File::create_new(file).and_then(|mut new| new.write_all(content.as_bytes())) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(cause) => Err(cause).cannot("write", file),
    }
}

/// Resolves `dir` from `outer`, and refuses a result that is outside `outer` or inside `.git`.
fn resolve_inside(outer: &Path, dir: &Path, outer_name: &str) -> Result<PathBuf> {
    // Twice, because the link in `missing/../link` is only found once the dots are gone.
    let real = real_path(&real_path(&outer.join(dir)));
    if !real.starts_with(outer) || real.iter().any(|name| is_git_name(name.as_encoded_bytes())) {
        let (dir, real) = (dir.display(), real.display());
        let message = format!(
            "{dir} leads to {real}, which is outside {outer_name} or inside .git; the note was not stored"
        );
        let hint = format!("Make it a directory inside {}.", outer.display());
        return Err(Error::new(Code::OutsideRepo, message, hint));
    }
    Ok(real)
}

/// The directory for the `library` format, which is inside the "reading room". `configured` is
/// `notes.reading_room`. A repo's own settings may have come with a clone, so a room that they
/// set must be inside the repo.
fn library_dir(root: &Path, configured: &str, is_set_by_repo: bool) -> Result<PathBuf> {
    let absolute = |path: &str| match (path.strip_prefix("~/"), ckpt_api::home_dir()) {
        (Some(rest), Ok(home)) => home.join(rest),
        _ => root.join(path),
    };
    let mut checkpoints = PathBuf::from("checkpoints");
    let room = if configured.is_empty() {
        let config = read_library_config(&root.join(LIBRARY_CONFIG))?;
        let Some(room) = path_in_section(&config, "reading_room") else {
            let message = "there is no reading room; the note was not stored";
            let hint = format!(
                "Set `reading_room` under [notes] in config.toml or `reading_room.path` in {LIBRARY_CONFIG}, or use another --format."
            );
            return Err(Error::new(Code::BadConfig, message, hint));
        };
        checkpoints = path_in_section(&config, "checkpoints").map_or(checkpoints, absolute);
        real_path(&absolute(room))
    } else if is_set_by_repo {
        resolve_inside(root, Path::new(configured), "the repo")?
    } else {
        real_path(&absolute(configured))
    };
    resolve_inside(&room, &checkpoints, "the reading room")
}

fn read_library_config(file: &Path) -> Result<Vec<Yaml>> {
    let invalid = |cause: String| {
        Error::new(Code::BadConfig, format!("{}: {cause}", file.display()), "Fix that file.")
    };
    let text = text::decode(&read_file(file)?);
    // Nested aliases expand exponentially when they are loaded.
    if text.split([' ', '[', ',', '\t']).filter(|word| word.starts_with('*')).count() > 16 {
        return Err(invalid("it has more than 16 aliases".into()));
    }
    YamlLoader::load_from_str(&text).map_err(|cause| invalid(cause.to_string()))
}

/// The value of `SECTION.path` in the first YAML document. Keys match in any letter case.
fn path_in_section<'a>(documents: &'a [Yaml], section: &str) -> Option<&'a str> {
    let child = |parent: &'a Yaml, name: &str| {
        let is_name = |key: &Yaml| key.as_str().is_some_and(|key| key.eq_ignore_ascii_case(name));
        parent.as_hash()?.iter().find(|(key, _)| is_name(key)).map(|(_, value)| value)
    };
    child(child(documents.first()?, section)?, "path")?.as_str().filter(|path| !path.is_empty())
}
