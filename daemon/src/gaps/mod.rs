//! Finds the follow-ups that a piece of work left behind. Values in, values out.
//!
//! To add a category, write a function from [`Evidence`] to [`Finding`]s, and give it a row in [`RULES`].

mod evidence;
mod files;
mod paths;
mod pins;
mod prose;
pub mod requests;
mod schema;
mod secrets;
mod settings;
mod skips;
#[cfg(test)]
mod tests;
mod work_range;

use std::collections::HashSet;

use ckpt_api::Gap;
use ckpt_api::redact::{outgoing, redact};
use ckpt_api::text::{escape, one_line};
use ckpt_core::model::RelPath;
pub use evidence::{Evidence, MAX_TEXT, OwnCommit, Versions};
pub use paths::{backup_of, is_foreign, migration_of};

const MAX_QUOTE: usize = 200;
const MAX_TITLE: usize = 120;

struct Rule {
    category: &'static str,
    find: fn(&Evidence) -> Vec<Finding>,
    area: &'static str,
    /// Starts of words that mark a ticket as being about this kind of thing.
    themes: &'static str,
}

#[rustfmt::skip]
const RULES: [Rule; 10] = [
    Rule { category: "skipped-test", find: skips::skipped_tests, area: "test-cleanup", themes: "skip unskip ignor disabl enabl reenabl flak" },
    Rule { category: "migration-collision", find: schema::colliding_migrations, area: "db-migration", themes: "colli renumber duplicat clash conflict" },
    Rule { category: "hot-fix", find: prose::hot_fixes, area: "merge-audit", themes: "merge hotfix regress" },
    Rule { category: "spec-not-updated", find: schema::undocumented_changes, area: "docs", themes: "doc spec openapi" },
    Rule { category: "config-changed", find: settings::changed_values, area: "config-audit", themes: "audit consumer" },
    Rule { category: "deferred-validation", find: prose::deferred_validations, area: "validation", themes: "verif validat smoke untested" },
    Rule { category: "papered-over-bug", find: prose::papered_over_bugs, area: "tech-debt", themes: "existing preexisting workaround" },
    Rule { category: "leftover-file", find: files::leftovers, area: "cleanup", themes: "remov delet clean leftover" },
    Rule { category: "secret-near-miss", find: secrets::near_misses, area: "security-audit", themes: "secret rotat leak credential token" },
    Rule { category: "hard-pin-changed", find: pins::changed_pins, area: "dependencies", themes: "pin unpin bump upgrad downgrad" },
];

struct Finding {
    at: Where,
    /// What stands there.
    quote: String,
    symptom: String,
    title: String,
    next: Next,
    keywords: Vec<String>,
    /// Tells it from the rule's other findings, and lasts through edits around it.
    identity: String,
}

#[derive(Clone)]
enum Where {
    File(RelPath),
    /// Counted from 0.
    Line(RelPath, usize),
    Commit(String),
    /// A part of the note or the journal.
    Said(String),
}

enum Next {
    Action(String),
    Question(String),
}

pub fn find(evidence: &Evidence) -> Vec<Gap> {
    let mut seen = HashSet::new();
    let found = RULES
        .iter()
        .flat_map(|rule| (rule.find)(evidence).into_iter().map(|finding| gap(rule, finding)));
    found
        .filter(|gap| seen.insert(gap.key.clone()))
        .zip(1..)
        .map(|(gap, number)| Gap { number, ..gap })
        .collect()
}

/// A line of somebody's text as it may be shown and filed.
fn quoted(text: &str, max_bytes: usize) -> String {
    escape(outgoing(&one_line(text), max_bytes))
}

fn gap(rule: &Rule, finding: Finding) -> Gap {
    let Finding { at, quote, symptom, title, next, mut keywords, identity } = finding;
    let (place, file, line, commit) = match at {
        Where::File(path) => (path.to_string(), Some(path), None, None),
        Where::Line(path, n) => (format!("{path}:{}", n + 1), Some(path), Some(n as u64 + 1), None),
        Where::Commit(id) => (format!("commit {id:.7}"), None, None, Some(id)),
        Where::Said(source) => (source, None, None, None),
    };
    let (action, question) = match next {
        Next::Action(text) => (Some(redact(&text)), None),
        Next::Question(text) => (None, Some(redact(&text))),
    };
    keywords.retain(|word| word.len() > 2 && redact(word) == *word);
    // The key is published, so it must not let anyone test a guess at a secret.
    let key = blake3::hash(format!("{}\0{}", rule.category, redact(&identity)).as_bytes());
    Gap {
        number: 0,
        category: rule.category.into(),
        symptom: redact(&symptom),
        title: ckpt_api::redact::head(&one_line(&title), MAX_TITLE),
        signal: redact(&format!("{place}: {quote}")),
        file: file.map(|path| path.to_wire()).filter(|path| redact(&path.path) == path.path),
        line,
        commit,
        labels: vec!["follow-up".into(), rule.area.into()],
        action,
        question,
        key: key.to_hex()[..16].into(),
        keywords,
        themes: rule.themes.split(' ').map(String::from).collect(),
    }
}
