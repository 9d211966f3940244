//! The rules that find gaps. After changing one, measure its noise with `scripts/gap_noise`.
//!
//! To add a category, write a function from [`Evidence`] to [`Finding`]s, and add it to [`RULES`].

mod config;
mod leftovers;
mod pins;
mod prose;
mod schema;
mod secrets;
mod skips;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use ckpt_api::Gap;
use ckpt_api::redact::redact;
use ckpt_api::text::one_line;

use super::evidence::Evidence;
use super::finding::{Finding, Location, NextStep};

const MAX_TITLE: usize = 120;

struct Rule {
    category: &'static str,
    find: fn(&Evidence) -> Vec<Finding>,
    /// The label of its tickets.
    area: &'static str,
    /// Word stems that show an existing ticket to be about this category.
    themes: &'static str,
}

#[rustfmt::skip]
const RULES: [Rule; 11] = [
    Rule { category: "skipped-test", find: skips::skipped_tests, area: "test-cleanup", themes: "skip unskip ignor disabl enabl reenabl flak" },
    Rule { category: "migration-collision", find: schema::colliding_migrations, area: "db-migration", themes: "colli renumber duplicat clash conflict" },
    Rule { category: "hot-fix", find: prose::hot_fixes, area: "merge-audit", themes: "merge hotfix regress" },
    Rule { category: "spec-not-updated", find: schema::undocumented_changes, area: "docs", themes: "doc spec openapi" },
    Rule { category: "config-changed", find: config::changed_values, area: "config-audit", themes: "audit consumer" },
    Rule { category: "deferred-validation", find: prose::deferred_validations, area: "validation", themes: "verif validat smoke untested" },
    Rule { category: "papered-over-bug", find: prose::papered_over_bugs, area: "tech-debt", themes: "existing preexisting workaround" },
    Rule { category: "leftover-file", find: leftovers::backups, area: "cleanup", themes: "remov delet clean leftover" },
    Rule { category: "secret-near-miss", find: secrets::near_misses, area: "security-audit", themes: "secret rotat leak credential token" },
    Rule { category: "hard-pin-changed", find: pins::changed_pins, area: "dependencies", themes: "pin unpin bump upgrad downgrad" },
    Rule { category: "todo", find: skips::agents_todos, area: "tech-debt", themes: "todo fixme" },
];

pub fn find(evidence: &Evidence) -> Vec<Gap> {
    let mut keys = HashSet::new();
    let mut gaps = Vec::new();
    let mut places = Vec::new();
    for rule in &RULES {
        let mut findings = (rule.find)(evidence);
        // A TODO that another rule has explained is one gap, and not two.
        findings.retain(|finding| rule.category != "todo" || !places.contains(&finding.at));
        places.extend(findings.iter().map(|finding| finding.at.clone()));
        gaps.extend(findings.into_iter().map(|finding| to_gap(rule, finding)));
    }
    gaps.retain(|gap| keys.insert(gap.key.clone()));
    gaps.into_iter().zip(1..).map(|(gap, number)| Gap { number, ..gap }).collect()
}

fn to_gap(rule: &Rule, finding: Finding) -> Gap {
    let Finding { at, quote, symptom, title, next, mut keywords, identity } = finding;
    let (place, file, line, commit) = match at {
        Location::File(path) => (path.to_string(), Some(path), None, None),
        Location::Line(path, n) => {
            (format!("{path}:{}", n + 1), Some(path), Some(n as u64 + 1), None)
        }
        Location::Commit(id) => (format!("commit {id:.7}"), None, None, Some(id)),
        Location::Statement(source) => (source, None, None, None),
    };
    let (action, question) = match next {
        NextStep::Action(text) => (Some(redact(&text)), None),
        NextStep::Question(text) => (None, Some(redact(&text))),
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
