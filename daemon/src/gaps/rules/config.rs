//! Account, project and region values that were swapped for others.

use ckpt_api::regex;

use crate::gaps::evidence::{Edit, Evidence, is_comment};
use crate::gaps::finding::{Finding, NextStep, quoted};
use crate::gaps::paths::Role;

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
            let same = old.iter().position(|then| then == now);
            same.map(|at| old.remove(at)).is_none()
        });
        for (n, (key, now)) in new {
            let Some(at) = old.iter().position(|(other, _)| *other == key) else { continue };
            let (_, then) = old.remove(at);
            let (then, now) = (quoted(&then, 60), quoted(&now, 60));
            let path = &edit.path;
            let action = format!(
                "Search other repos, pipelines and deployed resources for {then}, and move each use to {now}."
            );
            // Only the key and the value are quoted, because the rest of the line may be a login.
            findings.push(Finding {
                at: edit.at(n),
                quote: format!("{key} = {now} (was {then})"),
                symptom: format!("{key} changed"),
                title: format!("Audit what still uses the old {key} of {path}"),
                next: NextStep::Action(action),
                identity: format!("{path} {key} {then} {now}"),
                keywords: vec![key, then, now],
            });
        }
    }
    findings
}

/// The key and the literal value on a line, if the key names an account, project or region.
fn assignment(edit: &Edit, lines: &[String], n: usize) -> Option<(String, String)> {
    let line = with_variable_name(edit, lines, n).unwrap_or_else(|| lines[n].clone());
    if is_comment(&line) {
        return None;
    }
    // The region and account in an AWS resource name.
    if let Some(arn) = regex!(r"\barn:aws[\w-]*:[\w-]+:([\w-]*:\d{12})\b").captures(&line) {
        return Some(("ARN account".into(), arn[1].trim_start_matches(':').into()));
    }
    let lower = line.to_lowercase();
    if !["account", "project", "region"].iter().any(|word| lower.contains(word)) {
        return None;
    }
    // A key such as `aws_account_id`, then `=`, `:=`, `:` or `: TYPE =`, then a quote if any, and a value.
    let pattern = regex!(
        r#"(?i)([\w.-]*(?:account|project|region)(?:[_-]?(?:ids?|number))?|[\w.-]*region[_-]?name)["']?(?:\s*:\s*&?\w+\s*=|\s*:?=|\s*:)\s*\[?(["']?)([\w.@:-]+)(?:["']|\s*,?\s*$|\s+(?:#|//))"#
    );
    let parts = pattern.captures(&line)?;
    let (key, is_quoted, value) = (&parts[1], !parts[2].is_empty(), &parts[3]);
    let config_file = regex!(
        r"^\.env|^dockerfile|^makefile|\.(?:tf|tfvars|hcl|ya?ml|json|toml|ini|cfg|conf|properties|env|sh)$"
    );
    let is_config = config_file.is_match(&edit.name);
    // In code, a bare word is a variable, and `project` is as often a title or a path.
    let is_literal = is_config || is_quoted || value.bytes().all(|byte| byte.is_ascii_digit());
    let is_an_id = value.contains(|c: char| c.is_ascii_digit() || c == '-')
        || !regex!(r"(?i)^(?:project|account)$").is_match(key);
    // A boolean, a version, or a Terraform reference.
    let other_value =
        regex!(r"(?i)^(?:true|false|null|none|yes|no|0|1)$|^\d+\.\d|^(?:var|local|data|module)\.");
    let is_wanted = is_literal && (is_config || is_an_id) && !other_value.is_match(value);
    is_wanted.then(|| (key.into(), value.into()))
}

/// Terraform and Kubernetes name a variable on one line and give its value on a later one. For
/// that later line, this returns the line with the name in place of `default` or `value`.
fn with_variable_name(edit: &Edit, lines: &[String], n: usize) -> Option<String> {
    let after_default = lines[n].strip_prefix("default").filter(|_| edit.extension() == "tf");
    let rest = after_default.or(lines[n].strip_prefix("value"))?;
    let declaration = regex!(r#"^variable\s+"(\w+)"|^- name:\s*"?(\w+)"#);
    let groups = lines[..n].iter().rev().take(6).find_map(|line| declaration.captures(line))?;
    Some(format!("{}{rest}", groups.get(1).or(groups.get(2))?.as_str()))
}
