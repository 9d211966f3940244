//! Migrations that collide, and schemas and endpoints that changed while the docs did not.

use std::collections::{BTreeMap, BTreeSet};

use ckpt_api::regex;
use ckpt_core::model::RelPath;

use crate::gaps::evidence::{Edit, Evidence, is_comment};
use crate::gaps::finding::{Finding, Location, MAX_QUOTE, NextStep, quoted};
use crate::gaps::paths::{Role, lowercase_name, migration_of};

/// A migration's number, and its name without `.up`, `.down` or an extension.
fn number_and_name(path: &RelPath) -> Option<(Vec<u128>, String)> {
    // Flyway's `V1_2__name`, a date as in `2024_01_15_000001_name`, `3.1.0_name`, or `007_name`.
    let pattern = regex!(
        r"^(?:v(\d+(?:[._]\d+)*)_|(\d{4}[-_]\d\d[-_]\d\d(?:[-_]\d+)*|\d+(?:\.\d+)+(?:_\d+)?|\d+))[_.-]([^.]*)"
    );
    let direction = regex!(r"[_-](?:up|down|rollback)$|^(?:un)?do$");
    let name = lowercase_name(path);
    let parts = pattern.captures(&name)?;
    let digits = parts.get(1).or(parts.get(2))?.as_str().split(['.', '_', '-']);
    let stem = direction.replace(&parts[3], "");
    Some((digits.map(|part| part.parse().ok()).collect::<Option<_>>()?, stem.into_owned()))
}

pub fn colliding_migrations(evidence: &Evidence) -> Vec<Finding> {
    let added: BTreeSet<RelPath> = evidence.new_paths.iter().filter_map(migration_of).collect();
    let mut by_number: BTreeMap<_, BTreeMap<String, &RelPath>> = BTreeMap::new();
    for path in evidence.migrations.iter().filter(|path| migration_of(path).is_some()) {
        // Django gives a squashed migration the number of the first that it replaces.
        if let Some((number, stem)) =
            number_and_name(path).filter(|(_, stem)| !stem.contains("squashed"))
        {
            by_number.entry((path.parent(), number)).or_default().entry(stem).or_insert(path);
        }
    }
    // Django settles a collision with a later migration that merges the two.
    let is_merge = |(stem, path): (&String, &&RelPath)| {
        stem.starts_with("merge") && path.name().ends_with(b".py")
    };
    let name = |path: &RelPath| RelPath::new(path.name()).to_string();
    let mut findings = Vec::new();
    for (key @ (dir, _), paths) in by_number.iter().filter(|(_, paths)| paths.len() > 1) {
        let later = by_number.range(key..).skip(1).filter(|((other, _), _)| other == dir);
        if later.flat_map(|(_, paths)| paths).any(is_merge) {
            continue;
        }
        let Some(&ours) = paths.values().rfind(|path| added.contains(path)) else { continue };
        let others = paths.values().filter(|path| **path != ours);
        let others: Vec<String> = others.map(|path| name(path)).collect();
        let action = "Give the one that no database has applied the next free number, and run them all on an empty database.";
        findings.push(Finding {
            at: Location::File(ours.clone()),
            quote: format!("has the same number as {}", others.join(" and ")),
            symptom: "Two migrations have one number".into(),
            title: format!("Renumber the migration {ours}"),
            next: NextStep::Action(action.into()),
            keywords: [vec![name(ours)], others].concat(),
            identity: ours.to_string(),
        });
    }
    findings
}

pub fn undocumented_changes(evidence: &Evidence) -> Vec<Finding> {
    let is_own_edit =
        |edit: &Edit| !edit.added.is_empty() || (!edit.removed.is_empty() && !edit.is_inherited);
    if evidence.edits_of(&[Role::Spec]).any(is_own_edit) {
        return Vec::new();
    }
    let mut seen = BTreeSet::new();
    let findings = evidence.edits_of(&[Role::Product]).filter_map(|edit| {
        let (what, whole, change) = match schema_change(edit) {
            Some(change) => ("schema", "schema", change),
            None => ("endpoint", "API", endpoint_change(edit)?),
        };
        let path = &edit.path;
        // The two directions of a migration are one change.
        if let Some(migration) = migration_of(path)
            && let Some(id) = number_and_name(&migration)
            && !seen.insert((migration.parent(), id))
        {
            return None;
        }
        let quote = quoted(&edit.new[change.line], MAX_QUOTE);
        let action = "Describe the change in the spec or the docs, or record why none is needed.";
        Some(Finding {
            at: edit.at(change.line),
            symptom: format!("The {whole} changed, and no spec or doc did"),
            title: format!("Document the {what} change in {path}"),
            next: NextStep::Action(action.into()),
            keywords: change.name.map(|name| quoted(name, 60)).into_iter().collect(),
            identity: format!("{path} {quote}"),
            quote,
        })
    });
    findings.collect()
}

