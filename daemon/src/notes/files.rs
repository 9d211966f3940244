//! Where note files live, and writing one there.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ckpt_api::config::read_file;
use ckpt_api::{Code, Error, IoContext, Note, NoteFormat, Result, real_path, text};
use ckpt_core::model::is_git_name;

use crate::notes;

const STATE_DIR: &str = ".ai-session";
const DATED_DIR: &str = "context/checkpoints";
const LIBRARY_CONFIG: &str = "library-config.yaml";

pub struct Places {
    root: PathBuf,
    library: Result<PathBuf>,
}

impl Places {
    /// `own_room` is the reading room in ckpt's configuration, and whether the repo's own file set it.
    pub fn new(root: &Path, own_room: Option<(&str, bool)>) -> Self {
        Self { root: root.into(), library: library_dir(root, own_room) }
    }

    /// Refuses a directory that a symlink leads out of where it belongs.
    pub fn dir(&self, format: NoteFormat) -> Result<PathBuf> {
        match format {
            NoteFormat::State => confined(&self.root, Path::new(STATE_DIR), "the repo"),
            NoteFormat::Dated => confined(&self.root, Path::new(DATED_DIR), "the repo"),
            NoteFormat::Library => self.library.clone(),
        }
    }

    pub fn holds(&self, file: &Path) -> bool {
        let (Some(dir), Some(name)) =
            (file.parent(), file.file_name().and_then(|name| name.to_str()))
        else {
            return false;
        };
        (dir == self.root.join(STATE_DIR)
            && matches!(name, "STATE.md" | "STATE.backup.md" | ".gitignore"))
            || (dir == self.root.join(DATED_DIR) && name.ends_with(".md"))
            || (self.library.as_deref().is_ok_and(|library| dir == library)
                && name.ends_with("-checkpoint.md"))
    }

    /// The files that may hold notes, oldest first, each with its time and size.
    pub fn list(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let dirs = [self.root.join(STATE_DIR), self.root.join(DATED_DIR)]
            .into_iter()
            .chain(self.library.clone());
        let entries = dirs
            .filter_map(|dir| dir.read_dir().ok().filter(|_| real_path(&dir) == dir))
            .flatten()
            .flatten();
        let notes = entries.filter(|entry| {
            self.holds(&entry.path())
                && entry.file_name() != "STATE.backup.md"
                && entry.file_name() != ".gitignore"
        });
        let mut files: Vec<_> = notes
            .filter_map(|entry| {
                entry
                    .metadata()
                    .ok()
                    .filter(|found| found.is_file())
                    .and_then(|found| Some((found.modified().ok()?, found.len(), entry.path())))
            })
            .collect();
        files.sort();
        files
    }

    /// Every file that may hold a note, the state file's backup included.
    pub fn files_with_backup(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> = self.list().into_iter().map(|(_, _, file)| file).collect();
        let backup = self.root.join(STATE_DIR).join("STATE.backup.md");
        if backup.is_file() && real_path(&backup) == backup {
            files.push(backup);
        }
        files
    }

    /// Writes a note's file, overwriting no other note. Returns its path and content.
    pub fn write(&self, note: &Note, format: NoteFormat) -> Result<(PathBuf, String)> {
        let (dir, content) = (self.dir(format)?, notes::render(note, format));
        fs::create_dir_all(&dir).cannot("create", &dir)?;
        if format == NoteFormat::State {
            // It ignores itself too, so `git status` stays clean with no edit to a tracked file.
            create(&dir.join(".gitignore"), "*\n")?;
            let (state, backup) = (dir.join("STATE.md"), dir.join("STATE.backup.md"));
            if state.symlink_metadata().is_ok() {
                fs::rename(&state, &backup).cannot("move", &state)?;
            }
        }
        for attempt in 1..1000 {
            let file = dir.join(notes::file_name(note, format, attempt));
            if create(&file, &content)? {
                return Ok((file, content));
            }
        }
        Err(Error::new(
            Code::InTheWay,
            format!("every name for this note is taken in {}", dir.display()),
            "Give it another --topic.",
        ))
    }
}

