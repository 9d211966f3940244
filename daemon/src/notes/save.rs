//! A repo's notes: written, imported, derived and restored.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ckpt_api::config::read_file;
use ckpt_api::{GitFacts, Kind, Note, NoteFormat, Result, redact, text};
use ckpt_core::clock;
use ckpt_core::history::Label;
use ckpt_core::model::{CheckpointId, NoteRow, ObjectId, Origin, Record, RelPath, SessionRow};
use ckpt_core::working_copy::Depth;

use super::files::{Places, is_state_file};
use crate::repos::{Daemon, LockedRepo, Repo};
use crate::{notes, sessions};

const MAX_UNCOMMITTED: usize = 50;
/// Of files that are all new at once, as when a repo is first watched, only the newest are imported.
const MAX_IMPORTED: usize = 5;
const JOURNAL_READ: u32 = 2000;
const NOTES_READ: u32 = 50;

pub type Listing = Vec<(SystemTime, u64, PathBuf)>;

impl Repo {
    pub fn note_places(&self, daemon: &Daemon) -> Places {
        let (user, own) = (daemon.settings(), self.settings(daemon));
        let room = own.config.notes.reading_room.as_str();
        Places::new(
            &self.root(),
            (!room.is_empty()).then_some((room, room != user.config.notes.reading_room)),
        )
    }

    /// Imports the note files that others have written. It costs a few system calls if there are none.
    pub fn import_notes(self: &Arc<Self>, daemon: &Arc<Daemon>) -> Result<()> {
        if self.has_new_note_files(daemon) {
            self.lock(daemon)?.import_notes()?;
        }
        Ok(())
    }

    /// The same, for the loop that polls every repo. A repo that is busy waits for the next round.
    pub fn import_notes_if_free(self: &Arc<Self>, daemon: &Arc<Daemon>) -> Result<()> {
        if self.has_new_note_files(daemon)
            && let Some(mut work) = self.try_lock(daemon)
        {
            work.import_notes()?;
        }
        Ok(())
    }

    fn has_new_note_files(&self, daemon: &Daemon) -> bool {
        self.is_watched()
            && self.note_places(daemon).list()
                != *self.shared_state::<parking_lot::Mutex<Listing>>().lock()
    }
}

/// Whatever is in the state file counts, since the next two notes would wipe it out.
fn is_worth_importing(note: &Note, file: &Path) -> bool {
    note.task.is_some()
        || note.next_action.is_some()
        || (is_state_file(file) && *note != Note::default())
}

