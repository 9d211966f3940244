//! Tests that were skipped with a TODO or by an agent, and an agent's other TODOs.

use std::collections::{BTreeSet, HashMap};

use ckpt_api::regex;
use regex_lite::Regex;

use crate::gaps::evidence::{Edit, Evidence, comment, is_comment};
use crate::gaps::finding::{Finding, MAX_QUOTE, NextStep, quoted};
use crate::gaps::paths::Role;

/// How many lines from a skip its TODO may be.
const MAX_TODO_DISTANCE: usize = 4;

struct Language {
    /// Matches a line that skips a test.
    skip: &'static Regex,
    /// Matches a line that declares a test. The first group is its name.
    test: &'static Regex,
}

fn language(extension: &str) -> Option<Language> {
    let (skip, test) = match extension {
        "rs" => (
            regex!(r"^(?:#\[[^\]]*\]\s*)*#\[(?:ignore\b|cfg_attr\(.*\bignore\b)"),
            regex!(r"\bfn\s+(\w+)"),
        ),
        "py" => (
            regex!(
                r"^(?:@(?:\w+\.)*(?:skip(?:if|If|Unless)?|xfail|expectedFailure)\b|(?:pytestmark\s*=\s*)?pytest\.(?:mark\.)?(?:skip(?:if)?|xfail)\b|self\.skipTest\(|raise (?:unittest\.)?SkipTest)"
            ),
            regex!(r"^(?:(?:async\s+)?def|class)\s+(\w+)"),
        ),
        "js" | "jsx" | "ts" | "tsx" | "mjs" | "cjs" | "mts" | "cts" => (
            regex!(
                r"^(?:await\s+)?(?:(?:describe|it|test|context|suite|t)(?:\.\w+)*\.(?:skip|fixme)\b|x(?:it|describe|test|context)\s*[(.]|this\.skip\()"
            ),
            regex!(r#"\bx?(?:describe|it|test|context|suite)[\w.]*\(\s*["'`]([^"'`]+)"#),
        ),
        "go" => (
            regex!(r"(?:^|\{\s*)[\w.()]+\.Skip(?:f|Now)?\("),
            regex!(r"^func\s+(?:\([^)]*\)\s*)?(\w+)"),
        ),
        "java" | "kt" => (
            regex!(
                r"^(?:@\w+\s+)*@(?:[\w.]+\.)?(?:Disabled|Ignore)\b|^@Test\(.*enabled\s*=\s*false"
            ),
            regex!(r"\b(?:void|class|fun)\s+(\w+)"),
        ),
        _ => return None,
    };
    Some(Language { skip, test })
}

pub fn skipped_tests(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for edit in evidence.edits_of(&[Role::Product, Role::Test, Role::Example]) {
        let Some(language) = language(edit.extension()) else { continue };
        let near = |&n: &usize| {
            n.saturating_sub(MAX_TODO_DISTANCE)..edit.new.len().min(n + MAX_TODO_DISTANCE + 1)
        };
        let candidates: BTreeSet<usize> = edit.added.iter().flat_map(near).collect();
        for skip in candidates.into_iter().filter(|&n| language.skip.is_match(&edit.new[n])) {
            let todo = todo_of(&edit.new, skip);
            let is_gap = match todo {
                Some(todo) => edit.added.contains(&todo) || edit.added.contains(&skip),
                None => edit.added.contains(&skip) && evidence.is_agents_edit(edit),
            };
            if is_gap {
                findings.push(finding(edit, &language, skip, todo));
            }
        }
    }
    // Two classes may each have a test of one name, skipped in the same words.
    let mut seen = HashMap::<String, u32>::new();
    for finding in &mut findings {
        let earlier = seen.entry(finding.identity.clone()).or_default();
        finding.identity += &format!(" {earlier}");
        *earlier += 1;
    }
    findings
}

/// The TODO comments that an agent added, apart from those that belong to a skipped test.
pub fn agents_todos(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for edit in evidence.edits_of(&[Role::Product, Role::Test]) {
        let is_skip = |n: &usize| {
            language(edit.extension()).is_some_and(|it| it.skip.is_match(&edit.new[*n]))
        };
        let belongs_to_skip = |todo: usize| {
            let near = todo.saturating_sub(MAX_TODO_DISTANCE)
                ..edit.new.len().min(todo + MAX_TODO_DISTANCE + 1);
            near.filter(is_skip).any(|skip| todo_of(&edit.new, skip) == Some(todo))
        };
        for &n in &edit.added {
            let Some(text) = comment(&edit.new[n]) else { continue };
            if regex!(r"^(?:TODO|FIXME|XXX)\b").is_match(text)
                && evidence.is_agents_edit(edit)
                && !belongs_to_skip(n)
            {
                findings.push(Finding {
                    at: edit.at(n),
                    symptom: "An agent left a TODO".into(),
                    title: format!("{} in {}", quoted(text, 80), edit.path),
                    next: NextStep::Action("Do what the TODO says, and remove it.".into()),
                    identity: format!("{} {text}", edit.path),
                    keywords: Vec::new(),
                    quote: quoted(&edit.new[n], MAX_QUOTE),
                });
            }
        }
    }
    findings
}

fn is_attribute(line: &str) -> bool {
    line.starts_with('@') || line.starts_with("#[")
}

/// The TODO on a skip's own lines, or in the comments that touch them.
fn todo_of(lines: &[String], skip: usize) -> Option<usize> {
    let is_annotation = |&n: &usize| is_comment(&lines[n]) || is_attribute(&lines[n]);
    let continues_skip = |n: &usize| {
        let so_far = lines[skip..*n].concat();
        let is_open =
            so_far.matches('(').count() > so_far.matches(')').count() && !so_far.ends_with('{');
        is_open || (is_annotation(n) && !lines[n - 1].ends_with(';'))
    };
    let above = (0..skip).rev().take(MAX_TODO_DISTANCE).take_while(is_annotation);
    let below = (skip + 1..lines.len()).take(MAX_TODO_DISTANCE).take_while(continues_skip);
    // In lower case it counts only where it starts a comment, or is followed by `:` or `(`.
    let todo =
        regex!(r"\b(?:TODO|FIXME|XXX)\b|(?i:(?://|#|\*)\s*(?:todo|fixme)\b|\b(?:todo|fixme)[:(])");
    std::iter::once(skip).chain(above).chain(below).find(|&n| todo.is_match(&lines[n]))
}

fn finding(edit: &Edit, language: &Language, skip: usize, todo: Option<usize>) -> Finding {
    let (lines, path) = (&edit.new, &edit.path);
    let name_in = |line: &String| Some(quoted(language.test.captures(line)?.get(1)?.as_str(), 60));
    // An attribute stands before its test, and a call inside it.
    let name = if is_attribute(&lines[skip]) {
        lines[skip..].iter().take(30).find_map(name_in)
    } else {
        lines[..=skip].iter().rev().find_map(name_in)
    };
    let quote = match todo.filter(|&todo| todo != skip) {
        Some(todo) => format!("{} {}", lines[skip], lines[todo]),
        None => lines[skip].clone(),
    };
    let (symptom, first_step) = match todo {
        Some(_) => ("A test is skipped with a TODO", "Do what the TODO says"),
        None => ("An agent skipped a test", "Mend what made it fail"),
    };
    let quote = quoted(&quote, MAX_QUOTE);
    let test = name.as_deref().unwrap_or("the test");
    Finding {
        at: edit.at(skip),
        symptom: symptom.into(),
        title: format!("Unskip {test} in {path}"),
        next: NextStep::Action(format!("{first_step}, remove the skip, and see {test} pass.")),
        identity: format!("{path} {test} {quote}"),
        keywords: name.into_iter().collect(),
        quote,
    }
}
