//! Dependencies that were pinned to one version on purpose, and moved.

use ckpt_api::regex;

use super::evidence::{Edit, comment, is_comment};
use super::paths::Role;
use super::{Evidence, Finding, MAX_QUOTE, Next, Where, quoted};

struct Requirement {
    name: String,
    version: String,
    is_exact: bool,
}

struct Moved {
    at: Where,
    line: String,
    old: Requirement,
    new: Option<Requirement>,
}

pub fn changed_pins(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    let manifests = regex!(
        r"(?:requirements|constraints|pins)[^/]*(?:/[^/]+)?\.(?:txt|in)$|(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|pipfile|cargo\.toml|package\.json|go\.mod|gemfile|environment\.ya?ml|\.tool-versions)$"
    );
    for edit in
        evidence.edits.iter().filter(|edit| edit.role != Role::Generated && edit.new.len() > 1)
    {
        if !manifests.is_match(&edit.path.to_string().to_lowercase()) {
            continue;
        }
        let (mut unmarked, own_versions) = (Vec::new(), own_versions(evidence));
        for (n, moved) in moves(edit) {
            if is_marked_hard(edit, n) {
                findings.push(finding(edit, &[moved]));
            } else if (moved.old.is_exact || stands_out_in_npm(edit, n, &moved.old))
                && is_for_users(edit, n)
                && !is_routine(edit, &moved)
                && moved.new.as_ref().is_some_and(|new| !own_versions.contains(&new.version))
            {
                unmarked.push(moved);
            }
        }
        // Exact versions that nobody explains are one question for the file.
        findings.extend((!unmarked.is_empty()).then(|| finding(edit, &unmarked)));
    }
    findings
}

fn requirement(line: &str) -> Option<Requirement> {
    let pattern = regex!(
        r#"^(?:gem |require |- )?["']?(@?[A-Za-z][\w./-]*)(?:\[[^\]]*\])?["']?(?:\s*[=:,]\s*(?:\{.*?\bversion\s*=\s*)?["']|\s*)\s*([=~^<>!]*)\s*v?(\d[\w.*+!-]*(?:\s*,\s*[<>=!]+\s*[\w.*]+)*)"#
    );
    let parts = pattern.captures(line).filter(|_| !is_comment(line))?;
    let (name, operator, version) =
        (parts[1].to_lowercase().replace('_', "-"), &parts[2], &parts[3]);
    let is_exact = operator.starts_with('=') && !version.contains('*');
    let version = if is_exact { version.into() } else { format!("{operator}{version}") };
    (name != "version").then_some(Requirement { name, version, is_exact })
}

/// Each with its line in the old file.
fn moves(edit: &Edit) -> Vec<(usize, Moved)> {
    let now: Vec<(usize, Requirement)> =
        edit.new.iter().enumerate().filter_map(|(n, line)| Some((n, requirement(line)?))).collect();
    let moved = edit.removed_lines().filter_map(|(was_at, line)| {
        let old = requirement(line)?;
        let mut same_name = now.iter().filter(|(_, new)| new.name == old.name).peekable();
        if same_name
            .clone()
            .any(|(_, new)| (&new.version, new.is_exact) == (&old.version, old.is_exact))
        {
            return None;
        }
        let (at, line, new) = match same_name.peek().is_some() {
            true => same_name
                .find(|(n, _)| edit.added.contains(n))
                .map(|&(n, _)| (edit.at(n), edit.new[n].clone(), requirement(&edit.new[n])))?,
            // It may have been somebody else who removed it.
            false if edit.is_inherited => return None,
            false => (Where::File(edit.path.clone()), format!("no longer has {line}"), None),
        };
        Some((was_at, Moved { at, line, old, new }))
    });
    moved.collect()
}

/// Whether a comment on the line, above it or at the top of the file forbids a change.
fn is_marked_hard(edit: &Edit, n: usize) -> bool {
    let forbids = regex!(
        r"(?i)\bhard[ -]?pin|^pin(?:ned)?\b|\b(?:do not|don'?t|never) (?:bump|upgrade|update|change|unpin)\b|\bmust (?:stay|remain)\b"
    );
    let is_note = |line: &&String| is_comment(line);
    let above = edit.old[..n].iter().rev().take_while(is_note);
    let top: Vec<_> = edit.old.iter().take_while(is_note).collect();
    // A comment that runs straight into the first requirement may be about that one alone.
    let is_header = edit.old.get(top.len()).is_some_and(String::is_empty)
        || top.iter().any(|line| {
            regex!(r"(?i)\b(?:pins|pinned versions|these|all|this file)\b").is_match(line)
        });
    let mut lines = above.chain([&edit.old[n]]).chain(top.into_iter().filter(|_| is_header));
    edit.name.contains("hard")
        || lines.any(|line| comment(line).is_some_and(|text| forbids.is_match(text)))
}