impl LockedRepo<'_> {
    /// The session that a note is most likely from, where it does not say: the one whose tool is running.
    fn author_of_note(&self, named: Option<&str>) -> Option<String> {
        named.map(String::from).or_else(|| sessions::session_in_tool_call(self))
    }

    pub fn session_row(&self, id: Option<&str>) -> Result<Option<SessionRow>> {
        let Some(id) = id else { return Ok(None) };
        let open = sessions::open_session(self, id).map(|open| open.row.clone());
        open.map_or_else(|| self.daemon.store.session(&self.repo.id, id), |row| Ok(Some(row)))
    }

    /// Adds the facts that the daemon knows better than the writer. Call it after a capture.
    pub fn complete(&self, mut note: Note, session: Option<&SessionRow>) -> Note {
        let live = self.live();
        note.git = live.and_then(|live| {
            let (head, places) =
                (live.git_state()?.head.clone(), self.repo.note_places(self.daemon));
            let paths = live
                .git()?
                .dirs
                .uncommitted()
                .into_iter()
                .filter(|path| !places.holds(&path.on_disk(&self.root)));
            Some(GitFacts {
                head,
                uncommitted: paths.take(MAX_UNCOMMITTED).map(|path| path.to_wire()).collect(),
            })
        });
        // A note that cannot be read must not keep the next from being written.
        notes::filed::add(&mut note, self.filed_so_far(session).unwrap_or_default());
        note.time = note.time.or(Some(clock::now()));
        note.topic = note.topic.take().or_else(|| note.task.as_deref().map(notes::slug));
        if let Some(session) = session {
            let minutes = (clock::now() - session.started_at).num_minutes().max(0);
            note.session_length.get_or_insert(if minutes < 60 {
                format!("{minutes}m")
            } else {
                format!("{}h{}m", minutes / 60, minutes % 60)
            });
        }
        note
    }

    /// What is known of the work so far, for a person to fill in.
    pub fn draft_note(&mut self, session: Option<&str>) -> Result<Note> {
        self.refresh(Depth::Changes)?;
        let id = self.author_of_note(session);
        let row = self.session_row(id.as_deref())?;
        let observed =
            row.as_ref().map(|row| self.observed(row)).transpose()?.flatten().unwrap_or_default();
        let mut note = Note { topic: None, ..self.complete(observed, row.as_ref()) };
        if note.files_changed.is_empty() {
            note.files_changed = note
                .git
                .iter()
                .flat_map(|git| &git.uncommitted)
                .map(|path| path.path.clone())
                .collect();
        }
        Ok(note)
    }

    pub fn write_note(
        &mut self,
        note: Note,
        format: NoteFormat,
        session: Option<&str>,
    ) -> Result<NoteRow> {
        let places = self.repo.note_places(self.daemon);
        places.dir(format)?;
        self.require_root()?;
        // A file that is about to be moved aside may hold a note that nothing else does.
        self.import_notes()?;
        self.refresh(Depth::Changes)?;
        let session = self.author_of_note(session);
        let row = self.session_row(session.as_deref())?;
        let mut note = self.complete(Note { time: None, ..note }, row.as_ref());
        if note.todos.is_empty() {
            note.todos = row.map(|row| row.state.todos).unwrap_or_default();
        }
        let (file, content) = places.write(&note, format)?;
        self.keep_note(note, session, Origin::Note, file, content.as_bytes())
    }

    fn keep_note(
        &mut self,
        note: Note,
        session: Option<String>,
        origin: Origin,
        file: PathBuf,
        content: &[u8],
    ) -> Result<NoteRow> {
        let name = format!("note-{}", notes::slug(note.topic.as_deref().unwrap_or_default()));
        let label = Label { name: Some(name), session, ..Label::new(Kind::Manual, origin) }
            .described(redact::head(note.title(), 500));
        let row = NoteRow {
            record: self.checkpoint(label, Depth::Changes)?.record,
            note,
            derived: false,
            restored: false,
            file: Some(file),
        };
        self.daemon.store.put_note(&row, Some(self.file_key(row.file.as_deref(), content)))?;
        Ok(row)
    }

    /// A reading room outside the repo may be shared with others, and each note there goes to one of them.
    pub fn file_key(&self, file: Option<&Path>, content: &[u8]) -> ObjectId {
        let owner = if file.is_some_and(|file| file.starts_with(&self.root)) {
            self.repo.id.0.as_bytes()
        } else {
            b""
        };
        ObjectId::of(&[owner, content].concat())
    }

    pub fn import_notes(&mut self) -> Result<()> {
        let listing = self.repo.note_places(self.daemon).list();
        let earlier = self.repo.shared_state::<parking_lot::Mutex<Listing>>().lock().clone();
        let is_at_work = sessions::is_active(self);
        let is_only_repo =
            self.daemon.registry.all().iter().filter(|repo| repo.is_watched()).count() == 1;
        let is_wanted = |(n, found): &(usize, &(SystemTime, u64, PathBuf))| {
            (n + MAX_IMPORTED >= listing.len() || is_state_file(&found.2))
                && !earlier.contains(found)
        };
        for (_, (_, _, file)) in listing.iter().enumerate().filter(is_wanted) {
            let (Ok(bytes), inside) = (read_file(file), RelPath::below(&self.root, file)) else {
                continue;
            };
            if self.daemon.store.knows_note_file(self.file_key(Some(file), &bytes))?
                || (inside.is_none() && !is_at_work && !is_only_repo)
            {
                continue;
            }
            let capture = self.refresh(Depth::Changes)?;
            // One that git checked out is somebody else's, and about another tree.
            let is_ours = inside.is_none_or(|path| !capture.is_as_checked_out(&path, &bytes));
            let note = notes::read(&text::decode(&bytes))
                .ok()
                .filter(|note| is_ours && is_worth_importing(note, file));
            if let Some(note) = note {
                let mut in_turn: Vec<String> = sessions::open_sessions(self)
                    .filter(|open| open.in_turn)
                    .map(|open| open.row.id.clone())
                    .collect();
                let only_session_in_turn = if in_turn.len() == 1 { in_turn.pop() } else { None };
                let session = self.author_of_note(None).or(only_session_in_turn);
                let note = self.complete(
                    notes::redacted(note),
                    self.session_row(session.as_deref())?.as_ref(),
                );
                let current = self.current_despite_edit_of(file)?;
                self.keep_note(note, session, Origin::Import, file.clone(), &bytes)?;
                current.map(|row| self.daemon.store.put_note(&row, None)).transpose()?;
            }
        }
        // Only now, so that a note whose import failed is tried again.
        *self.repo.shared_state::<parking_lot::Mutex<Listing>>().lock() = listing;
        Ok(())
    }

    /// The current note, if this file is an older note: to touch that up is not to go back to it.
    fn current_despite_edit_of(&self, file: &Path) -> Result<Option<NoteRow>> {
        let known = self.daemon.store.notes(&self.repo.id, u32::MAX)?;
        let is_this = |row: &NoteRow| row.file.as_deref() == Some(file);
        let is_edit = !is_state_file(file) && known.iter().any(is_this);
        Ok(known.into_iter().find(|row| !row.derived).filter(|row| is_edit && !is_this(row)))
    }

    pub fn observed(&self, session: &SessionRow) -> Result<Option<Note>> {
        let (store, repo) = (&self.daemon.store, &self.repo.id);
        let last_test = store
            .test_runs(repo, 1)?
            .pop()
            .map(|(_, run)| run)
            .filter(|run| run.at >= session.started_at);
        let others =
            sessions::open_sessions(self).map(|open| &open.row).filter(|row| row.id != session.id);
        let unsaved =
            others.chain([session]).flat_map(|row| row.state.unsaved_buffers.clone()).collect();
        let journal = store.journal(repo, &session.id, JOURNAL_READ)?;
        let mut note = notes::derive(&session.state, &journal, last_test.as_ref(), unsaved);
        if let Some(note) = &mut note {
            let mut earlier = store.notes(repo, NOTES_READ)?;
            earlier.retain(|row| row.record.created_at <= session.started_at);
            if let Some(given) = notes::threads::choose(&earlier, None) {
                notes::carry_over(note, &session.state, &given.later.unwrap_or(given.current).note);
            }
        }
        Ok(note)
    }

    /// Gives a `session-end` or `pre-compact` checkpoint a note of what its session did.
    pub fn derive_note(&self, record: &Record) -> Result<()> {
        let Some(session) = self.session_row(record.session.as_deref())? else { return Ok(()) };
        let Some(note) = self.observed(&session)? else { return Ok(()) };
        let row = NoteRow {
            note: self.complete(note, Some(&session)),
            record: record.clone(),
            derived: true,
            restored: false,
            file: None,
        };
        self.daemon.store.put_note(&row, None)
    }

    pub fn current_note(&self) -> Result<Option<CheckpointId>> {
        Ok(self.daemon.store.notes(&self.repo.id, 1)?.pop().map(|row| row.record.id))
    }

    /// The note that restoring a checkpoint would bring back: its own, or else one of its to-dos.
    pub fn note_to_restore(&self, record: &Record) -> Result<Option<NoteRow>> {
        let of_todos = || {
            let note = Note {
                task: record.details.prompt.clone(),
                todos: record.details.todos.clone(),
                time: Some(record.created_at),
                ..Note::default()
            };
            (!note.todos.is_empty()).then(|| NoteRow {
                note,
                record: record.clone(),
                derived: true,
                restored: true,
                file: None,
            })
        };
        Ok(self
            .daemon
            .store
            .note(&record.id)?
            .or_else(of_todos)
            .map(|row| NoteRow { restored: true, ..row }))
    }
}

/// Gives a `session-end` or `pre-compact` checkpoint its note.
pub fn after_commit(
    repo: &LockedRepo<'_>,
    committed: &ckpt_core::history::Committed,
) -> Result<()> {
    if matches!(committed.record.kind, Kind::SessionEnd | Kind::PreCompact) {
        repo.derive_note(&committed.record)?;
    }
    Ok(())
}