/// The one note file that is written over.
pub fn is_state_file(file: &Path) -> bool {
    file.ends_with(Path::new(STATE_DIR).join("STATE.md"))
}

/// Swaps a file's content in one step.
pub fn replace(file: &Path, content: &[u8]) -> Result<()> {
    let draft = file.with_added_extension(format!("{:08x}.tmp", fastrand::u32(..)));
    let swap = || {
        let mut opened = fs::File::create_new(&draft)?;
        opened.set_permissions(file.metadata()?.permissions())?;
        opened.write_all(content)?;
        opened.sync_all()?;
        fs::rename(&draft, file)
    };
    swap().inspect_err(|_| drop(fs::remove_file(&draft))).cannot("write", file)
}

/// False if something is there already, a symlink included.
fn create(file: &Path, content: &str) -> Result<bool> {
    match fs::File::create_new(file) {
        Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => Ok(false),
        opened => opened
            .and_then(|mut opened| opened.write_all(content.as_bytes()))
            .map(|()| true)
            .cannot("write", file),
    }
}

fn confined(outer: &Path, dir: &Path, what: &str) -> Result<PathBuf> {
    // Twice, since `missing/../link` shows its link only once the dots are gone.
    let real = real_path(&real_path(&outer.join(dir)));
    if !real.starts_with(outer) || real.iter().any(|name| is_git_name(name.as_encoded_bytes())) {
        let message = format!(
            "{} leads to {}, which is outside {what} or inside .git; the note was not stored",
            dir.display(),
            real.display()
        );
        return Err(Error::new(
            Code::OutsideRepo,
            message,
            format!("Make it a directory inside {}.", outer.display()),
        ));
    }
    Ok(real)
}

fn library_dir(root: &Path, own_room: Option<(&str, bool)>) -> Result<PathBuf> {
    let from_root = |path: &str| match path.strip_prefix("~/").zip(ckpt_api::home_dir().ok()) {
        Some((rest, home)) => home.join(rest),
        None => root.join(path),
    };
    let (room, checkpoints) = match own_room {
        Some((room, true)) => (confined(root, Path::new(room), "the repo")?, None),
        Some((room, false)) => (real_path(&from_root(room)), None),
        None => {
            let [room, checkpoints] = library_config(&root.join(LIBRARY_CONFIG))?;
            let room = room.ok_or_else(|| {
                let hint = format!("Set `reading_room` under [notes] in config.toml or `reading_room.path` in {LIBRARY_CONFIG}, or use another --format.");
                Error::new(Code::BadConfig, "there is no reading room; the note was not stored", hint)
            })?;
            (real_path(&from_root(&room)), checkpoints)
        }
    };
    confined(
        &room,
        &checkpoints.map_or("checkpoints".into(), |dir| from_root(&dir)),
        "the reading room",
    )
}

/// `reading_room.path` and `checkpoints.path`.
fn library_config(file: &Path) -> Result<[Option<String>; 2]> {
    let broken = |cause: String| {
        Error::new(Code::BadConfig, format!("{}: {cause}", file.display()), "Mend that file.")
    };
    let text = text::decode(&read_file(file)?);
    // Aliases of aliases grow without bound as they are loaded.
    if text.split([' ', '[', ',', '\t']).filter(|word| word.starts_with('*')).count() > 16 {
        return Err(broken("it has more than 16 aliases".into()));
    }
    let documents =
        yaml_rust2::YamlLoader::load_from_str(&text).map_err(|cause| broken(cause.to_string()))?;
    let child = |parent: &yaml_rust2::Yaml, name: &str| {
        parent
            .as_hash()?
            .iter()
            .find(|(key, _)| key.as_str().is_some_and(|key| key.eq_ignore_ascii_case(name)))
            .map(|(_, value)| value.clone())
    };
    Ok(["reading_room", "checkpoints"].map(|section| {
        child(&child(documents.first()?, section)?, "path")?
            .into_string()
            .filter(|path| !path.is_empty())
    }))
}
