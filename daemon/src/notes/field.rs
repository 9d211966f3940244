//! A note's fields, and the names that each format gives them.

use ckpt_api::{Explained, MemoryUpdate, Note, OpenDecision, Todo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Topic,
    Intent,
    Task,
    Status,
    Done,
    Decisions,
    Failed,
    Blocker,
    NextAction,
    FurtherActions,
    OpenDecisions,
    KeyContext,
    Ids,
    FilesChanged,
    FilesNotWritten,
    OpenThreads,
    MemoryUpdates,
    Todos,
    SessionLength,
}

/// Each field's names, separated by `|`. The first is its heading in a format that has none for it.
pub const FIELDS: [(Field, &str); 19] = [
    (Field::Topic, "Topic"),
    (Field::Intent, "Intent|session intent"),
    (Field::Task, "Task|current task"),
    (Field::Status, "Status"),
    (Field::Done, "Done|accomplished|what was accomplished|where we are"),
    (Field::Decisions, "Decisions|decision"),
    (Field::Failed, "Failed|failed approaches|tried|rejected"),
    (Field::Blocker, "Blocker|current blocker|blockers|blocked"),
    (Field::NextAction, "Next action|next|next step|next step resume here|next session"),
    (Field::FurtherActions, "Further actions|next actions|next steps|what's next|then"),
    (Field::OpenDecisions, "Open decisions"),
    (
        Field::KeyContext,
        "Key context|context|relevant context|files context|loaded context that matters",
    ),
    (Field::Ids, "Key variables/IDs|ids"),
    (
        Field::FilesChanged,
        "Files changed|changed files|changes|what changed|files|files modified this session\
         |files modified this session durable",
    ),
    (
        Field::FilesNotWritten,
        "Files not yet written|files not written|files modified this session not yet written\
         |files modified this session not yet written flush before resuming",
    ),
    (Field::OpenThreads, "Open threads"),
    (Field::MemoryUpdates, "Memory updates"),
    (Field::Todos, "To-dos|todo"),
    (Field::SessionLength, "Session length|session duration"),
];

/// What comes between a statement and its reason, and whether the reason includes it.
const REASON_SEPARATORS: [(&str, bool); 11] = [
    (" because ", false),
    (" — ", false),
    (" – ", false),
    (" - ", false),
    (" -- ", false),
    (": ", false),
    (" since ", false),
    (" so that ", true),
    (" due to ", true),
    (" to avoid ", true),
    (" (", true),
];

/// A name without its letter case, punctuation or leading number.
pub fn normalize(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .skip_while(char::is_ascii_digit)
        .flat_map(char::to_lowercase)
        .collect()
}

fn explained(text: String) -> Explained {
    let reason = REASON_SEPARATORS.iter().find_map(|&(separator, is_included)| {
        let skipped = if is_included { " ".len() } else { separator.len() };
        Some(text[text.find(separator)? + skipped..].to_owned())
    });
    Explained { text, reason }
}

impl Field {
    pub fn named(name: &str) -> Option<Self> {
        let name = normalize(name);
        let has_name = |names: &str| names.split('|').any(|known| normalize(known) == name);
        FIELDS.iter().find(|(_, names)| has_name(names)).map(|(field, _)| *field)
    }

