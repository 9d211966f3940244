//! What the rules look at.

use std::collections::{BTreeSet, HashMap, HashSet};

use ckpt_api::{Happening, JournalEntry, Note, SessionState, ToolStep, regex, text};
use ckpt_core::history::lines::hunks;
use ckpt_core::model::RelPath;

use super::finding::Location;
use super::paths::{Role, lowercase_name};

/// A longer file is taken for data.
pub const MAX_FILE_BYTES: u64 = 1 << 20;
/// A longer line is taken to be generated.
const MAX_LINE_BYTES: usize = 1000;

/// The [`Location::Statement`] of a prompt.
pub const PROMPT: &str = "a prompt";

#[derive(Default)]
pub struct Evidence {
    pub edits: Vec<Edit>,
    /// Files that the work made.
    pub new_paths: Vec<RelPath>,
    /// The entries of each directory that got a migration.
    pub migrations: Vec<RelPath>,
    /// New files and directories that are named like backups.
    pub leftovers: BTreeSet<RelPath>,
    /// Oldest first.
    pub commits: Vec<WorkCommit>,
    pub note: Option<Note>,
    pub sessions: Vec<SessionState>,
    pub journal: Vec<JournalEntry>,
}

#[derive(Default)]
pub struct WorkCommit {
    pub id: String,
    pub message: String,
    /// False for somebody else's commit, to which a merge fast-forwarded.
    pub is_own: bool,
    pub is_merge: bool,
    pub paths: Vec<RelPath>,
    pub files: Vec<Versions>,
}

/// One file's content before and after the work. None where it did not exist.
#[derive(Clone, Default)]
pub struct Versions {
    pub path: RelPath,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    /// Its content in commits that were pulled or checked out meanwhile.
    pub inherited: Vec<Vec<u8>>,
}

/// One text file's change. Lines are trimmed, and counted from 0.
pub struct Edit {
    pub path: RelPath,
    /// The file's name, in lower case.
    pub name: String,
    pub role: Role,
    pub old: Vec<String>,
    pub new: Vec<String>,
    pub removed: Vec<usize>,
    /// Excludes lines that were only moved, and lines that others wrote.
    pub added: BTreeSet<usize>,
    /// Whether others' commits changed the file too.
    pub is_inherited: bool,
}

impl Evidence {
    pub fn new(versions: Vec<Versions>) -> Self {
        let mut edits: Vec<Edit> = versions.iter().filter_map(Edit::of).collect();
        exclude_moved_lines(&mut edits);
        Self { edits, ..Self::default() }
    }

    /// Whether an agent's tool call changed a file. An agent's skips and TODOs are reported more
    /// readily than a person's, who knows of their own.
    pub fn is_agents_edit(&self, edit: &Edit) -> bool {
        let path = edit.path.to_wire();
        self.steps().flat_map(|step| &step.changes).any(|change| change.path == path)
    }

    pub fn steps(&self) -> impl Iterator<Item = &ToolStep> {
        self.journal.iter().filter_map(|entry| match &entry.what {
            Happening::Step(step) => Some(&**step),
            _ => None,
        })
    }

    pub fn edits_of(&self, roles: &[Role]) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(|edit| roles.contains(&edit.role))
    }

    /// What was said in commit messages, the note and the journal.
    pub fn statements(&self) -> Vec<(Location, String)> {
        let mut all = Vec::new();
        for commit in self.commits.iter().filter(|commit| commit.is_own) {
            all.push((Location::Commit(commit.id.clone()), commit.message.clone()));
        }
        let mut add =
            |source: &str, text: &str| all.push((Location::Statement(source.into()), text.into()));
        for (heading, text) in self.note.iter().cloned().flat_map(crate::notes::statements) {
            add(&format!("the note, under {}", text::escape(heading)), &text);
        }
        let todos = self.sessions.iter().flat_map(|session| &session.todos);
        for todo in todos.filter(|todo| todo.is_open()) {
            add("an open to-do", &todo.text);
        }
        for entry in &self.journal {
            match &entry.what {
                Happening::Prompt { text } => add(PROMPT, text),
                Happening::Reply { text } => add("the agent's reply", text),
                _ => {}
            }
        }
        all
    }
}

