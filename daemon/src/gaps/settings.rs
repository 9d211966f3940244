//! Account, project and region values that were swapped for others.

use ckpt_api::regex;

use super::evidence::{Edit, is_comment};
use super::paths::Role;
use super::{Evidence, Finding, Next, quoted};

pub fn changed_values(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for edit in evidence.edits_of(&[Role::Product]) {
        let value_at = |lines: &[String], n: usize| assignment(edit, lines, n);
        let mut old: Vec<_> =
            edit.removed_lines().filter_map(|(n, _)| value_at(&edit.old, n)).collect();
        let mut new: Vec<_> =
            edit.added_lines().filter_map(|(n, _)| Some((n, value_at(&edit.new, n)?))).collect();
        // A line that was only reformatted keeps its value.
        new.retain(|(_, now)| {
            old.iter().position(|then| then == now).map(|at| old.remove(at)).is_none()
        });
        for (n, (key, now)) in new {
            let Some(at) = old.iter().position(|(other, _)| *other == key) else { continue };
            let (then, now, path) = (quoted(&old.remove(at).1, 60), quoted(&now, 60), &edit.path);
            // The rest of the line may be a login.
            findings.push(Finding {
                at: edit.at(n),
                quote: format!("{key} = {now} (was {then})"),
                symptom: format!("{key} changed"),
                title: format!("Audit what still uses the old {key} of {path}"),
                next: Next::Action(format!("Search other repos, pipelines and deployed resources for {then}, and move each use to {now}.")),
                identity: format!("{path} {key} {then} {now}"),
                keywords: vec![key, then, now],
            });
        }
    }
    findings
}

/// The key and the literal value on a line, if the key is one of ours.
fn assignment(edit: &Edit, lines: &[String], n: usize) -> Option<(String, String)> {
    let line = &lines[n];
    // Terraform and Kubernetes have a variable's name on one line and its value on another.
    let naming = regex!(r#"^variable\s+"(\w+)"|^- name:\s*"?(\w+)"#);
    let variable = || {
        lines[..n]
            .iter()
            .rev()
            .take(6)
            .find_map(|line| Some(naming.captures(line)?.iter().flatten().nth(1)?.as_str()))
    };
    let value = line
        .strip_prefix("default")
        .filter(|_| edit.extension() == "tf")
        .or(line.strip_prefix("value"));
    let line = value
        .and_then(|rest| Some(format!("{}{rest}", variable()?)))
        .unwrap_or_else(|| line.clone());
    if let Some(arn) = regex!(r"\barn:aws[\w-]*:[\w-]+:([\w-]*:\d{12})\b")
        .captures(&line)
        .filter(|_| !is_comment(&line))
    {
        return Some(("ARN account".into(), arn[1].trim_start_matches(':').into()));
    }
    let lower = line.to_lowercase();
    if is_comment(&line)
        || !["account", "project", "region"].iter().any(|word| lower.contains(word))
    {
        return None;
    }
    let pattern = regex!(
        r#"(?i)([\w.-]*(?:account|project|region)(?:[_-]?(?:ids?|number))?|[\w.-]*region[_-]?name)["']?(?:\s*:\s*&?\w+\s*=|\s*:?=|\s*:)\s*\[?(["']?)([\w.@:-]+)(?:["']|\s*,?\s*$|\s+(?:#|//))"#
    );
    let parts = pattern.captures(&line)?;
    let (key, is_quoted, value) = (&parts[1], !parts[2].is_empty(), &parts[3]);
    let is_config = regex!(r"^\.env|^dockerfile|^makefile|\.(?:tf|tfvars|hcl|ya?ml|json|toml|ini|cfg|conf|properties|env|sh)$").is_match(&edit.name);
    // In code, a bare word is a variable, and `project` is as often a title or a path.
    let is_literal = is_config || is_quoted || value.bytes().all(|byte| byte.is_ascii_digit());
    let is_an_id = value.contains(|c: char| c.is_ascii_digit() || c == '-')
        || !regex!(r"(?i)^(?:project|account)$").is_match(key);
    let is_switch =
        regex!(r"(?i)^(?:true|false|null|none|yes|no|0|1)$|^\d+\.\d|^(?:var|local|data|module)\.")
            .is_match(value);
    (is_literal && (is_config || is_an_id) && !is_switch).then(|| (key.into(), value.into()))
}