    pub fn heading(self) -> &'static str {
        let names = FIELDS.iter().find(|(field, _)| *field == self).map_or("", |(_, names)| names);
        names.split('|').next().unwrap_or(names)
    }

    /// The columns of a field that is a table.
    pub fn columns(self) -> Option<[&'static str; 3]> {
        match self {
            Self::OpenDecisions => Some(["Question", "Options", "Impact"]),
            Self::MemoryUpdates => Some(["Memory File", "Type", "What Was Saved"]),
            _ => None,
        }
    }

    /// None unless the field is a single text.
    pub fn text_mut(self, note: &mut Note) -> Option<&mut Option<String>> {
        Some(match self {
            Self::Topic => &mut note.topic,
            Self::Intent => &mut note.intent,
            Self::Task => &mut note.task,
            Self::Status => &mut note.status,
            Self::Blocker => &mut note.blocker,
            Self::NextAction => &mut note.next_action,
            Self::SessionLength => &mut note.session_length,
            _ => return None,
        })
    }

    fn list_mut(self, note: &mut Note) -> Option<&mut Vec<String>> {
        Some(match self {
            Self::Done => &mut note.done,
            Self::FurtherActions => &mut note.further_actions,
            Self::KeyContext => &mut note.key_context,
            Self::Ids => &mut note.ids,
            Self::FilesChanged => &mut note.files_changed,
            Self::FilesNotWritten => &mut note.files_not_written,
            Self::OpenThreads => &mut note.open_threads,
            _ => return None,
        })
    }

    pub fn is_text(self) -> bool {
        self.text_mut(&mut Note::default()).is_some()
    }

    /// Adds an item. A table's row is written `a | b | c`, and a to-do may start with `[x]`.
    pub fn add(self, note: &mut Note, item: &str) {
        let item = item.trim().to_owned();
        if item.is_empty() {
            return;
        }
        if let Some(text) = self.text_mut(note) {
            *text = Some(text.take().map_or(item.clone(), |earlier| format!("{earlier}\n{item}")));
        } else if let Some(list) = self.list_mut(note) {
            list.push(item);
        } else {
            let [a, b, c] = cells(&item);
            match self {
                Self::Decisions => note.decisions.push(explained(item)),
                Self::Failed => note.failed.push(explained(item)),
                Self::OpenDecisions => {
                    note.open_decisions.push(OpenDecision { question: a, options: b, impact: c })
                }
                Self::MemoryUpdates => {
                    note.memory_updates.push(MemoryUpdate { file: a, kind: b, content: c })
                }
                _ => note.todos.push(parse_todo(&item)),
            }
        }
    }

    /// Takes its items out of a note, in the form that [`Field::add`] reads.
    pub fn take(self, note: &mut Note) -> Vec<String> {
        if let Some(text) = self.text_mut(note) {
            return text.take().into_iter().collect();
        } else if let Some(list) = self.list_mut(note) {
            return std::mem::take(list);
        }
        match self {
            Self::Decisions => note.decisions.drain(..).map(|item| item.text).collect(),
            Self::Failed => note.failed.drain(..).map(|item| item.text).collect(),
            Self::OpenDecisions => {
                let items = note.open_decisions.drain(..);
                items.map(|item| row([&item.question, &item.options, &item.impact])).collect()
            }
            Self::MemoryUpdates => {
                let items = note.memory_updates.drain(..);
                items.map(|item| row([&item.file, &item.kind, &item.content])).collect()
            }
            _ => note.todos.drain(..).map(|todo| checklist_item(&todo)).collect(),
        }
    }
}

/// Joins cells as `a | b | c`. [`cells`] reads that back.
pub fn row(cells: [&str; 3]) -> String {
    cells.map(|cell| cell.replace('|', "\\|").replace('\n', "<br>")).join(" | ")
}

fn cells(row: &str) -> [String; 3] {
    // A NUL stands for each escaped bar while the row is split.
    let masked = row.replace("\\|", "\0");
    let mut cells =
        masked.splitn(3, '|').map(|cell| cell.trim().replace('\0', "|").replace("<br>", "\n"));
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}

pub fn checklist_item(todo: &Todo) -> String {
    match todo.status.as_deref() {
        Some("completed") => format!("[x] {}", todo.text),
        None | Some("pending") => format!("[ ] {}", todo.text),
        Some(status) => format!("[ ] {} ({status})", todo.text),
    }
}

fn parse_todo(item: &str) -> Todo {
    let ticked = item.strip_prefix("[x]").or(item.strip_prefix("[X]"));
    let text = ticked.or(item.strip_prefix("[ ]")).unwrap_or(item).trim();
    let marked = ["in_progress", "blocked", "cancelled"]
        .into_iter()
        .find_map(|status| Some((text.strip_suffix(&format!(" ({status})"))?, status)));
    let (text, status) =
        marked.unwrap_or((text, if ticked.is_some() { "completed" } else { "pending" }));
    Todo { id: None, text: text.into(), status: Some(status.into()) }
}
