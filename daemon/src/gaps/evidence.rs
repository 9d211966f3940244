//! What the rules look at.

use std::collections::{BTreeSet, HashMap, HashSet};

use ckpt_api::{Happening, JournalEntry, Note, SessionState, ToolStep, regex, text};
use ckpt_core::history::lines::hunks;
use ckpt_core::model::RelPath;

use super::Where;
use super::paths::Role;
use crate::error::Result;

/// A longer file is data, and a longer line was made by a program.
pub const MAX_TEXT: u64 = 1 << 20;
const MAX_LINE: usize = 1000;

#[derive(Default)]
pub struct Evidence {
    pub(super) edits: Vec<Edit>,
    /// Files that the work made.
    pub new_paths: Vec<RelPath>,
    /// The entries of each directory that got a migration.
    pub migrations: Vec<RelPath>,
    /// New files and directories that are named like backups.
    pub leftovers: BTreeSet<RelPath>,
    /// Oldest first.
    pub commits: Vec<OwnCommit>,
    pub note: Option<Note>,
    pub sessions: Vec<SessionState>,
    pub journal: Vec<JournalEntry>,
}

#[derive(Default)]
pub struct OwnCommit {
    pub id: String,
    pub message: String,
    /// False for somebody else's commit, to which a merge fast-forwarded.
    pub is_own: bool,
    pub is_merge: bool,
    pub paths: Vec<RelPath>,
    pub files: Vec<Versions>,
}

#[derive(Clone, Default)]
pub struct Versions {
    pub path: RelPath,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    /// As it was in commits that were pulled or checked out meanwhile.
    pub inherited: Vec<Vec<u8>>,
}

/// One text file's change. Lines are trimmed, and counted from 0.
pub(super) struct Edit {
    pub path: RelPath,
    /// The file's name, in lower case.
    pub name: String,
    pub role: Role,
    pub old: Vec<String>,
    pub new: Vec<String>,
    pub removed: Vec<usize>,
    /// Without lines that were only moved, or that others wrote.
    pub added: BTreeSet<usize>,
    /// Whether others' commits changed the file too.
    pub is_inherited: bool,
}

impl Evidence {
    pub fn new(versions: Vec<Versions>) -> Self {
        let mut edits: Vec<Edit> = versions.iter().filter_map(Edit::of).collect();
        let mut moved = HashSet::new();
        // A common line is paired first with one that has the same neighbour.
        for reach in [2, 1] {
            let passage =
                |lines: &[String], n: usize| lines[n..lines.len().min(n + reach)].join("\n");
            let mut sources: HashMap<String, Vec<(usize, usize)>> = HashMap::new();
            for (file, edit) in edits.iter().enumerate() {
                for &n in edit.removed.iter().filter(|&&n| !moved.contains(&(file, n))) {
                    sources.entry(passage(&edit.old, n)).or_default().push((file, n));
                }
            }
            for Edit { new, added, .. } in &mut edits {
                added.retain(|&n| {
                    let source = sources.get_mut(&passage(new, n)).and_then(Vec::pop);
                    source.map(|source| moved.insert(source)).is_none()
                });
            }
        }
        Self { edits, ..Self::default() }
    }

    pub fn steps(&self) -> impl Iterator<Item = &ToolStep> {
        self.journal.iter().filter_map(|entry| match &entry.what {
            Happening::Step(step) => Some(&**step),
            _ => None,
        })
    }

    pub(super) fn edits_of(&self, roles: &[Role]) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(|edit| roles.contains(&edit.role))
    }

    /// What was said in commit messages, the note and the journal.
    pub(super) fn statements(&self) -> Vec<(Where, String)> {
        let said = |source: &str, text: &String| (Where::Said(source.into()), text.clone());
        let own = self.commits.iter().filter(|commit| commit.is_own);
        let mut all: Vec<_> =
            own.map(|commit| (Where::Commit(commit.id.clone()), commit.message.clone())).collect();
        let noted = self.note.iter().cloned().flat_map(crate::notes::statements);
        all.extend(noted.map(|(heading, text)| {
            said(&format!("the note, under {}", text::escape(heading)), &text)
        }));
        for session in &self.sessions {
            all.extend(
                session
                    .todos
                    .iter()
                    .filter(|todo| todo.is_open())
                    .map(|todo| said("an open to-do", &todo.text)),
            );
        }
        all.extend(self.journal.iter().filter_map(|entry| match &entry.what {
            Happening::Prompt { text } => Some(said("a prompt", text)),
            Happening::Reply { text } => Some(said("the agent's reply", text)),
            _ => None,
        }));
        all
    }
}

