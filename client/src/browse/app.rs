//! The browser's state, and what each key does to it. It queues requests, and does no I/O.

use anstyle::Style;
use ckpt_api::{ChangeStatus, Checkpoint, FileChange, Hunk, WirePath};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::timeline::{Hits, Timeline};
use crate::ui::hunk_picker::{self, HunkPicker};

pub const HELP: &str = "\
↑ ↓ j k   move or scroll; also PgUp, PgDn, g and G
Tab ← →   timeline, files, diff
/         search contents, paths, prompts, commands, names and ids
n         the note instead of the diff
r         restore this checkpoint
f         restore the selected file
v         revert this step, and keep the later ones
h         revert hunks of the selected file, one at a time
p         pin or unpin
u         undo the last restore or revert
q         quit

✓ tests passed   ✗ tests failed   * pinned   │ one turn";

pub enum Message {
    Key(KeyEvent),
    Redraw,
    Quit,
    /// The whole history.
    Listed(Vec<Checkpoint>),
    /// A new or changed checkpoint.
    Updated(Box<Checkpoint>),
    Detail(Box<Detail>),
    Patch(PatchKey, Vec<(Style, String)>),
    Dialog(Dialog),
    /// What the daemon found for this search.
    Found(String, Hits),
    Hunks(PatchKey, Vec<Hunk>),
}

pub enum Request {
    /// A checkpoint's id, and that of the checkpoint before its step.
    Detail(String, Option<String>),
    Search(String),
    ListHunks(PatchKey),
    Patch(PatchKey),
    Plan(Action),
    Run(PlannedAction),
}

pub struct Detail {
    pub id: String,
    pub files: Vec<FileChange>,
    pub note: Option<String>,
}

/// Identifies the patch of one file in one checkpoint.
#[derive(Clone, PartialEq, Eq)]
pub struct PatchKey {
    pub checkpoint: String,
    pub parent: Option<String>,
    pub file: FileChange,
}

#[derive(Clone)]
pub enum Action {
    Restore(String, Option<WirePath>),
    Revert(String),
    /// The ids of the chosen hunks.
    RevertHunks(PatchKey, Vec<String>),
    Pin(String, bool),
    Undo,
}

pub struct Dialog {
    pub title: String,
    pub text: String,
    /// What `y` runs. `None` if the dialog asks nothing.
    pub action: Option<PlannedAction>,
}

pub struct PlannedAction {
    pub action: Action,
    /// The id of the plan that the user was shown.
    pub plan_id: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Focus {
    #[default]
    Timeline,
    Files,
    Text,
}

#[derive(Default)]
pub struct App {
    pub timeline: Timeline,
    pub detail: Option<Detail>,
    pub patch: Option<(PatchKey, Vec<(Style, String)>)>,
    pub dialog: Option<Dialog>,
    /// Set while the user chooses among a file's hunks.
    pub picker: Option<(PatchKey, HunkPicker)>,
    pub focus: Focus,
    /// The index of the selected file in `detail`.
    pub file: usize,
    /// The first line shown of the diff or note, and of a dialog. The view keeps them in range.
    pub scroll: usize,
    pub dialog_scroll: usize,
    /// The index of the first checkpoint on the screen.
    pub top: usize,
    pub page_size: usize,
    pub shows_note: bool,
    pub is_searching: bool,
    /// True until the daemon has searched the contents.
    pub awaits_hits: bool,
    /// True while a plan or its outcome is awaited. Keys are ignored meanwhile, so that none
    /// answers a question that is not on the screen yet.
    pub is_waiting: bool,
    pub has_colour: bool,
    pub has_quit: bool,
    requested_detail: Option<String>,
    requested_patch: Option<PatchKey>,
    requests: Vec<Request>,
}

impl App {
    pub fn new(checkpoints: Vec<Checkpoint>, has_colour: bool) -> Self {
        let mut timeline = Timeline::default();
        timeline.replace(checkpoints);
        Self { timeline, page_size: 10, has_colour, ..Self::default() }
    }

    /// The files and the note of the selected checkpoint, once they have arrived.
    pub fn detail(&self) -> Option<&Detail> {
        self.detail.as_ref().filter(|detail| {
            self.timeline.selected().is_some_and(|selected| selected.id == detail.id)
        })
    }

