//! Whether a note is good enough to resume from. The word lists are English, so other languages pass.

use ckpt_api::{Code, Explained, Note};

use super::content::words;
use crate::error::{Error, Result};

/// A next action made of these alone says nothing.
const EMPTY_WORDS: &str = "a an the it this that these those and or with on in from of to up where we i left off more rest remaining \
    some other any all next step steps action task tasks work working thing things stuff bug bugs issue issues problem problems test tests \
    code feature implementation continue keep going carry go proceed resume finish complete do fix wrap pick clean improve implement \
    debug investigate look into as before above later tbd todo none nothing n na etc";
const CARRYING_ON: &str = "continue|continuing|keep working|keep going|keep on|keep debugging|carry on|go on|proceed|resume work";
const UNDIRECTED: &str = "work on|more work";
/// Other ways for a prompt to ask for the last session's work.
const PICKING_UP: &str = "where were we|pick up where|session init|read ai session|weiter|continuer|continúa|continua|продолжай|继续|続けて|계속";
const ENGLISH: [&str; 12] =
    ["the", "use", "used", "chose", "to", "for", "of", "with", "and", "tried", "keep", "instead"];

/// A template's `[what goes here]`, left as it was.
fn is_placeholder(text: &str) -> bool {
    [('[', ']'), ('<', '>')].iter().any(|&(open, close)| {
        text.strip_prefix(open).is_some_and(|rest| rest.find(close) == rest.len().checked_sub(1))
    })
}

/// Whether the words start with one of these phrases, which have `|` between them.
fn opens_with(words: &[String], phrases: &str) -> bool {
    let filler = ["next", "then", "now", "just", "please", "ok", "let", "s"];
    let from = words.iter().take_while(|word| filler.contains(&word.as_str())).count();
    let text = format!("{} ", words[from..].join(" "));
    phrases.split('|').any(|start| text.starts_with(&format!("{start} ")))
}

/// Whether a prompt asks to go on with earlier work, and so is not itself the task.
pub(super) fn carries_on(prompt: &str) -> bool {
    let words = words(prompt);
    words == ["resume"] || opens_with(&words, CARRYING_ON) || opens_with(&words, PICKING_UP)
}

fn is_vague(action: &str) -> bool {
    let words = words(action);
    let only_carries_on = opens_with(&words, CARRYING_ON) || opens_with(&words, UNDIRECTED);
    // "Continue in db.rs:40" and "proceed to run the migration" do say how.
    let says_how = action.contains([':', '`', ';', '\n'])
        || [" by ", " -", " — ", " run "].iter().any(|mark| action.contains(mark))
        || words.windows(2).any(|two| two[0].starts_with("line") && two[1].parse::<u32>().is_ok());
    is_placeholder(action)
        || (only_carries_on && !says_how)
        || words.iter().all(|word| EMPTY_WORDS.split(' ').any(|empty| empty == word))
}

/// Refuses a note that would leave the next session guessing.
pub fn check(note: &Note) -> Result<()> {
    let (fault, mend) = match (note.task.as_deref(), note.next_action.as_deref()) {
        (task, _) if task.is_none_or(is_placeholder) => (
            "it has no task".into(),
            "Give the goal in one sentence, under `# TASK` or with --task",
        ),
        (_, None) => (
            "it has no next action".into(),
            "Give the next step, under `# NEXT ACTION` or with --next",
        ),
        (_, Some(action)) if is_vague(action) => (
            format!("its next action, \"{action}\", is vague"),
            "Name the file and line to edit, or the command to run",
        ),
        _ => return Ok(()),
    };
    Err(Error::new(
        Code::BadNote,
        format!("the note was not stored: {fault}"),
        format!("{mend}; or add --force."),
    ))
}

pub fn warnings(note: &Note, exists: impl Fn(&str) -> bool) -> Vec<String> {
    let is_bare = |item: &&Explained| {
        let words = words(&item.text);
        let is_english = item.text.is_ascii()
            && (words.len() <= 3 || words.iter().any(|word| ENGLISH.contains(&word.as_str())));
        item.reason.is_none() && is_english && words != ["none"]
    };
    let decisions = note
        .decisions
        .iter()
        .filter(is_bare)
        .map(|item| format!("the decision \"{}\" gives no reason", item.text));
    let failures = note
        .failed
        .iter()
        .filter(is_bare)
        .map(|item| format!("the failed approach \"{}\" gives no cause", item.text));
    let missing = note.files_changed.iter().filter_map(|item| {
        let named = [" — ", " - ", " (", ": "]
            .iter()
            .fold(item.as_str(), |text, mark| text.split(mark).next().unwrap_or(text));
        let path =
            named.trim_matches('`').trim_end_matches(|c: char| c == ':' || c.is_ascii_digit());
        let is_a_path = path.contains(['.', '/']) && !path.contains([' ', '*']);
        let is_gone = words(item)
            .iter()
            .any(|word| ["deleted", "removed", "renamed"].contains(&word.as_str()));
        (is_a_path && !is_gone && !exists(path) && !exists(named.trim_matches('`')))
            .then(|| format!("the changed file {named} does not exist"))
    });
    decisions.chain(failures).chain(missing).collect()
}
