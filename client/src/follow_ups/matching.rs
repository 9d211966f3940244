//! Which tickets a text names, and which a gap or a piece of work is about.

use std::collections::HashSet;

use ckpt_api::{Gap, regex};
use serde::Serialize;

use crate::follow_ups::tracker::{Destination, Provider, Ticket};

pub const GAP_MARKER: &str = "ckpt-gap-";

/// Words that say nothing of what a ticket is about.
const COMMON: &str = "the and for with from that this into when not are was has have its add adds added fix fixes \
    fixed use make update run check remove test tests todo fixme feat chore src lib new old after before";

#[derive(Clone, Debug, Serialize)]
pub struct Match {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub sure: bool,
}

pub fn marker(gap: &Gap) -> String {
    format!("{GAP_MARKER}{}", gap.key)
}

/// The project's tickets that a text names, as the tracker writes them.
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
            let starts = upper
                .match_indices(&format!("{}-", to.project))
                .filter(|(at, _)| !upper[..*at].ends_with(char::is_alphanumeric))
                .collect::<Vec<_>>();
            let keys = starts.into_iter().filter_map(|(at, prefix)| {
                let number =
                    upper[at + prefix.len()..].split(|c: char| !c.is_alphanumeric()).next()?;
                Some(format!("{prefix}{}", number.parse::<u64>().ok()?))
            });
            keys.collect()
        }
    }
}

/// In a branch's name, GitHub has a bare number too: `12-fix-locks`, `fix/12-locks`.
pub fn references_in_branch(to: &Destination, branch: &str) -> Vec<String> {
    let bare = regex!(r"(?:^|/)(\d+)(?:[-_][A-Za-z]|$)")
        .captures(branch)
        .filter(|_| to.provider == Provider::GitHub);
    references(to, branch)
        .into_iter()
        .chain(bare.map(|number| format!("#{}", &number[1])))
        .collect()
}

fn words(text: &str) -> HashSet<String> {
    let lower = text.to_lowercase();
    let all = lower.split(|c: char| !c.is_alphanumeric());
    let telling = all.filter(|word| {
        word.chars().count() > 2 && !COMMON.split_whitespace().any(|common| common == *word)
    });
    telling.map(|word| word.trim_end_matches('s').into()).collect()
}

/// The share of the shorter text's words that the other has too. One word in common is chance.
fn likeness(a: &HashSet<String>, b: &HashSet<String>) -> f64 {
    match a.intersection(b).count() {
        0 | 1 => 0.0,
        shared => shared as f64 / a.len().min(b.len()) as f64,
    }
}

/// Whether a text in lower case has a name, and not just a longer one that it is a part of.
fn mentions(text: &str, name: &str) -> bool {
    let (name, is_part) = (name.to_lowercase(), |c: char| c.is_alphanumeric() || c == '_');
    text.match_indices(&name).any(|(at, _)| {
        !text[..at].ends_with(is_part) && !text[at + name.len()..].starts_with(is_part)
    })
}

/// The open ticket that most likely tracks a gap. It is sure if the ticket was filed for it, if
/// the signal points to the ticket, or if the ticket is about this kind of thing in this very place.
pub fn ticket_for_gap(to: &Destination, gap: &Gap, open: &[Ticket]) -> Option<Match> {
    // A commit names the ticket of its own work, and not that of what it leaves undone.
    let named = if gap.commit.is_none() { references(to, &gap.signal) } else { Vec::new() };
    // `TODO(#12)` and "see #12" hand it to that ticket. "Broken by #12" does not.
    let pointers = regex!(
        r"(?i)(?:\b(?:todo|fixme|xxx)\W{1,3}|\b(?:see|tracked (?:in|by|at)|ticket|issue:)\s*)\S+"
    )
    .find_iter(&gap.signal);
    let pointed: Vec<String> = pointers
        .flat_map(|pointer| references(to, pointer.as_str()))
        .filter(|id| named.contains(id))
        .collect();
    let path = gap.file.as_ref().map(|file| file.path.as_str());
    let gist = words(gap.title.split_once(": ").map_or(&gap.title, |(_, rest)| rest));
    let scored = open.iter().filter_map(|ticket| {
        let text = format!("{}\n{}", ticket.title, ticket.body).to_lowercase();
        if text.contains(GAP_MARKER) && !named.contains(&ticket.ticket) {
            return text.contains(&marker(gap)).then_some((4, ticket));
        }
        let has_path = path.is_some_and(|path| mentions(&text, path));
        let has_file = path
            .and_then(|path| path.rsplit('/').next())
            .is_some_and(|name| name.len() > 3 && mentions(&text, name));
        let has_keyword = gap.keywords.iter().any(|keyword| mentions(&text, keyword));
        // A plain word may turn up anywhere. A name such as `test_lock` does not.
        let has_name = gap.keywords.iter().any(|keyword| {
            keyword.contains(|c: char| !c.is_lowercase()) && mentions(&text, keyword)
        });
        let has_theme = text
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| gap.themes.iter().any(|theme| word.starts_with(theme)));
        let is_specific = has_name || (has_path && (has_keyword || gap.keywords.is_empty()));
        let score =
            if pointed.contains(&ticket.ticket) || ticket.title.eq_ignore_ascii_case(&gap.title) {
                3
            } else if has_theme && is_specific {
                2
            } else if named.contains(&ticket.ticket)
                || has_file
                || has_name
                || (has_keyword && has_theme)
                || likeness(&gist, &words(&ticket.title)) >= 0.6
            {
                1
            } else {
                return None;
            };
        Some((score, ticket))
    });
    scored
        .rev()
        .max_by_key(|(score, _)| *score)
        .map(|(score, ticket)| Match { ticket: ticket.clone(), sure: score > 1 })
}

/// The open ticket whose title is most like a piece of work that names none.
pub fn ticket_like<'a>(work: &str, open: &'a [Ticket]) -> Option<&'a Ticket> {
    let work = words(work);
    let scored = open.iter().map(|ticket| (likeness(&work, &words(&ticket.title)), ticket));
    scored
        .filter(|(score, _)| *score >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, ticket)| ticket)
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
        let (github, jira) = (to(Provider::GitHub, "o/r"), to(Provider::Jira, "CK"));
        let text = "Fix #1 (GH-2), o/r#3, x/y#4, https://github.com/o/r/issues/5, &#39; #6a6a6a";
        assert_eq!(references(&github, text), ["#1", "#2", "#3", "#5"]);
        assert_eq!(references_in_branch(&github, "fix/12-locks"), ["#12"]);
        assert_eq!(references_in_branch(&github, "release/2024-01-05"), [""; 0]);
        assert_eq!(references_in_branch(&jira, "ann/ck-7_locks-LOCK-8-CK-9x"), ["CK-7"]);
    }
}