    pub fn selected_file(&self) -> Option<PatchKey> {
        let Checkpoint { id, parent, .. } = self.timeline.selected()?;
        let file = self.detail()?.files.get(self.file)?.clone();
        Some(PatchKey { checkpoint: id.clone(), parent: parent.clone(), file })
    }

    /// Returns the queued requests, plus those for what is newly selected.
    pub fn take_requests(&mut self) -> Vec<Request> {
        let selected = self.timeline.selected().map(|checkpoint| checkpoint.id.clone());
        if selected != self.requested_detail {
            self.file = 0;
            self.select_found_file();
            self.scroll = 0;
            self.requested_detail = selected.clone();
            let parent = self.timeline.selected().and_then(|checkpoint| checkpoint.parent.clone());
            self.requests.extend(selected.map(|id| Request::Detail(id, parent)));
        }
        let file = self.selected_file();
        if file != self.requested_patch {
            self.scroll = 0;
            self.requested_patch = file.clone();
            self.requests.extend(file.map(Request::Patch));
        }
        std::mem::take(&mut self.requests)
    }

    pub fn update(&mut self, message: Message) {
        match message {
            Message::Key(key) => self.handle_key(key),
            Message::Redraw => {}
            Message::Quit => self.has_quit = true,
            Message::Listed(checkpoints) => self.timeline.replace(checkpoints),
            Message::Updated(checkpoint) => self.timeline.insert_or_update(*checkpoint),
            Message::Detail(detail) => {
                self.detail = Some(*detail);
                self.select_found_file();
            }
            Message::Found(search, hits) if search == self.timeline.search => {
                self.timeline.set_hits(hits);
                self.awaits_hits = false;
                self.select_found_file();
            }
            Message::Found(..) => {}
            Message::Hunks(key, hunks) => {
                self.picker = Some((key, HunkPicker::new(hunks)));
                self.dialog_scroll = 0;
                self.is_waiting = false;
            }
            Message::Patch(key, lines) => self.patch = Some((key, lines)),
            Message::Dialog(dialog) => {
                self.dialog = Some(dialog);
                self.dialog_scroll = 0;
                self.is_waiting = false;
            }
        }
    }

    fn select_found_file(&mut self) {
        let search = self.timeline.search.to_lowercase();
        let Some(detail) = self.detail().filter(|_| !search.is_empty()) else { return };
        let by_path =
            detail.files.iter().position(|file| file.path.path.to_lowercase().contains(&search));
        let found = self.timeline.selected_match();
        let by_content =
            found.and_then(|found| detail.files.iter().position(|file| file.path == found.path));
        self.file = by_path.or(by_content).unwrap_or(self.file);
    }

    fn handle_key(&mut self, KeyEvent { code, modifiers, .. }: KeyEvent) {
        let has_modifier = modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
        match code {
            KeyCode::Char('c') if modifiers == KeyModifiers::CONTROL => self.has_quit = true,
            _ if self.is_waiting || has_modifier => {}
            _ if self.dialog.is_some() => self.handle_dialog_key(code),
            _ if self.picker.is_some() => self.handle_picker_key(code),
            _ if self.is_searching => self.handle_search_key(code),
            _ => self.handle_main_key(code),
        }
    }

    /// How many lines a key moves by, if it is one that moves.
    fn movement(&self, key: KeyCode) -> Option<isize> {
        Some(match key {
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::PageUp => -(self.page_size as isize),
            KeyCode::PageDown | KeyCode::Char(' ') => self.page_size as isize,
            KeyCode::Home | KeyCode::Char('g') => isize::MIN,
            KeyCode::End | KeyCode::Char('G') => isize::MAX,
            _ => return None,
        })
    }

    fn handle_dialog_key(&mut self, key: KeyCode) {
        if let Some(by) = self.movement(key) {
            self.dialog_scroll = self.dialog_scroll.saturating_add_signed(by);
        } else if let Some(Dialog { action: Some(action), .. }) = self.dialog.take()
            && matches!(key, KeyCode::Char('y' | 'Y'))
        {
            self.request_and_wait(Request::Run(action));
        }
    }

