//! Secrets that were written down, or may have leaked. A finding says where, and never what.

use ckpt_api::redact::MARK;
use ckpt_api::{ToolStep, regex};

use crate::gaps::evidence::{Edit, Evidence, PROMPT};
use crate::gaps::finding::{Finding, Location, NextStep};
use crate::gaps::paths::Role;

pub fn near_misses(evidence: &Evidence) -> Vec<Finding> {
    let mut findings: Vec<Finding> =
        evidence.edits.iter().filter_map(|edit| in_file(edit, None)).collect();
    for commit in &evidence.commits {
        let edits = commit.files.iter().filter_map(Edit::of);
        // What is still in the file was found above with the same identity, so it is listed once.
        findings.extend(edits.filter_map(|edit| in_file(&edit, Some(&commit.id))));
    }
    let first_event = evidence.journal.first().map(|entry| entry.at);
    let question = "Was it a real credential, and did it reach a commit, a remote, a log or a model's provider? If so, rotate it.";
    let exposed = |at: Location, quote: String, source: &str| Finding {
        at,
        symptom: "A secret may have got out".into(),
        title: format!("Check whether the secret in {source} needs rotating"),
        next: NextStep::Question(question.into()),
        keywords: Vec::new(),
        identity: format!("{source} {quote} {first_event:?}"),
        quote,
    };
    let reported = |at: Location, scanner: &str| {
        exposed(at, format!("{scanner} reported a secret"), &format!("{scanner}'s report"))
    };
    for scanner in evidence.steps().filter_map(scanner_that_fired) {
        findings.push(reported(Location::Statement("the journal".into()), &scanner));
    }
    // Someone says that a scanner fired, as in "gitleaks flagged it".
    let alarm = regex!(
        r"(?i)\b(gitleaks|trufflehog|detect-secrets|ggshield|push protection)\s+(?:\w+\s+)?(?:fired|flagged|caught|blocked|found (?:an?|\d*[1-9]\d*|the)\b)"
    );
    for (at, text) in evidence.statements() {
        let source = match &at {
            Location::Commit(id) => format!("the message of commit {id:.7}"),
            Location::Statement(source) => source.clone(),
            _ => continue,
        };
        let was_redacted = source == PROMPT && text.contains(MARK);
        if let Some(scanner) = alarm.captures(&text) {
            findings.push(reported(at, &scanner[1].to_lowercase()));
        } else if was_redacted || text.lines().any(|line| kind_of_secret(line).is_some()) {
            let quote = "holds what looks like a secret (not shown)".into();
            findings.push(exposed(at, quote, &source));
        }
    }
    findings
}

fn scanner_that_fired(step: &ToolStep) -> Option<String> {
    let output = step.outcome.output.as_deref().filter(|_| step.outcome.failed)?;
    // What the common scanners print when they find something.
    let complaint = regex!(
        r"(?i)leaks found: [1-9]|push cannot contain secrets|potential secrets? (?:about|found|detected)|found (?:un)?verified result|secrets? detected"
    );
    let text = format!("{} {output}", step.command.as_deref().unwrap_or_default());
    let scanner = regex!(r"(?i)gitleaks|trufflehog|detect-secrets|ggshield|push protection");
    let name = scanner.find(&text).map_or("a scanner", |name| name.as_str());
    complaint.is_match(output).then(|| name.to_lowercase())
}

/// Recognises the secrets that have a shape of their own.
fn kind_of_secret(line: &str) -> Option<&'static str> {
    let private_key = regex!(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:$|\\n\w)");
    let dashed_token =
        regex!(r"\b(?:glpat-|xox[abprs]-\d|pypi-Ag|sk-(?:ant-|proj-|[A-Za-z0-9]{16}))[\w-]{16,}");
    // Each starts with a text that every match contains, which is quicker to look for.
    let kinds = [
        ("PRIVATE KEY", private_key, "a private key"),
        ("IA", regex!(r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"), "an AWS access key"),
        ("_", regex!(r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})"), "a GitHub token"),
        ("_", regex!(r"\b(?:[sr]k_live_|lin_api_|npm_|hf_)[A-Za-z0-9]{24,}"), "an API token"),
        ("-", dashed_token, "an API token"),
        ("A", regex!(r"\b(?:AIza|ATATT)[\w-]{30,}"), "an API token"),
    ];
    let found = kinds.iter().find(|(text, shape, _)| line.contains(text) && shape.is_match(line));
    found.map(|(_, _, kind)| *kind)
}

/// A password has no shape of its own, so this looks for a telling name with a random value.
fn assigned_password(line: &str, edit: &Edit) -> Option<&'static str> {
    let lower = line.to_lowercase();
    if !["secret", "pass", "token", "key", "://"].iter().any(|word| lower.contains(word)) {
        return None;
    }
    // `password = "VALUE"` and the like, or `://user:VALUE@` in a URL.
    let pattern = regex!(
        r#"(?i)(?:secret|passw(?:or)?d|token|(?:api|access|secret|private)[_-]?key)["']?\s*[:=]\s*(["']?)([\w+/=!@#%^&*.-][\w+/=!@#$%^&*.-]{9,})(?:["']|$)|(://)[\w.-]+:([^/\s@${<]{8,})@"#
    );
    let parts = pattern.captures(line)?;
    let is_delimited = !parts.get(1).or(parts.get(3))?.is_empty();
    let value = parts.get(2).or(parts.get(4))?.as_str();
    let config_file = regex!(r"^\.env|\.(?:env|ya?ml|ini|cfg|conf|properties|sh)$|^\.\w+rc$");
    let looks_random =
        value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
    // In code, a value without quotes is a variable.
    let is_literal = is_delimited || config_file.is_match(&edit.name);
    (is_literal && looks_random && !is_placeholder(value)).then_some("a password or key")
}

fn is_placeholder(text: &str) -> bool {
    let made_up_or_a_version = regex!(
        r"(?i)example|dummy|fake|test|sample|placeholder|change-?me|your|xxxx|0000|123456|abcdef|^\^?\d+\.\d"
    );
    made_up_or_a_version.is_match(text)
}

/// The first secret that was added to a file.
fn in_file(edit: &Edit, commit: Option<&str>) -> Option<Finding> {
    let tests_start = edit.tests_start();
    let (n, kind) = edit.added_lines().find_map(|(n, line)| {
        let kind = match edit.role {
            Role::Generated => None,
            Role::Product if n < tests_start => {
                kind_of_secret(line).or_else(|| assigned_password(line, edit))
            }
            // Tests and docs are full of made-up keys.
            _ => kind_of_secret(line)
                .filter(|&kind| kind != "a private key" && !is_placeholder(line)),
        };
        Some((n, kind?))
    })?;
    let path = &edit.path;
    let (at, quote, step) = match commit {
        None => (
            edit.at(n),
            format!("{kind} (not shown)"),
            "Take it out of the file, and out of any commit that has it.",
        ),
        Some(id) => (
            Location::Commit(id.into()),
            format!("{kind} (not shown) in {path}:{}", n + 1),
            "It has left the file, but the commit still has it: rewrite that.",
        ),
    };
    Some(Finding {
        at,
        quote,
        symptom: "A secret was written to a file".into(),
        title: format!("Rotate the secret written to {path}"),
        next: NextStep::Action(format!(
            "Rotate the credential. {step} `ckptctl purge` erases the file from checkpoints."
        )),
        keywords: Vec::new(),
        identity: format!("{path} {kind}"),
    })
}
