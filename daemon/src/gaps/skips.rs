//! Tests that were switched off with a promise to come back.

use ckpt_api::regex;
use regex_lite::Regex;

use super::evidence::{Edit, is_comment};
use super::paths::Role;
use super::{Evidence, Finding, MAX_QUOTE, Next, quoted};

/// How many lines from a skip its TODO may be.
const REACH: usize = 4;

struct Language {
    skip: &'static Regex,
    /// Its first group is a test's name.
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
        let near = |&n: &usize| n.saturating_sub(REACH)..edit.new.len().min(n + REACH + 1);
        let candidates: std::collections::BTreeSet<usize> =
            edit.added.iter().flat_map(near).collect();
        for skip in candidates.into_iter().filter(|&n| language.skip.is_match(&edit.new[n])) {
            let is_new = |todo: &usize| edit.added.contains(todo) || edit.added.contains(&skip);
            findings.extend(
                todo_of(&edit.new, skip)
                    .filter(is_new)
                    .map(|todo| finding(edit, &language, skip, todo)),
            );
        }
    }
    // Two classes may each have a test of one name, skipped in the same words.
    let mut seen = std::collections::HashMap::<String, u32>::new();
    for finding in &mut findings {
        let nth = *seen.entry(finding.identity.clone()).and_modify(|nth| *nth += 1).or_default();
        finding.identity += &format!(" {nth}");
    }
    findings
}

fn is_attribute(line: &str) -> bool {
    line.starts_with('@') || line.starts_with("#[")
}

/// The TODO on a skip's own lines, or in the comments that touch them.
fn todo_of(lines: &[String], skip: usize) -> Option<usize> {
    let is_aside = |&n: &usize| is_comment(&lines[n]) || is_attribute(&lines[n]);
    let goes_on = |n: &usize| {
        let so_far = lines[skip..*n].concat();
        let is_open =
            so_far.matches('(').count() > so_far.matches(')').count() && !so_far.ends_with('{');
        is_open || (is_aside(n) && !lines[n - 1].ends_with(';'))
    };
    let above = (0..skip).rev().take(REACH).take_while(is_aside);
    let below = (skip + 1..lines.len()).take(REACH).take_while(goes_on);
    let has_todo = |&n: &usize| {
        regex!(r"\b(?:TODO|FIXME|XXX)\b|(?i:(?://|#|\*)\s*(?:todo|fixme)\b|\b(?:todo|fixme)[:(])")
            .is_match(&lines[n])
    };
    std::iter::once(skip).chain(above).chain(below).find(has_todo)
}

fn finding(edit: &Edit, language: &Language, skip: usize, todo: usize) -> Finding {
    let (lines, path) = (&edit.new, &edit.path);
    let name_in = |line: &String| Some(quoted(language.test.captures(line)?.get(1)?.as_str(), 60));
    // An attribute stands before its test, and a call inside it.
    let name = match is_attribute(&lines[skip]) {
        true => lines[skip..].iter().take(30).find_map(name_in),
        false => lines[..=skip].iter().rev().find_map(name_in),
    };
    let quote =
        if todo == skip { lines[skip].clone() } else { format!("{} {}", lines[skip], lines[todo]) };
    let (quote, test) = (quoted(&quote, MAX_QUOTE), name.clone().unwrap_or("the test".into()));
    Finding {
        at: edit.at(skip),
        symptom: "A test is skipped with a TODO".into(),
        title: format!("Unskip {test} in {path}"),
        next: Next::Action(format!("Do what the TODO says, remove the skip, and see {test} pass.")),
        identity: format!("{path} {test} {quote}"),
        keywords: name.into_iter().collect(),
        quote,
    }
}
