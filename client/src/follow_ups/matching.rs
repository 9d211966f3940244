//! Finds the tickets that a text refers to, and the ticket that matches a gap or a piece of work.

use std::collections::HashSet;

use ckpt_api::{Gap, regex};
use serde::Serialize;

use super::tracker::{Destination, Provider, Ticket};

pub const GAP_MARKER: &str = "ckpt-gap-";

/// Words that say nothing of what a ticket is about.
const STOP_WORDS: &str = "the and for with from that this into when not are was has have its add adds added fix fixes \
    fixed use make update run check remove test tests todo fixme feat chore src lib new old after before";

#[derive(Clone, Debug, Serialize)]
pub struct Match {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub sure: bool,
}

/// How well a ticket matches a gap, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Possible,
    SameSubject,
    Explicit,
    FiledForGap,
}

/// The word that identifies a gap in the body of the ticket that was filed for it.
pub fn marker(gap: &Gap) -> String {
    format!("{GAP_MARKER}{}", gap.key)
}

/// The ids of the project's tickets that a text refers to, in the tracker's own form.
pub fn references(to: &Destination, text: &str) -> Vec<String> {
    let is_ours =
        |project: regex_lite::Match<'_>| project.as_str().eq_ignore_ascii_case(&to.project);
    match to.provider {
        Provider::GitHub => regex!(
            r"(?i)([\w.-]+/[\w.-]+)(?:#|/issues/)(\d+)\b|(?:^|[^\w&])(?:#|gh-|issue[ -]?)(\d+)\b"
        )
        .captures_iter(text)
        .filter(|parts| parts.get(1).is_none_or(is_ours))
        .filter_map(|parts| {
            Some(format!("#{}", parts.get(2).or(parts.get(3))?.as_str().parse::<u64>().ok()?))
        })
        .collect(),
        _ => {
            let upper = text.to_uppercase();
            let prefix = format!("{}-", to.project);
            let key_at = |at: usize| {
                let number =
                    upper[at + prefix.len()..].split(|c: char| !c.is_alphanumeric()).next()?;
                Some(format!("{prefix}{}", number.parse::<u64>().ok()?))
            };
            let starts = upper.match_indices(&prefix).map(|(at, _)| at);
            starts
                .filter(|&at| !upper[..at].ends_with(char::is_alphanumeric))
                .filter_map(key_at)
                .collect()
        }
    }
}

/// Like [`references`], but for GitHub a bare number counts too: `12-fix-locks`, `fix/12-locks`.
pub fn references_in_branch(to: &Destination, branch: &str) -> Vec<String> {
    let mut found = references(to, branch);
    if to.provider == Provider::GitHub
        && let Some(number) = regex!(r"(?:^|/)(\d+)(?:[-_][A-Za-z]|$)").captures(branch)
    {
        found.push(format!("#{}", &number[1]));
    }
    found
}

fn words(text: &str) -> HashSet<String> {
    let lower = text.to_lowercase();
    let all = lower.split(|c: char| !c.is_alphanumeric());
    let significant = all.filter(|word| {
        word.chars().count() > 2 && !STOP_WORDS.split_whitespace().any(|common| common == *word)
    });
    significant.map(|word| word.trim_end_matches('s').into()).collect()
}

/// The fraction of the smaller set's words that are in both. A single shared word counts as none.
fn similarity(a: &HashSet<String>, b: &HashSet<String>) -> f64 {
    match a.intersection(b).count() {
        0 | 1 => 0.0,
        shared => shared as f64 / a.len().min(b.len()) as f64,
    }
}

/// Whether a lower-case text contains `name` as a whole word.
fn mentions(text: &str, name: &str) -> bool {
    let name = name.to_lowercase();
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(&name).any(|(at, _)| {
        !text[..at].ends_with(is_part) && !text[at + name.len()..].starts_with(is_part)
    })
}