    fn handle_picker_key(&mut self, key: KeyCode) {
        let Some((file, mut picker)) = self.picker.take() else { return };
        match key {
            KeyCode::Esc => return,
            KeyCode::Char(letter) if picker.answer(letter) => self.dialog_scroll = 0,
            KeyCode::Char('?') => {
                self.dialog = Some(Dialog {
                    title: "Keys".into(),
                    text: hunk_picker::KEYS.into(),
                    action: None,
                })
            }
            _ => {
                self.dialog_scroll =
                    self.dialog_scroll.saturating_add_signed(self.movement(key).unwrap_or(0))
            }
        }
        if picker.current().is_some() {
            self.picker = Some((file, picker));
            return;
        }
        let chosen = picker.chosen();
        if !chosen.is_empty() {
            let action = Action::RevertHunks(file, chosen);
            self.request_and_wait(Request::Run(PlannedAction { action, plan_id: None }));
        }
    }

    fn set_search(&mut self, search: String) {
        if search != self.timeline.search {
            self.awaits_hits = !search.trim().is_empty();
            self.requests.extend(self.awaits_hits.then(|| Request::Search(search.clone())));
        }
        self.timeline.set_search(search);
    }

    fn request_and_wait(&mut self, request: Request) {
        self.is_waiting = true;
        self.requests.push(request);
    }

    fn handle_search_key(&mut self, key: KeyCode) {
        let mut search = self.timeline.search.clone();
        match key {
            KeyCode::Char(c) => search.push(c),
            KeyCode::Backspace => drop(search.pop()),
            KeyCode::Esc => search.clear(),
            _ => {}
        }
        self.is_searching = matches!(key, KeyCode::Char(_) | KeyCode::Backspace);
        self.set_search(search);
    }

    fn handle_main_key(&mut self, key: KeyCode) {
        if let Some(by) = self.movement(key) {
            let files = self.detail().map_or(0, |detail| detail.files.len());
            let (count, position) = match self.focus {
                Focus::Timeline => (self.timeline.len(), &mut self.timeline.cursor),
                Focus::Files => (files, &mut self.file),
                Focus::Text => (usize::MAX, &mut self.scroll),
            };
            *position = position.saturating_add_signed(by).min(count.saturating_sub(1));
            return;
        }
        match (key, self.focus) {
            (KeyCode::Char('q'), _) => self.has_quit = true,
            (KeyCode::Char('?'), _) => {
                self.dialog = Some(Dialog { title: "Keys".into(), text: HELP.into(), action: None })
            }
            (KeyCode::Char('/'), _) => {
                self.is_searching = true;
                self.focus = Focus::Timeline;
            }
            (KeyCode::Char('n'), _) => {
                self.shows_note = !self.shows_note;
                self.scroll = 0;
            }
            (KeyCode::Esc, Focus::Timeline) => self.set_search(String::new()),
            (KeyCode::Char('h'), _) => {
                if let Some(file) = self.selected_file() {
                    self.request_and_wait(Request::ListHunks(file));
                }
            }
            (KeyCode::Esc, _)
            | (KeyCode::Tab, Focus::Text)
            | (KeyCode::Left | KeyCode::BackTab, Focus::Files) => self.focus = Focus::Timeline,
            (KeyCode::Tab | KeyCode::Right | KeyCode::Enter, Focus::Timeline)
            | (KeyCode::Left | KeyCode::BackTab, Focus::Text) => self.focus = Focus::Files,
            (KeyCode::Tab | KeyCode::Right | KeyCode::Enter, Focus::Files) => {
                self.focus = Focus::Text
            }
            (KeyCode::Char(letter), _) => {
                if let Some(action) = self.action(letter) {
                    self.request_and_wait(Request::Plan(action));
                }
            }
            _ => {}
        }
    }

    fn action(&self, letter: char) -> Option<Action> {
        let Checkpoint { id, pinned, .. } = self.timeline.selected()?;
        Some(match letter {
            'r' => Action::Restore(id.clone(), None),
            'v' => Action::Revert(id.clone()),
            'p' => Action::Pin(id.clone(), !pinned),
            'u' => Action::Undo,
            // A line that the search found may be in a file that this checkpoint did not change.
            'f' if self.focus == Focus::Timeline && self.timeline.selected_match().is_some() => {
                Action::Restore(id.clone(), Some(self.timeline.selected_match()?.path.clone()))
            }
            'f' => {
                let PatchKey { checkpoint, parent, file } = self.selected_file()?;
                // A file that this checkpoint deleted is restored from the one before.
                let before = parent.filter(|_| file.status == ChangeStatus::Deleted);
                Action::Restore(before.unwrap_or(checkpoint), Some(file.path))
            }
            _ => return None,
        })
    }
}