impl Edit {
    /// None for a binary file.
    pub fn of(versions: &Versions) -> Option<Self> {
        let (old, new) = (lines(versions.before.as_deref())?, lines(versions.after.as_deref())?);
        let (removed, mut added) = differences(&old, &new).ok()?;
        for inherited in versions.inherited.iter().filter_map(|bytes| lines(Some(bytes))) {
            let beyond: HashSet<usize> =
                differences(&inherited, &new).ok()?.1.into_iter().collect();
            added.retain(|n| beyond.contains(n));
        }
        added.retain(|&n| !new[n].is_empty() && new[n].len() <= MAX_LINE);
        Some(Self {
            name: String::from_utf8_lossy(versions.path.name()).to_lowercase(),
            role: Role::of(&versions.path, &new),
            path: versions.path.clone(),
            old,
            new,
            removed,
            added: added.into_iter().collect(),
            is_inherited: !versions.inherited.is_empty(),
        })
    }

    pub fn extension(&self) -> &str {
        self.name.rsplit_once('.').map_or("", |(_, extension)| extension)
    }

    pub fn added_lines(&self) -> impl Iterator<Item = (usize, &str)> {
        self.added.iter().map(|&n| (n, self.new[n].as_str()))
    }

    pub fn removed_lines(&self) -> impl Iterator<Item = (usize, &str)> {
        self.removed
            .iter()
            .map(|&n| (n, self.old[n].as_str()))
            .filter(|(_, line)| line.len() <= MAX_LINE)
    }

    /// Rust keeps its tests at the end of the file.
    pub fn tests_from(&self) -> usize {
        self.new.iter().position(|line| line.starts_with("#[cfg(test)]")).unwrap_or(usize::MAX)
    }

    pub fn at(&self, line: usize) -> Where {
        Where::Line(self.path.clone(), line)
    }
}

/// The text of a line's comment, in any common language.
pub(super) fn comment(line: &str) -> Option<&str> {
    let start =
        regex!(r"^(?:\*|;+|%)\s|(?:^|\s)(?://+!?|/\*+|<!--|--\s|#+(?:$|[^\[!{]))").find(line)?;
    let in_string =
        ['"', '`'].iter().any(|&quote| line[..start.start()].matches(quote).count() % 2 == 1);
    let text = line[start.start()..]
        .trim_start_matches([' ', '\t', '*', ';', '%', '/', '!', '<', '-', '#']);
    (!in_string).then(|| text.trim_end_matches(['*', '/', '-', '>', ' ']))
}

pub(super) fn is_comment(line: &str) -> bool {
    regex!(r"^(?://|/\*|\*(?:\s|/|$)|<!--|--\s|#(?:$|[^\[!]))").is_match(line)
}

fn lines(bytes: Option<&[u8]>) -> Option<Vec<String>> {
    let text = text::decode(bytes.unwrap_or_default());
    let lines = || {
        text.replace("\r\n", "\n").split(['\n', '\r']).map(|line| line.trim().to_owned()).collect()
    };
    (!text.contains('\0')).then(lines)
}

/// The lines that only the old side has, and those that only the new has.
fn differences(old: &[String], new: &[String]) -> Result<(Vec<usize>, Vec<usize>)> {
    // A formatter's change of quotes is none.
    let [old, new] = [old, new].map(|lines| lines.join("\n").replace('\'', "\"") + "\n");
    let hunks = hunks(old.as_bytes(), new.as_bytes())?;
    Ok((
        hunks.iter().flat_map(|hunk| hunk.old.clone()).collect(),
        hunks.into_iter().flat_map(|hunk| hunk.new).collect(),
    ))
}
