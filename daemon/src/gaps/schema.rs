//! Migrations that collide, and schemas and endpoints that changed while the docs did not.

use std::collections::{BTreeMap, BTreeSet};

use ckpt_api::regex;
use ckpt_core::model::RelPath;

use super::evidence::{Edit, is_comment};
use super::paths::{Role, migration_of};
use super::{Evidence, Finding, MAX_QUOTE, Next, Where, quoted};

/// A migration's number, and its name without `.up`, `.down` or an extension.
fn numbered(path: &RelPath) -> Option<(Vec<u128>, String)> {
    let name = String::from_utf8_lossy(path.name()).to_lowercase();
    // A dated name and Flyway's have numbers of several parts.
    let parts =
        regex!(r"^(?:v(\d+(?:[._]\d+)*)_|(\d{4}[-_]\d\d[-_]\d\d(?:[-_]\d+)*|\d+(?:\.\d+)+(?:_\d+)?|\d+))[_.-]([^.]*)")
            .captures(&name)?;
    let digits = parts.get(1).or(parts.get(2))?.as_str().split(['.', '_', '-']);
    let stem = regex!(r"[_-](?:up|down|rollback)$|^(?:un)?do$").replace(&parts[3], "");
    Some((digits.map(|part| part.parse().ok()).collect::<Option<_>>()?, stem.into_owned()))
}

pub fn colliding_migrations(evidence: &Evidence) -> Vec<Finding> {
    let added: BTreeSet<RelPath> = evidence.new_paths.iter().filter_map(migration_of).collect();
    let mut by_number: BTreeMap<_, BTreeMap<String, &RelPath>> = BTreeMap::new();
    for path in evidence.migrations.iter().filter(|path| migration_of(path).is_some()) {
        // Django gives a squashed migration the number of the first that it replaces.
        if let Some((number, stem)) = numbered(path).filter(|(_, stem)| !stem.contains("squashed"))
        {
            by_number.entry((path.parent(), number)).or_default().entry(stem).or_insert(path);
        }
    }
    // It also has a way to settle a collision, with a later migration that merges the two.
    let is_settled = |key: &(RelPath, Vec<u128>)| {
        let mut later = by_number.range(key..).skip(1).filter(|(other, _)| other.0 == key.0);
        later.any(|(_, names)| {
            names
                .iter()
                .any(|(stem, path)| stem.starts_with("merge") && path.name().ends_with(b".py"))
        })
    };
    let collisions = by_number.iter().filter(|(key, names)| names.len() > 1 && !is_settled(key));
    let findings = collisions.filter_map(|(_, names)| {
        let ours = *names.values().rfind(|path| added.contains(path))?;
        let name = |path: &RelPath| RelPath::new(path.name()).to_string();
        let others: Vec<String> = names.values().filter(|path| **path != ours).map(|path| name(path)).collect();
        Some(Finding {
            at: Where::File(ours.clone()),
            quote: format!("has the same number as {}", others.join(" and ")),
            symptom: "Two migrations have one number".into(),
            title: format!("Renumber the migration {ours}"),
            next: Next::Action("Give the one that no database has applied the next free number, and run them all on an empty database.".into()),
            keywords: [vec![name(ours)], others].concat(),
            identity: ours.to_string(),
        })
    });
    findings.collect()
}

