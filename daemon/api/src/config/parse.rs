//! Applies one configuration file on top of earlier settings.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::keys::{KEYS, Key, RepoMay};
use super::{Config, Source};
use crate::{Code, Error, Problem, Result, text};

#[derive(Clone, Debug, Default)]
pub struct Parsed {
    pub config: Config,
    /// The settings that were ignored because a repo's file may not make them.
    pub refused: Vec<Problem>,
}

/// Returns `base` with the file applied to it. One invalid line fails the whole file.
pub fn parse(base: &Config, bytes: &[u8], path: &Path, source: Source) -> Result<Parsed> {
    let content = text::decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let location = |offset: usize| {
        let line = content.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        format!("{}, line {line}", path.display())
    };
    let invalid = |offset: usize, cause: String, hint: String| {
        Error::new(Code::BadConfig, format!("{}: {cause}", location(offset)), hint)
    };
    let document = DeTable::parse(&content).map_err(|cause| {
        let offset = cause.span().map_or(0, |span| span.start);
        invalid(
            offset,
            cause.message().trim().into(),
            "Fix that line. `ckptctl config` shows the syntax.".into(),
        )
    })?;

    let mut parsed = Parsed { config: base.clone(), refused: Vec::new() };
    let mut seen = Vec::new();
    for (name, offset, value) in assignments(document.get_ref()) {
        let Some(key) = KEYS.iter().find(|key| key.name == name) else {
            return Err(invalid(offset, format!("unknown key `{name}`"), suggestion(&name)));
        };
        if seen.contains(&key.name) {
            return Err(invalid(
                offset,
                format!("`{name}` is set twice"),
                "Keep one of the two.".into(),
            ));
        }
        seen.push(key.name);
        let mut changed = parsed.config.clone();
        (key.slot)(&mut changed).set(value).map_err(|expected| {
            invalid(
                offset,
                format!("`{name}` has an invalid value"),
                format!("Give it {expected}."),
            )
        })?;
        let forbidden = match source {
            Source::Repo => forbidden_change(key, &mut parsed.config, &mut changed),
            Source::User => None,
        };
        match forbidden {
            None => parsed.config = changed,
            Some(verb) => parsed.refused.push(Problem::new(
                format!(
                    "{}: a repo cannot {verb} `{name}`, so that line has no effect",
                    location(offset)
                ),
                "Set it in your own config.toml. `ckptctl config` shows where that is.",
            )),
        }
    }
    Ok(parsed)
}

/// Lists the file's assignments in order, each as its normalised `section.key`, its offset and its
/// value.
fn assignments<'a, 'i>(document: &'a DeTable<'i>) -> Vec<(String, usize, &'a DeValue<'i>)> {
    let normalise = |name: &str| name.trim().to_lowercase().replace('-', "_");
    let mut found = Vec::new();
    for (outer, value) in document {
        let section = normalise(outer.get_ref());
        match value.get_ref() {
            DeValue::Table(table) => found.extend(table.iter().map(|(key, value)| {
                (
                    format!("{section}.{}", normalise(key.get_ref())),
                    key.span().start,
                    value.get_ref(),
                )
            })),
            other => found.push((section, outer.span().start, other)),
        }
    }
    found.sort_by_key(|(_, offset, _)| *offset);
    found
}

fn suggestion(unknown: &str) -> String {
    let known = || KEYS.iter().filter_map(|key| key.name.split_once('.'));
    let field = unknown.rsplit('.').next().unwrap_or(unknown);
    let nearest = text::nearest(field, known().map(|(_, field)| field));
    // Several sections may have such a key. The one that was written comes first.
    let candidates = known().filter(|(_, field)| Some(*field) == nearest);
    let (section, field) =
        candidates.min_by_key(|(section, _)| !unknown.starts_with(section)).unwrap_or_default();
    format!("Did you mean `{field}` under [{section}]? `ckptctl config` lists every key.")
}

/// If a repo's file may not make this change, returns the verb that describes it.
fn forbidden_change(key: &Key, before: &mut Config, after: &mut Config) -> Option<&'static str> {
    let old = (key.slot)(before).magnitude();
    let new = (key.slot)(after).magnitude();
    match key.repo_may {
        RepoMay::NotSet => Some("set"),
        RepoMay::KeepInside if new > 0 => Some("point outside itself with"),
        RepoMay::Lower if new > old => Some("raise"),
        RepoMay::Raise if new < old => Some("lower"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn read(text: &str, source: Source) -> Result<Parsed> {
        parse(&Config::default(), text.as_bytes(), Path::new("c.toml"), source)
    }

    #[test]
    fn a_file_from_another_editor_reads_like_a_clean_one() {
        let clean = read(
            "[capture]\nmax_file_size = \"2MiB\"\n[triggers]\nsettle = \"5s\"\n",
            Source::User,
        );
        let messy =
            "\u{feff}[Capture]\r\nMax-File-Size = '2 mib'\r\n[TRIGGERS]\r\nSettle = \" 5S \"";
        let config = clean.unwrap().config;
        assert_eq!(
            (config.capture.max_file_size, config.triggers.settle),
            (2 << 20, Duration::from_secs(5))
        );
        assert_eq!(read(messy, Source::User).unwrap().config, config);
    }

    #[test]
    fn errors_name_their_line_and_give_a_hint() {
        let cases = [
            (
                "[retention]\n\nmax_chekpoints = 3",
                "line 3: unknown key",
                "`max_checkpoints` under [retention]",
            ),
            ("settle = '1s'", "line 1: unknown key", "`settle` under [triggers]"),
            ("[triggers]\nsettle = 2", "line 2: `triggers.settle`", "such as \"2s\""),
            ("[retention]\nmax_auto = -1", "line 2", "whole number"),
            ("[retention]\nmax_auto = 1\nMAX_AUTO = 2", "line 3", "Keep one"),
            ("[capture]\ncontext_files = ['../x']", "line 2", "inside the repo"),
            ("\n[capture\n", "line 2", "Fix"),
        ];
        for (text, message, hint) in cases {
            let error = read(text, Source::User).unwrap_err();
            assert!(error.message.contains(message) && error.hint.contains(hint), "{error:?}");
        }
    }

    #[test]
    fn a_repo_cannot_loosen_limits_shorten_retention_or_read_variables() {
        let hostile = "[capture]\nmax_file_size = '1GiB'\nenv = ['TOKEN']\n\
                       [retention]\nmax_age = '1s'\nkeep_named = false\nmax_store_size = '1TiB'";
        let parsed = read(hostile, Source::Repo).unwrap();
        assert_eq!((parsed.config, parsed.refused.len()), (Config::default(), 5));

        let tuned =
            read("[capture]\nmax_file_size = 9\n[retention]\nmax_auto = 5000", Source::Repo)
                .unwrap();
        assert_eq!(
            (tuned.config.capture.max_file_size, tuned.config.retention.max_auto),
            (9, 5000)
        );
    }

    #[test]
    fn lists_add_to_the_defaults() {
        let rescue =
            read("[capture]\nrescue = ['notes/**']", Source::User).unwrap().config.capture.rescue;
        assert_eq!((rescue[0].as_str(), rescue[5].as_str()), (".env", "notes/**"));
    }

    #[test]
    fn printed_settings_read_back_unchanged() {
        let lines =
            Config::default().settings().into_iter().map(|s| format!("{} = {}\n", s.key, s.value));
        assert_eq!(
            read(&lines.collect::<String>(), Source::User).unwrap().config,
            Config::default()
        );
    }
}
