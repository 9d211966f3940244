//! Dependencies that were pinned to one version on purpose, and have changed.

use ckpt_api::regex;

use crate::gaps::evidence::{Edit, Evidence, comment, is_comment};
use crate::gaps::finding::{Finding, Location, MAX_QUOTE, NextStep, quoted};
use crate::gaps::paths::Role;

#[derive(Clone, PartialEq)]
struct Requirement {
    name: String,
    version: String,
    is_exact: bool,
}

struct PinChange {
    at: Location,
    /// Its line number in the old file.
    old_line: usize,
    quote: String,
    old: Requirement,
    /// None if it was removed.
    new: Option<Requirement>,
}

pub fn changed_pins(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    // The files in which common package managers list dependencies.
    let manifest = regex!(
        r"(?:requirements|constraints|pins)[^/]*(?:/[^/]+)?\.(?:txt|in)$|(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|pipfile|cargo\.toml|package\.json|go\.mod|gemfile|environment\.ya?ml|\.tool-versions)$"
    );
    let own_versions = own_versions(evidence);
    for edit in &evidence.edits {
        let is_manifest = manifest.is_match(&edit.path.to_string().to_lowercase());
        if !is_manifest || edit.role == Role::Generated || edit.new.len() <= 1 {
            continue;
        }
        let mut unexplained = Vec::new();
        for change in pin_changes(edit) {
            let n = change.old_line;
            if is_marked_hard(edit, n) {
                findings.push(finding(edit, &[change]));
            } else if (change.old.is_exact || is_npm_pin(edit, n, &change.old))
                && is_for_users(edit, n)
                && !is_routine(edit, &change)
                && change.new.as_ref().is_some_and(|new| !own_versions.contains(&new.version))
            {
                unexplained.push(change);
            }
        }
        // The exact versions that no comment explains make one finding for the whole file.
        if !unexplained.is_empty() {
            findings.push(finding(edit, &unexplained));
        }
    }
    findings
}

fn requirement(line: &str) -> Option<Requirement> {
    // A name, an operator and a version, as in `a[x]==1.0`, `"a": "^1.0"`, `gem 'a', '1.0'` or
    // `a = { version = "=1.0" }`.
    let pattern = regex!(
        r#"^(?:gem |require |- )?["']?(@?[A-Za-z][\w./-]*)(?:\[[^\]]*\])?["']?(?:\s*[=:,]\s*(?:\{.*?\bversion\s*=\s*)?["']|\s*)\s*([=~^<>!]*)\s*v?(\d[\w.*+!-]*(?:\s*,\s*[<>=!]+\s*[\w.*]+)*)"#
    );
    let parts = pattern.captures(line).filter(|_| !is_comment(line))?;
    let name = parts[1].to_lowercase().replace('_', "-");
    let (operator, version) = (&parts[2], &parts[3]);
    let is_exact = operator.starts_with('=') && !version.contains('*');
    let version = if is_exact { version.into() } else { format!("{operator}{version}") };
    (name != "version").then_some(Requirement { name, version, is_exact })
}

/// What became of each requirement on a removed line.
fn pin_changes(edit: &Edit) -> Vec<PinChange> {
    let lines = edit.new.iter().enumerate();
    let now: Vec<_> = lines.filter_map(|(n, line)| Some((n, requirement(line)?))).collect();
    let mut changes = Vec::new();
    for (old_line, line) in edit.removed_lines() {
        let Some(old) = requirement(line) else { continue };
        let same_name: Vec<_> = now.iter().filter(|(_, new)| new.name == old.name).collect();
        if same_name.iter().any(|(_, new)| *new == old) {
            continue;
        }
        if let Some((n, new)) = same_name.iter().find(|(n, _)| edit.added.contains(n)) {
            let (at, quote) = (edit.at(*n), edit.new[*n].clone());
            changes.push(PinChange { at, old_line, quote, old, new: Some(new.clone()) });
        } else if same_name.is_empty() && !edit.is_inherited {
            // In an inherited file, it may have been somebody else who removed it.
            let (at, quote) = (Location::File(edit.path.clone()), format!("no longer has {line}"));
            changes.push(PinChange { at, old_line, quote, old, new: None });
        }
    }
    changes
}

/// Whether a comment on the line, above it or at the top of the file forbids a change.
fn is_marked_hard(edit: &Edit, n: usize) -> bool {
    // "Hard pin", "pinned", "do not upgrade", "must stay".
    let forbids = regex!(
        r"(?i)\bhard[ -]?pin|^pin(?:ned)?\b|\b(?:do not|don'?t|never) (?:bump|upgrade|update|change|unpin)\b|\bmust (?:stay|remain)\b"
    );
    let about_all = regex!(r"(?i)\b(?:pins|pinned versions|these|all|this file)\b");
    let above = edit.old[..n].iter().rev().take_while(|line| is_comment(line));
    let top: Vec<_> = edit.old.iter().take_while(|line| is_comment(line)).collect();
    // A comment that runs straight into the first requirement may be about that one alone.
    let is_header = edit.old.get(top.len()).is_some_and(String::is_empty)
        || top.iter().any(|line| about_all.is_match(line));
    let mut lines = above.chain([&edit.old[n]]).chain(top.into_iter().filter(|_| is_header));
    edit.name.contains("hard")
        || lines.any(|line| comment(line).is_some_and(|text| forbids.is_match(text)))
}

