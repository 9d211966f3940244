//! Checks that a note is good enough to resume from. The word lists are English, so notes in other
//! languages pass.

use ckpt_api::{Code, Explained, Note};

use super::content::words;
use crate::error::{Error, Result};

/// A next action made of only these words says nothing.
const VAGUE_WORDS: &str = "a an the it this that these those and or with on in from of to up where we i left off more rest remaining \
    some other any all next step steps action task tasks work working thing things stuff bug bugs issue issues problem problems test tests \
    code feature implementation continue keep going carry go proceed resume finish complete do fix wrap pick clean improve implement \
    debug investigate look into as before above later tbd todo none nothing n na etc";
/// Ways to say "go on" without saying how. Phrases are separated by `|`.
const CONTINUE_PHRASES: &str = "continue|continuing|keep working|keep going|keep on|keep debugging|carry on|go on|proceed|resume work";
const WORK_PHRASES: &str = "work on|more work";
/// Other ways for a prompt to ask for the last session's work.
const RESUME_PHRASES: &str = "where were we|pick up where|session init|read ai session|weiter|continuer|continúa|continua|продолжай|继续|続けて|계속";
/// Common words that show a text to be English.
const ENGLISH_WORDS: [&str; 12] =
    ["the", "use", "used", "chose", "to", "for", "of", "with", "and", "tried", "keep", "instead"];

/// Whether the text is an unfilled template such as `[what goes here]`.
fn is_placeholder(text: &str) -> bool {
    [('[', ']'), ('<', '>')].iter().any(|&(open, close)| {
        text.strip_prefix(open).is_some_and(|rest| rest.find(close) == rest.len().checked_sub(1))
    })
}

/// Whether the words start with one of the phrases, after any filler such as "ok, now".
fn starts_with_phrase(words: &[String], phrases: &str) -> bool {
    let filler = ["next", "then", "now", "just", "please", "ok", "let", "s"];
    let from = words.iter().take_while(|word| filler.contains(&word.as_str())).count();
    let text = format!("{} ", words[from..].join(" "));
    phrases.split('|').any(|start| text.starts_with(&format!("{start} ")))
}

/// Whether a prompt asks to go on with earlier work, and so is not itself the task.
pub fn asks_to_continue(prompt: &str) -> bool {
    let words = words(prompt);
    words == ["resume"]
        || starts_with_phrase(&words, CONTINUE_PHRASES)
        || starts_with_phrase(&words, RESUME_PHRASES)
}

fn is_vague(action: &str) -> bool {
    let words = words(action);
    let only_continues =
        starts_with_phrase(&words, CONTINUE_PHRASES) || starts_with_phrase(&words, WORK_PHRASES);
    // "Continue in db.rs:40" and "proceed to run the migration" do say how.
    let says_how = action.contains([':', '`', ';', '\n'])
        || [" by ", " -", " — ", " run "].iter().any(|mark| action.contains(mark))
        || words.windows(2).any(|two| two[0].starts_with("line") && two[1].parse::<u32>().is_ok());
    is_placeholder(action)
        || (only_continues && !says_how)
        || words.iter().all(|word| VAGUE_WORDS.split(' ').any(|empty| empty == word))
}

/// Refuses a note that would leave the next session guessing.
pub fn check(note: &Note) -> Result<()> {
    let refuse = |problem: &str, advice: &str| {
        let message = format!("the note was not stored: {problem}");
        Err(Error::new(Code::BadNote, message, format!("{advice}; or add --force.")))
    };
    if note.task.as_deref().is_none_or(is_placeholder) {
        let advice = "Give the goal in one sentence, under `# TASK` or with --task";
        return refuse("it has no task", advice);
    }
    let Some(action) = &note.next_action else {
        let advice = "Give the next step, under `# NEXT ACTION` or with --next";
        return refuse("it has no next action", advice);
    };
    if is_vague(action) {
        let problem = format!("its next action, \"{action}\", is vague");
        return refuse(&problem, "Name the file and line to edit, or the command to run");
    }
    Ok(())
}

/// The flaws that do not stop a note from being stored.
pub fn warnings(note: &Note, exists: impl Fn(&str) -> bool) -> Vec<String> {
    let mut warnings = Vec::new();
    for item in note.decisions.iter().filter(|item| lacks_reason(item)) {
        warnings.push(format!("the decision \"{}\" gives no reason", item.text));
    }
    for item in note.failed.iter().filter(|item| lacks_reason(item)) {
        warnings.push(format!("the failed approach \"{}\" gives no cause", item.text));
    }
    for item in &note.files_changed {
        // An item may be "`db.rs:40` — added a retry".
        let mut name = item.as_str();
        for separator in [" — ", " - ", " (", ": "] {
            name = name.split(separator).next().unwrap_or(name);
        }
        let unquoted = name.trim_matches('`');
        let path = unquoted.trim_end_matches(|c: char| c == ':' || c.is_ascii_digit());
        let is_path = path.contains(['.', '/']) && !path.contains([' ', '*']);
        let says_gone = |word: &String| matches!(word.as_str(), "deleted" | "removed" | "renamed");
        if is_path && !words(item).iter().any(says_gone) && !exists(path) && !exists(unquoted) {
            warnings.push(format!("the changed file {name} does not exist"));
        }
    }
    warnings
}

/// A reason is only recognised in English, so an item in another language never lacks one.
fn lacks_reason(item: &Explained) -> bool {
    let words = words(&item.text);
    let has_english_word = words.iter().any(|word| ENGLISH_WORDS.contains(&word.as_str()));
    let is_english = item.text.is_ascii() && (words.len() <= 3 || has_english_word);
    item.reason.is_none() && is_english && words != ["none"]
}
