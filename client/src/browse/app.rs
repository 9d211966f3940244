//! What is on the screen, and what each key does. It asks for things and never does them.

use anstyle::Style;
use ckpt_api::{ChangeStatus, Checkpoint, FileChange, WirePath};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::timeline::Timeline;

pub const HELP: &str = "\
↑ ↓ j k   move or scroll; also PgUp, PgDn, g and G
Tab ← →   timeline, files, diff
/         search ids, names, prompts, commands and paths
n         the note instead of the diff
r         restore this checkpoint
f         restore the selected file
v         revert this step, and keep the later ones
p         pin or unpin
u         undo the last restore or revert
q         quit

✓ tests passed   ✗ tests failed   * pinned   │ one session";

pub enum Message {
    Key(KeyEvent),
    Redraw,
    Quit,
    Listed(Vec<Checkpoint>),
    Put(Box<Checkpoint>),
    Detail(Box<Detail>),
    Patch(PatchOf, Vec<(Style, String)>),
    Dialog(Dialog),
}

pub enum Request {
    Detail(String),
    Patch(PatchOf),
    Plan(Action),
    Run(Action, Option<String>),
}

pub struct Detail {
    pub id: String,
    pub files: Vec<FileChange>,
    pub note: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct PatchOf {
    pub checkpoint: String,
    pub parent: Option<String>,
    pub file: FileChange,
}

#[derive(Clone)]
pub enum Action {
    Restore(String, Option<WirePath>),
    Revert(String),
    Pin(String, bool),
    Undo,
}

pub struct Dialog {
    pub title: String,
    pub text: String,
    /// What `y` does, and the id of the plan that is shown.
    pub action: Option<(Action, Option<String>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Focus {
    Timeline,
    Files,
    Text,
}

pub struct App {
    pub timeline: Timeline,
    pub detail: Option<Detail>,
    pub patch: Option<(PatchOf, Vec<(Style, String)>)>,
    pub dialog: Option<Dialog>,
    pub focus: Focus,
    pub file: usize,
    /// The first line shown of the diff or note, and of a dialog. The view keeps them in range.
    pub scroll: usize,
    pub dialog_scroll: usize,
    /// The first checkpoint shown, and how many fit.
    pub top: usize,
    pub page: usize,
    pub shows_note: bool,
    pub is_searching: bool,
    /// A plan or its outcome is on its way. Keys wait, so that none answers a question unseen.
    pub is_waiting: bool,
    pub has_colour: bool,
    pub has_quit: bool,
    asked: (Option<String>, Option<PatchOf>),
    outbox: Vec<Request>,
}

impl App {
    pub fn new(checkpoints: Vec<Checkpoint>, has_colour: bool) -> Self {
        let mut timeline = Timeline::default();
        timeline.replace(checkpoints);
        Self {
            timeline,
            detail: None,
            patch: None,
            dialog: None,
            focus: Focus::Timeline,
            file: 0,
            scroll: 0,
            dialog_scroll: 0,
            top: 0,
            page: 10,
            shows_note: false,
            is_searching: false,
            is_waiting: false,
            has_colour,
            has_quit: false,
            asked: (None, None),
            outbox: Vec::new(),
        }
    }

    /// Of the selected checkpoint, once it has arrived.
    pub fn detail(&self) -> Option<&Detail> {
        self.detail.as_ref().filter(|detail| {
            self.timeline.selected().is_some_and(|selected| selected.id == detail.id)
        })
    }

    pub fn selected_file(&self) -> Option<PatchOf> {
        let (checkpoint, file) = (self.timeline.selected()?, self.detail()?.files.get(self.file)?);
        Some(PatchOf {
            checkpoint: checkpoint.id.clone(),
            parent: checkpoint.parent.clone(),
            file: file.clone(),
        })
    }

    /// What to ask the daemon for, now that the selection has come to rest.
    pub fn requests(&mut self) -> Vec<Request> {
        let selected = self.timeline.selected().map(|checkpoint| checkpoint.id.clone());
        if selected != self.asked.0 {
            (self.file, self.scroll, self.asked.0) = (0, 0, selected.clone());
            self.outbox.extend(selected.map(Request::Detail));
        }
        let file = self.selected_file();
        if file != self.asked.1 {
            (self.scroll, self.asked.1) = (0, file.clone());
            self.outbox.extend(file.map(Request::Patch));
        }
        std::mem::take(&mut self.outbox)
    }

    pub fn update(&mut self, message: Message) {
        match message {
            Message::Key(key)
                if key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('c') =>
            {
                self.has_quit = true
            }
            Message::Key(key)
                if self.is_waiting
                    || key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => {}
            Message::Key(key) if self.dialog.is_some() => self.answer(key.code),
            Message::Key(key) if self.is_searching => self.edit_search(key.code),
            Message::Key(key) => self.press(key.code),
            Message::Redraw => {}
            Message::Quit => self.has_quit = true,
            Message::Listed(checkpoints) => self.timeline.replace(checkpoints),
            Message::Put(checkpoint) => self.timeline.put(*checkpoint),
            Message::Detail(detail) => self.detail = Some(*detail),
            Message::Patch(of, lines) => self.patch = Some((of, lines)),
            Message::Dialog(dialog) => {
                (self.dialog, self.dialog_scroll, self.is_waiting) = (Some(dialog), 0, false)
            }
        }
    }

    fn movement(&self, key: KeyCode) -> Option<isize> {
        Some(match key {
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::PageUp => -(self.page as isize),
            KeyCode::PageDown | KeyCode::Char(' ') => self.page as isize,
            KeyCode::Home | KeyCode::Char('g') => isize::MIN,
            KeyCode::End | KeyCode::Char('G') => isize::MAX,
            _ => return None,
        })
    }

    fn answer(&mut self, key: KeyCode) {
        if let Some(by) = self.movement(key) {
            self.dialog_scroll = self.dialog_scroll.saturating_add_signed(by);
        } else if let (Some((action, plan)), KeyCode::Char('y' | 'Y')) =
            (self.dialog.take().and_then(|dialog| dialog.action), key)
        {
            self.ask(Request::Run(action, plan));
        }
    }

    fn ask(&mut self, request: Request) {
        self.is_waiting = true;
        self.outbox.push(request);
    }

    fn edit_search(&mut self, key: KeyCode) {
        let mut search = self.timeline.search.clone();
        match key {
            KeyCode::Char(c) => search.push(c),
            KeyCode::Backspace => drop(search.pop()),
            KeyCode::Esc => search.clear(),
            _ => {}
        }
        self.is_searching = matches!(key, KeyCode::Char(_) | KeyCode::Backspace);
        self.timeline.set_search(search);
    }

    fn press(&mut self, key: KeyCode) {
        if let Some(by) = self.movement(key) {
            let files = self.detail().map_or(0, |detail| detail.files.len());
            let (count, place) = match self.focus {
                Focus::Timeline => (self.timeline.len(), &mut self.timeline.cursor),
                Focus::Files => (files, &mut self.file),
                Focus::Text => (usize::MAX, &mut self.scroll),
            };
            *place = place.saturating_add_signed(by).min(count.saturating_sub(1));
            return;
        }
        match (key, self.focus) {
            (KeyCode::Char('q'), _) => self.has_quit = true,
            (KeyCode::Char('?'), _) => {
                self.dialog = Some(Dialog { title: "Keys".into(), text: HELP.into(), action: None })
            }
            (KeyCode::Char('/'), _) => (self.is_searching, self.focus) = (true, Focus::Timeline),
            (KeyCode::Char('n'), _) => (self.shows_note, self.scroll) = (!self.shows_note, 0),
            (KeyCode::Esc, Focus::Timeline) => self.timeline.set_search(String::new()),
            (KeyCode::Esc, _)
            | (KeyCode::Tab, Focus::Text)
            | (KeyCode::Left | KeyCode::BackTab, Focus::Files) => self.focus = Focus::Timeline,
            (KeyCode::Tab | KeyCode::Right | KeyCode::Enter, Focus::Timeline)
            | (KeyCode::Left | KeyCode::BackTab, Focus::Text) => self.focus = Focus::Files,
            (KeyCode::Tab | KeyCode::Right | KeyCode::Enter, Focus::Files) => {
                self.focus = Focus::Text
            }
            (KeyCode::Char(letter), _) => {
                self.action(letter).into_iter().for_each(|action| self.ask(Request::Plan(action)))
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
            'f' => {
                let PatchOf { checkpoint, parent, file } = self.selected_file()?;
                // Whoever picks a deleted file wants it back.
                Action::Restore(
                    parent.filter(|_| file.status == ChangeStatus::Deleted).unwrap_or(checkpoint),
                    Some(file.path),
                )
            }
            _ => return None,
        })
    }
}