struct Change<'a> {
    line: usize,
    /// The table or the route.
    name: Option<&'a str>,
}

/// The first added line that matches. The name is the first of the pattern's groups that matched.
fn first_match<'a>(edit: &'a Edit, pattern: &regex_lite::Regex) -> Option<Change<'a>> {
    edit.added_lines().filter(|(_, text)| !is_comment(text)).find_map(|(line, text)| {
        let name = pattern.captures(text)?.iter().flatten().nth(1);
        Some(Change { line, name: name.map(|name| name.as_str()) })
    })
}

fn schema_change(edit: &Edit) -> Option<Change<'_>> {
    if edit.name.starts_with("down.") || edit.name.contains(".down.") {
        None
    } else if matches!(edit.extension(), "prisma")
        || matches!(edit.name.as_str(), "schema.rb" | "schema.sql" | "structure.sql")
    {
        // In a file that is all schema, any added line counts.
        first_match(edit, regex!(r#"(?i)^(?:model|create[ _]table)\s+"?(\w+)|\w"#))
    } else if edit.extension() == "sql" || edit.path.to_string().to_lowercase().contains("migrat") {
        // SQL, or one of Django's operations.
        let statement = regex!(
            r#"(?i)\b(?:create|alter|drop)\s+table\s+(?:if\s+(?:not\s+)?exists\s+)?[`"\[]?([\w.]+)|\bmigrations\.(?:CreateModel|DeleteModel|RenameModel|(?:Add|Remove|Rename)Field)\("#
        );
        // A call such as `add_column` or `createTable`, as in Rails, Alembic or Knex.
        let call = regex!(
            r#"(?i)\b(?:(?:create|drop|rename|alter)_?table|(?:add|drop|remove|rename)_?column)[( ]\s*[:"']?(\w*)"#
        );
        // The code of a tool that runs migrations has such calls too, so they count only in a migration.
        let is_migration =
            migration_of(&edit.path).is_some() || edit.path.parent().name() == b"versions";
        first_match(edit, statement).or_else(|| first_match(edit, call).filter(|_| is_migration))
    } else {
        None
    }
}

fn endpoint_change(edit: &Edit) -> Option<Change<'_>> {
    // A decorator, attribute or call that declares a route in a common web framework, and its path.
    let route = regex!(
        r#"(?:^@[\w.]+\.(?:route|get|post|put|patch|delete|websocket)|^#\[(?:get|post|put|patch|delete)|^@(?:(?:Get|Post|Put|Patch|Delete|Request)Mapping|Path)|\.(?:route|HandleFunc|Handle|GET|POST|PUT|PATCH|DELETE)|^(?:app|\w*[rR]outer|server|fastify|r|mux)\.(?i:get|post|put|patch|delete))\(\s*(?:(?:value|path)\s*=\s*)?["'`]((?:[A-Z]+ )?/[^"'`]*)"#
    );
    if !["py", "js", "mjs", "cjs", "ts", "go", "rs", "java", "kt"].contains(&edit.extension()) {
        return None;
    }
    let end = edit.tests_start();
    let call = |line: &str| Some(route.find(line)?.as_str().replace('\'', "\""));
    let known: BTreeSet<String> = edit.removed_lines().filter_map(|(_, line)| call(line)).collect();
    let mut code =
        edit.added_lines().filter(|&(n, text)| n < end && text.contains('/') && !is_comment(text));
    let (line, text) =
        code.find(|(_, text)| call(text).is_some_and(|call| !known.contains(&call)))?;
    Some(Change { line, name: Some(route.captures(text)?.get(1)?.as_str()) })
}