pub fn undocumented_changes(evidence: &Evidence) -> Vec<Finding> {
    if evidence
        .edits_of(&[Role::Spec])
        .any(|edit| !edit.added.is_empty() || (!edit.removed.is_empty() && !edit.is_inherited))
    {
        return Vec::new();
    }
    let mut seen = BTreeSet::new();
    let findings = evidence.edits_of(&[Role::Product]).filter_map(|edit| {
        let (what, (line, name)) = match schema_change(edit) {
            Some(change) => ("schema", change),
            None => ("endpoint", endpoint_change(edit)?),
        };
        // The two directions of a migration are one change.
        let migration =
            migration_of(&edit.path).and_then(|path| Some((path.parent(), numbered(&path)?)));
        let (path, name) = (&edit.path, name.map(|name| quoted(&name, 60)));
        migration.is_none_or(|migration| seen.insert(migration)).then(|| Finding {
            at: edit.at(line),
            quote: quoted(&edit.new[line], MAX_QUOTE),
            symptom: format!(
                "The {} changed, and no spec or doc did",
                if what == "schema" { what } else { "API" }
            ),
            title: format!("Document the {what} change in {path}"),
            next: Next::Action(
                "Describe the change in the spec or the docs, or record why none is needed.".into(),
            ),
            keywords: name.into_iter().collect(),
            identity: format!("{path} {}", quoted(&edit.new[line], MAX_QUOTE)),
        })
    });
    findings.collect()
}

/// The first added line that matches, with the name in the pattern's group.
fn first_match(edit: &Edit, pattern: &regex_lite::Regex) -> Option<(usize, Option<String>)> {
    edit.added_lines().filter(|(_, line)| !is_comment(line)).find_map(|(n, line)| {
        let name = pattern
            .captures(line)?
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map(|name| name.as_str().to_owned());
        Some((n, name))
    })
}

fn schema_change(edit: &Edit) -> Option<(usize, Option<String>)> {
    if edit.name.starts_with("down.") || edit.name.contains(".down.") {
        None
    } else if matches!(edit.extension(), "prisma")
        || matches!(edit.name.as_str(), "schema.rb" | "schema.sql" | "structure.sql")
    {
        first_match(edit, regex!(r#"(?i)^(?:model|create[ _]table)\s+"?(\w+)|\w"#))
    } else if edit.extension() == "sql" || edit.path.to_string().to_lowercase().contains("migrat") {
        let statement = regex!(
            r#"(?i)\b(?:create|alter|drop)\s+table\s+(?:if\s+(?:not\s+)?exists\s+)?[`"\[]?([\w.]+)|\bmigrations\.(?:CreateModel|DeleteModel|RenameModel|(?:Add|Remove|Rename)Field)\("#
        );
        let call = regex!(
            r#"(?i)\b(?:(?:create|drop|rename|alter)_?table|(?:add|drop|remove|rename)_?column)[( ]\s*[:"']?(\w*)"#
        );
        first_match(edit, statement)
            .or_else(|| migration_like(edit).then(|| first_match(edit, call))?)
    } else {
        None
    }
}

/// A migration, and not the code of a tool that runs them.
fn migration_like(edit: &Edit) -> bool {
    migration_of(&edit.path).is_some() || edit.path.parent().name() == b"versions"
}

fn endpoint_change(edit: &Edit) -> Option<(usize, Option<String>)> {
    let route = regex!(
        r#"(?:^@[\w.]+\.(?:route|get|post|put|patch|delete|websocket)|^#\[(?:get|post|put|patch|delete)|^@(?:(?:Get|Post|Put|Patch|Delete|Request)Mapping|Path)|\.(?:route|HandleFunc|Handle|GET|POST|PUT|PATCH|DELETE)|^(?:app|\w*[rR]outer|server|fastify|r|mux)\.(?i:get|post|put|patch|delete))\(\s*(?:(?:value|path)\s*=\s*)?["'`]((?:[A-Z]+ )?/[^"'`]*)"#
    );
    if !matches!(edit.extension(), "py" | "js" | "mjs" | "cjs" | "ts" | "go" | "rs" | "java" | "kt")
    {
        return None;
    }
    let end = edit.tests_from();
    let call = |line: &str| Some(route.find(line)?.as_str().replace('\'', "\""));
    let known: BTreeSet<String> = edit.removed_lines().filter_map(|(_, line)| call(line)).collect();
    edit.added_lines()
        .filter(|&(n, line)| n < end && line.contains('/') && !is_comment(line))
        .find_map(|(n, line)| {
            call(line).filter(|call| !known.contains(call))?;
            Some((n, Some(route.captures(line)?[1].to_owned())))
        })
}