/// Whether it is a dependency of the product, in a list that people keep by hand. Tools for
/// development are pinned and bumped as a matter of routine, and so is all of a lock file.
fn is_for_users(edit: &Edit, n: usize) -> bool {
    let for_developers = regex!(
        r"(?i)dev|test|doc|lint|typ(?:e|ing)|mypy|\bci\b|build|bench|group|tool\.(?:hatch|tox|uv)|optional|extra"
    );
    let headings = edit.old[..n]
        .iter()
        .rev()
        .filter(|line| line.ends_with(['[', '{', '(', '=']) || line.starts_with('['));
    let table = edit.old[..n].iter().rfind(|line| line.starts_with('['));
    let is_main_list =
        regex!(r"(?:^|/)requirements(?:/(?:base|main|common|prod\w*))?\.(?:txt|in)$");
    edit.role == Role::Product
        && (!matches!(edit.extension(), "txt" | "in")
            || is_main_list.is_match(&edit.path.to_string().to_lowercase()))
        && !for_developers.is_match(&edit.path.to_string())
        && !headings.take(1).chain(table).any(|line| for_developers.is_match(line))
        && !edit.old.iter().any(|line| line.contains("# via") || line.contains("--hash="))
}

/// For npm a bare version is exact. It is a pin if most of the others are ranges.
fn stands_out_in_npm(edit: &Edit, n: usize, old: &Requirement) -> bool {
    let is_bare =
        |requirement: &Requirement| requirement.version.starts_with(|c: char| c.is_ascii_digit());
    let all = || edit.old.iter().filter_map(|line| requirement(line));
    let opening = edit.old[..n].iter().rfind(|line| line.contains(['{', '}']));
    opening.is_some_and(|line| line.starts_with("\"dependencies\""))
        && is_bare(old)
        && 2 * all().filter(is_bare).count() <= all().count()
}

/// Whether it is a tool for development, or a sibling of the project, which moves with it.
fn is_routine(edit: &Edit, moved: &Moved) -> bool {
    let tools = regex!(
        r"^(?:coverage|tox|nox|black|pytest|flake8|mypy|ruff|isort|sphinx|pylint|pre-commit|wheel|setuptools|twine|types-)"
    );
    let family = |name: &str| name.split(['-', '_']).next().map(str::to_lowercase);
    let own =
        edit.new.iter().find_map(|line| regex!(r#"^name\s*=\s*["']?([\w-]+)"#).captures(line));
    tools.is_match(&moved.old.name)
        || moved.line.contains("path =")
        || own.is_some_and(|own| family(&own[1]) == family(&moved.old.name))
}

/// The versions that the project's own packages now have. Siblings pin each other, and move together.
fn own_versions(evidence: &Evidence) -> Vec<String> {
    let lines = evidence
        .edits_of(&[Role::Product])
        .flat_map(Edit::added_lines)
        .filter(|(_, line)| line.contains("version"));
    lines
        .filter_map(|(_, line)| {
            Some(
                regex!(r#"^["_]*version["_]*\s*[:=]\s*["']([^"']+)"#).captures(line)?[1].to_owned(),
            )
        })
        .collect()
}

fn finding(edit: &Edit, moves: &[Moved]) -> Finding {
    let (first, path) = (&moves[0], &edit.path);
    let names: Vec<String> = moves.iter().map(|moved| quoted(&moved.old.name, 60)).collect();
    let described = moves.iter().map(|Moved { old, new, .. }| {
        format!(
            "{} from {} to {}",
            old.name,
            old.version,
            new.as_ref().map_or("nothing", |new| &new.version)
        )
    });
    let described = quoted(&described.collect::<Vec<_>>().join(", "), 1000);
    let more =
        if moves.len() > 1 { format!(" and {} more", moves.len() - 1) } else { String::new() };
    Finding {
        at: first.at.clone(),
        quote: format!(
            "{} (was {})",
            quoted(&first.line, MAX_QUOTE),
            quoted(&first.old.version, 60)
        ),
        symptom: "A pinned dependency moved".into(),
        title: format!("Confirm the changed pin of {}{more} in {path}", names[0]),
        next: Next::Question(format!(
            "Does the reason for the pin allow this, or should it go back: {described}?"
        )),
        identity: format!("{path} {described}"),
        keywords: names,
    }
}
