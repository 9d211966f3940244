//! Secrets that were written down, or nearly got out. A finding says where, and never what.

use ckpt_api::redact::MARK;
use ckpt_api::{ToolStep, regex};

use super::evidence::Edit;
use super::paths::Role;
use super::{Evidence, Finding, Next, Where};

pub fn near_misses(evidence: &Evidence) -> Vec<Finding> {
    let mut findings: Vec<Finding> =
        evidence.edits.iter().filter_map(|edit| in_file(edit, None)).collect();
    for commit in &evidence.commits {
        let edits = commit.files.iter().filter_map(Edit::of);
        // What is still in the file has been found above, and has the same identity.
        findings.extend(edits.filter_map(|edit| in_file(&edit, Some(&commit.id))));
    }
    let exposed = |at: Where, what: String, source: &str| {
        Finding {
        at,
        symptom: "A secret may have got out".into(),
        title: format!("Check whether the secret in {source} needs rotating"),
        next: Next::Question("Was it a real credential, and did it reach a commit, a remote, a log or a model's provider? If so, rotate it.".into()),
        keywords: Vec::new(),
        identity: format!("{source} {what} {:?}", evidence.journal.first().map(|entry| entry.at)),
        quote: what,
    }
    };
    findings.extend(evidence.steps().filter_map(scanner_that_fired).map(|scanner| {
        exposed(
            Where::Said("the journal".into()),
            format!("{scanner} reported a secret"),
            &format!("{scanner}'s report"),
        )
    }));
    let alarm = regex!(
        r"(?i)\b(gitleaks|trufflehog|detect-secrets|ggshield|push protection)\s+(?:\w+\s+)?(?:fired|flagged|caught|blocked|found (?:an?|\d*[1-9]\d*|the)\b)"
    );
    for (at, text) in evidence.statements() {
        let source = match &at {
            Where::Commit(id) => format!("the message of commit {id:.7}"),
            Where::Said(source) => source.clone(),
            _ => continue,
        };
        if let Some(scanner) = alarm.captures(&text) {
            let scanner = scanner[1].to_lowercase();
            findings.push(exposed(
                at,
                format!("{scanner} reported a secret"),
                &format!("{scanner}'s report"),
            ));
        } else if text.lines().any(|line| kind_of(line).is_some())
            || (source == "a prompt" && text.contains(MARK))
        {
            findings.push(exposed(
                at,
                "holds what looks like a secret (not shown)".into(),
                &source,
            ));
        }
    }
    findings
}

fn scanner_that_fired(step: &ToolStep) -> Option<String> {
    let output = step.outcome.output.as_deref().filter(|_| step.outcome.failed)?;
    let complaint = regex!(
        r"(?i)leaks found: [1-9]|push cannot contain secrets|potential secrets? (?:about|found|detected)|found (?:un)?verified result|secrets? detected"
    );
    let text = format!("{} {output}", step.command.as_deref().unwrap_or_default());
    let name =
        regex!(r"(?i)gitleaks|trufflehog|detect-secrets|ggshield|push protection").find(&text);
    complaint
        .is_match(output)
        .then(|| name.map_or("a scanner".into(), |name| name.as_str().to_lowercase()))
}

fn kind_of(line: &str) -> Option<&'static str> {
    let kinds = [
        (
            "PRIVATE KEY",
            regex!(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:$|\\n\w)"),
            "a private key",
        ),
        ("IA", regex!(r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"), "an AWS access key"),
        ("_", regex!(r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})"), "a GitHub token"),
        ("_", regex!(r"\b(?:[sr]k_live_|lin_api_|npm_|hf_)[A-Za-z0-9]{24,}"), "an API token"),
        (
            "-",
            regex!(
                r"\b(?:glpat-|xox[abprs]-\d|pypi-Ag|sk-(?:ant-|proj-|[A-Za-z0-9]{16}))[\w-]{16,}"
            ),
            "an API token",
        ),
        ("A", regex!(r"\b(?:AIza|ATATT)[\w-]{30,}"), "an API token"),
    ];
    kinds
        .iter()
        .find(|(sign, shape, _)| line.contains(sign) && shape.is_match(line))
        .map(|(_, _, kind)| *kind)
}

/// A password has no shape of its own, so it takes its name and a value that is no word or stand-in.
fn assigned_password(line: &str, edit: &Edit) -> Option<&'static str> {
    let lower = line.to_lowercase();
    ["secret", "pass", "token", "key", "://"].iter().find(|word| lower.contains(**word))?;
    let pattern = regex!(
        r#"(?i)(?:secret|passw(?:or)?d|token|(?:api|access|secret|private)[_-]?key)["']?\s*[:=]\s*(["']?)([\w+/=!@#%^&*.-][\w+/=!@#$%^&*.-]{9,})(?:["']|$)|(://)[\w.-]+:([^/\s@${<]{8,})@"#
    );
    let parts = pattern.captures(line)?;
    let (opening, value) =
        (parts.get(1).or(parts.get(3))?.as_str(), parts.get(2).or(parts.get(4))?.as_str());
    let is_config = regex!(r"^\.env|\.(?:env|ya?ml|ini|cfg|conf|properties|sh)$|^\.\w+rc$")
        .is_match(&edit.name);
    let looks_random =
        value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
    ((is_config || !opening.is_empty()) && looks_random && !is_stand_in(value))
        .then_some("a password or key")
}

fn is_stand_in(text: &str) -> bool {
    regex!(
        r"(?i)example|dummy|fake|test|sample|placeholder|change-?me|your|xxxx|0000|123456|abcdef|^\^?\d+\.\d")
    .is_match(text)
}

/// The first secret that was added to a file.
fn in_file(edit: &Edit, commit: Option<&str>) -> Option<Finding> {
    let tests_from = edit.tests_from();

    let (n, kind) =
        edit.added_lines().filter(|_| edit.role != Role::Generated).find_map(|(n, line)| {
            let is_product = edit.role == Role::Product && n < tests_from;
            // Tests and docs are full of made-up keys.
            let shaped = kind_of(line)
                .filter(|&kind| is_product || (kind != "a private key" && !is_stand_in(line)));
            Some((n, shaped.or_else(|| is_product.then(|| assigned_password(line, edit))?)?))
        })?;
    let path = &edit.path;
    let (at, quote, step) = match commit {
        None => (
            edit.at(n),
            format!("{kind} (not shown)"),
            "Take it out of the file, and out of any commit that has it.",
        ),
        Some(id) => (
            Where::Commit(id.into()),
            format!("{kind} (not shown) in {path}:{}", n + 1),
            "It has left the file, but the commit still has it: rewrite that.",
        ),
    };
    Some(Finding {
        at,
        quote,
        symptom: "A secret was written to a file".into(),
        title: format!("Rotate the secret written to {path}"),
        next: Next::Action(format!(
            "Rotate the credential. {step} `ckptctl purge` erases the file from checkpoints."
        )),
        keywords: Vec::new(),
        identity: format!("{path} {kind}"),
    })
}