/// Whether it is a dependency of the product, in a list that people keep by hand. Tools for
/// development are pinned and bumped as a matter of routine, and so is everything in a lock file.
fn is_for_users(edit: &Edit, n: usize) -> bool {
    // In a file's path or a list's heading, these show that it is for development.
    let for_developers = regex!(
        r"(?i)dev|test|doc|lint|typ(?:e|ing)|mypy|\bci\b|build|bench|group|tool\.(?:hatch|tox|uv)|optional|extra"
    );
    let opens_list = |line: &&String| line.ends_with(['[', '{', '(', '=']) || line.starts_with('[');
    let list = edit.old[..n].iter().rfind(opens_list);
    let table = edit.old[..n].iter().rfind(|line| line.starts_with('['));
    // `requirements.txt` or `requirements/base.txt`, but not `requirements-dev.txt`.
    let main_requirements =
        regex!(r"(?:^|/)requirements(?:/(?:base|main|common|prod\w*))?\.(?:txt|in)$");
    edit.role == Role::Product
        && (!matches!(edit.extension(), "txt" | "in")
            || main_requirements.is_match(&edit.path.to_string().to_lowercase()))
        && !for_developers.is_match(&edit.path.to_string())
        && !list.into_iter().chain(table).any(|line| for_developers.is_match(line))
        && !edit.old.iter().any(|line| line.contains("# via") || line.contains("--hash="))
}

/// For npm a bare version is exact. It is a pin if most of the others are ranges.
fn is_npm_pin(edit: &Edit, n: usize, old: &Requirement) -> bool {
    let is_bare = |of: &Requirement| of.version.starts_with(|c: char| c.is_ascii_digit());
    let all = || edit.old.iter().filter_map(|line| requirement(line));
    let opening = edit.old[..n].iter().rfind(|line| line.contains(['{', '}']));
    opening.is_some_and(|line| line.starts_with("\"dependencies\""))
        && is_bare(old)
        && 2 * all().filter(is_bare).count() <= all().count()
}

/// Whether it is a tool for development, or a sibling package that is released with the project.
fn is_routine(edit: &Edit, change: &PinChange) -> bool {
    let tools = regex!(
        r"^(?:coverage|tox|nox|black|pytest|flake8|mypy|ruff|isort|sphinx|pylint|pre-commit|wheel|setuptools|twine|types-)"
    );
    let family = |name: &str| name.split(['-', '_']).next().map(str::to_lowercase);
    let package_name = regex!(r#"^name\s*=\s*["']?([\w-]+)"#);
    let own = edit.new.iter().find_map(|line| package_name.captures(line));
    tools.is_match(&change.old.name)
        || change.quote.contains("path =")
        || own.is_some_and(|own| family(&own[1]) == family(&change.old.name))
}

/// The versions that the project's own packages now have. Sibling packages pin each other,
/// and change together.
fn own_versions(evidence: &Evidence) -> Vec<String> {
    let version = regex!(r#"^["_]*version["_]*\s*[:=]\s*["']([^"']+)"#);
    let lines = evidence.edits_of(&[Role::Product]).flat_map(Edit::added_lines);
    let candidates = lines.filter(|(_, line)| line.contains("version"));
    candidates.filter_map(|(_, line)| Some(version.captures(line)?[1].to_owned())).collect()
}

fn finding(edit: &Edit, changes: &[PinChange]) -> Finding {
    let first = &changes[0];
    let path = &edit.path;
    let names: Vec<String> = changes.iter().map(|change| quoted(&change.old.name, 60)).collect();
    let described = changes.iter().map(|PinChange { old, new, .. }| {
        let to = new.as_ref().map_or("nothing", |new| &new.version);
        format!("{} from {} to {to}", old.name, old.version)
    });
    let described = quoted(&described.collect::<Vec<_>>().join(", "), 1000);
    let others = changes.len() - 1;
    let more = if others > 0 { format!(" and {others} more") } else { String::new() };
    let was = quoted(&first.old.version, 60);
    Finding {
        at: first.at.clone(),
        quote: format!("{} (was {was})", quoted(&first.quote, MAX_QUOTE)),
        symptom: "A pinned dependency moved".into(),
        title: format!("Confirm the changed pin of {}{more} in {path}", names[0]),
        next: NextStep::Question(format!(
            "Does the reason for the pin allow this, or should it go back: {described}?"
        )),
        identity: format!("{path} {described}"),
        keywords: names,
    }
}