/// The open ticket that most likely tracks a gap. The match is `sure` if the ticket was filed for
/// the gap, has its title, is pointed to by its signal, or shares both its category and its place.
pub fn ticket_for_gap(to: &Destination, gap: &Gap, open: &[Ticket]) -> Option<Match> {
    // A ticket in a commit message is about the commit's work, not about what it left undone.
    let named = if gap.commit.is_none() { references(to, &gap.signal) } else { Vec::new() };
    // `TODO(#12)` and "see #12" say that the ticket tracks the gap. "Broken by #12" does not.
    let pointers = regex!(
        r"(?i)(?:\b(?:todo|fixme|xxx)\W{1,3}|\b(?:see|tracked (?:in|by|at)|ticket|issue:)\s*)\S+"
    )
    .find_iter(&gap.signal);
    let pointed: Vec<String> = pointers
        .flat_map(|pointer| references(to, pointer.as_str()))
        .filter(|id| named.contains(id))
        .collect();
    let path = gap.file.as_ref().map(|file| file.path.as_str());
    let title_words = words(gap.title.split_once(": ").map_or(&gap.title, |(_, rest)| rest));
    let scored = open.iter().filter_map(|ticket| {
        let text = format!("{}\n{}", ticket.title, ticket.body).to_lowercase();
        if text.contains(GAP_MARKER) && !named.contains(&ticket.ticket) {
            return text.contains(&marker(gap)).then_some((Strength::FiledForGap, ticket));
        }
        let has_path = path.is_some_and(|path| mentions(&text, path));
        let has_file = path
            .and_then(|path| path.rsplit('/').next())
            .is_some_and(|name| name.len() > 3 && mentions(&text, name));
        let has_keyword = gap.keywords.iter().any(|keyword| mentions(&text, keyword));
        // An ordinary word may be in any ticket by chance, unlike a name such as `test_lock`.
        let has_name = gap.keywords.iter().any(|keyword| {
            keyword.contains(|c: char| !c.is_lowercase()) && mentions(&text, keyword)
        });
        let has_theme = text
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| gap.themes.iter().any(|theme| word.starts_with(theme)));
        let is_specific = has_name || (has_path && (has_keyword || gap.keywords.is_empty()));
        let score =
            if pointed.contains(&ticket.ticket) || ticket.title.eq_ignore_ascii_case(&gap.title) {
                Strength::Explicit
            } else if has_theme && is_specific {
                Strength::SameSubject
            } else if named.contains(&ticket.ticket)
                || has_file
                || has_name
                || (has_keyword && has_theme)
                || similarity(&title_words, &words(&ticket.title)) >= 0.6
            {
                Strength::Possible
            } else {
                return None;
            };
        Some((score, ticket))
    });
    // Reversed, because `max_by_key` returns the last of equals and the first is wanted.
    let (score, ticket) = scored.rev().max_by_key(|(score, _)| *score)?;
    Some(Match { ticket: ticket.clone(), sure: score > Strength::Possible })
}

/// The open ticket whose title is most similar to a description of some work.
pub fn similar_ticket<'a>(work: &str, open: &'a [Ticket]) -> Option<&'a Ticket> {
    let work = words(work);
    let scored = open.iter().map(|ticket| (similarity(&work, &words(&ticket.title)), ticket));
    let (score, ticket) = scored.max_by(|(a, _), (b, _)| a.total_cmp(b))?;
    (score >= 0.5).then_some(ticket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_projects_tickets_are_references() {
        let to = |provider, project: &str| Destination {
            provider,
            project: project.into(),
            url: String::new(),
            settings: Default::default(),
        };
        let github = to(Provider::GitHub, "o/r");
        let jira = to(Provider::Jira, "CK");
        let text = "Fix #1 (GH-2), o/r#3, x/y#4, https://github.com/o/r/issues/5, &#39; #6a6a6a";
        assert_eq!(references(&github, text), ["#1", "#2", "#3", "#5"]);
        assert_eq!(references_in_branch(&github, "fix/12-locks"), ["#12"]);
        assert_eq!(references_in_branch(&github, "release/2024-01-05"), [""; 0]);
        assert_eq!(references_in_branch(&jira, "ann/ck-7_locks-LOCK-8-CK-9x"), ["CK-7"]);
    }
}