/// Pairs added lines with equal removed ones in any file, and no longer counts them as added.
fn exclude_moved_lines(edits: &mut [Edit]) {
    let mut paired = HashSet::new();
    // The first pass compares the next line too, so that a common line finds its real source.
    for length in [2, 1] {
        let passage = |lines: &[String], n: usize| lines[n..lines.len().min(n + length)].join("\n");
        let mut sources: HashMap<String, Vec<(usize, usize)>> = HashMap::new();
        for (file, edit) in edits.iter().enumerate() {
            for &n in edit.removed.iter().filter(|&&n| !paired.contains(&(file, n))) {
                sources.entry(passage(&edit.old, n)).or_default().push((file, n));
            }
        }
        for Edit { new, added, .. } in edits.iter_mut() {
            added.retain(|&n| {
                let source = sources.get_mut(&passage(new, n)).and_then(Vec::pop);
                paired.extend(source);
                source.is_none()
            });
        }
    }
}

impl Edit {
    /// None for a binary file.
    pub fn of(versions: &Versions) -> Option<Self> {
        let old = lines(versions.before.as_deref())?;
        let new = lines(versions.after.as_deref())?;
        let (removed, mut added) = changed_lines(&old, &new)?;
        for inherited in versions.inherited.iter().filter_map(|bytes| lines(Some(bytes))) {
            let (_, not_inherited) = changed_lines(&inherited, &new)?;
            added.retain(|n| not_inherited.contains(n));
        }
        added.retain(|&n| !new[n].is_empty() && new[n].len() <= MAX_LINE_BYTES);
        Some(Self {
            name: lowercase_name(&versions.path),
            role: Role::of(&versions.path, &new),
            path: versions.path.clone(),
            old,
            new,
            removed,
            added,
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
        let lines = self.removed.iter().map(|&n| (n, self.old[n].as_str()));
        lines.filter(|(_, line)| line.len() <= MAX_LINE_BYTES)
    }

    /// The line where a Rust file's tests begin. They are taken to run to its end.
    pub fn tests_start(&self) -> usize {
        self.new.iter().position(|line| line.starts_with("#[cfg(test)]")).unwrap_or(usize::MAX)
    }

    pub fn at(&self, line: usize) -> Location {
        Location::Line(self.path.clone(), line)
    }
}

/// The text of a line's comment, in any common language.
pub fn comment(line: &str) -> Option<&str> {
    // `*`, `;` or `%` at the start, or `//`, `/*`, `<!--`, `--` or `#` after any space.
    let marker = regex!(r"^(?:\*|;+|%)\s|(?:^|\s)(?://+!?|/\*+|<!--|--\s|#+(?:$|[^\[!{]))");
    let (code, rest) = line.split_at(marker.find(line)?.start());
    let in_string = ['"', '`'].iter().any(|&quote| code.matches(quote).count() % 2 == 1);
    let text = rest.trim_start_matches([' ', '\t', '*', ';', '%', '/', '!', '<', '-', '#']);
    (!in_string).then(|| text.trim_end_matches(['*', '/', '-', '>', ' ']))
}

/// Whether the whole line is a comment. `#[` and `#!` start none.
pub fn is_comment(line: &str) -> bool {
    regex!(r"^(?://|/\*|\*(?:\s|/|$)|<!--|--\s|#(?:$|[^\[!]))").is_match(line)
}

/// A text's trimmed lines. None if it is binary.
fn lines(bytes: Option<&[u8]>) -> Option<Vec<String>> {
    let text = text::decode(bytes.unwrap_or_default()).replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).map(|line| line.trim().to_owned());
    (!text.contains('\0')).then(|| lines.collect())
}

/// The lines that only the old side has, and those that only the new side has.
fn changed_lines(old: &[String], new: &[String]) -> Option<(Vec<usize>, BTreeSet<usize>)> {
    // A formatter's switch between single and double quotes is not a change.
    let [old, new] = [old, new].map(|lines| lines.join("\n").replace('\'', "\"") + "\n");
    let hunks = hunks(old.as_bytes(), new.as_bytes()).ok()?;
    let removed = hunks.iter().flat_map(|hunk| hunk.old.clone()).collect();
    Some((removed, hunks.into_iter().flat_map(|hunk| hunk.new).collect()))
}
