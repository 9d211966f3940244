//! Reads and prints one setting's value.

use std::path::{Component, Path};
use std::time::Duration;

use toml::de::DeValue;

use super::WatcherChoice;

const WATCHERS: [(&str, WatcherChoice); 3] =
    [("auto", WatcherChoice::Auto), ("walk", WatcherChoice::Walk), ("poll", WatcherChoice::Poll)];
const MIN_DURATION: Duration = Duration::from_millis(10);
/// Longer than anyone needs, but short enough that adding it to a time cannot overflow.
const MAX_DURATION: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

/// A reference to one field of the configuration, with the kind of value that it takes.
pub(super) enum Slot<'a> {
    Size(&'a mut u64),
    SizeOrZero(&'a mut u64),
    Count(&'a mut u64),
    Duration(&'a mut Duration),
    Flag(&'a mut bool),
    Watcher(&'a mut WatcherChoice),
    List(&'a mut Vec<String>),
    /// Paths inside the repo.
    Paths(&'a mut Vec<String>),
    Dir(&'a mut String),
    Text(&'a mut String),
    /// Text that is never printed.
    Secret(&'a mut String),
    Provider(&'a mut String),
}

impl Slot<'_> {
    /// Stores a value, or returns a description of what was expected. A list is appended to, so
    /// that adding one pattern does not silently drop the defaults.
    pub fn set(&mut self, value: &DeValue<'_>) -> Result<(), &'static str> {
        let word = scalar_text(value);
        let word = word.as_deref();
        match self {
            Self::Size(slot) => {
                **slot = word
                    .and_then(size)
                    .filter(|&bytes| bytes > 0)
                    .ok_or(r#"a size such as "100MiB""#)?;
            }
            Self::SizeOrZero(slot) => {
                **slot = word.and_then(size).ok_or(r#"a size such as "1GiB", or 0"#)?
            }
            Self::Count(slot) => {
                **slot =
                    word.and_then(|word| word.parse().ok()).ok_or("a whole number, 0 or more")?;
            }
            Self::Duration(slot) => {
                **slot = word
                    .and_then(|word| humantime::parse_duration(word).ok())
                    .filter(|duration| (MIN_DURATION..=MAX_DURATION).contains(duration))
                    .ok_or(r#"a time from 10ms to 100 years, such as "2s", "30m" or "7d""#)?;
            }
            Self::Flag(slot) => {
                **slot = word.and_then(|word| word.parse().ok()).ok_or("true or false")?
            }
            Self::Watcher(slot) => {
                let found = WATCHERS.iter().find(|(name, _)| Some(*name) == word);
                **slot = found.ok_or(r#""auto", "walk" or "poll""#)?.1;
            }
            Self::Dir(slot) => {
                **slot = value.as_str().ok_or("the path of a directory")?.trim().into()
            }
            Self::Text(slot) | Self::Secret(slot) => {
                **slot = value.as_str().ok_or("a string")?.trim().into()
            }
            Self::Provider(slot) => {
                let known = word.filter(|word| ["github", "jira", "linear", "none"].contains(word));
                **slot = known.ok_or(r#""github", "jira", "linear" or "none""#)?.into();
            }
            Self::List(slot) => extend(slot, strings(value).ok_or("a list of strings")?),
            Self::Paths(slot) => {
                let paths = strings(value)
                    .and_then(|all| all.iter().map(|path| path_inside_repo(path)).collect());
                extend(
                    slot,
                    paths.ok_or("a list of paths inside the repo, without `..` or `.git`")?,
                );
            }
        }
        Ok(())
    }

    /// A number by which to compare the values of a key that a repo may only raise or lower. For a
    /// directory it is 1 if the path is outside the repo, and otherwise 0.
    pub fn magnitude(&self) -> u128 {
        match self {
            Self::Size(n) | Self::SizeOrZero(n) | Self::Count(n) => (**n).into(),
            Self::Duration(duration) => duration.as_nanos(),
            Self::Flag(flag) => (**flag).into(),
            Self::Dir(path) => {
                let is_root = matches!(path.as_str(), "" | ".");
                let is_inside = is_root || path_inside_repo(path).is_some();
                (path.starts_with('~') || !is_inside).into()
            }
            Self::Watcher(_)
            | Self::List(_)
            | Self::Paths(_)
            | Self::Text(_)
            | Self::Secret(_)
            | Self::Provider(_) => 0,
        }
    }

    pub fn to_toml(&self) -> String {
        match self {
            Self::Size(bytes) | Self::SizeOrZero(bytes) => {
                let units = [("GiB", 30), ("MiB", 20), ("KiB", 10)];
                let exact = units.into_iter().find(|(_, shift)| **bytes % (1 << shift) == 0);
                let (unit, shift) = exact.unwrap_or(("B", 0));
                format!(r#""{}{unit}""#, **bytes >> shift)
            }
            Self::Count(n) => n.to_string(),
            Self::Duration(duration) => format!(r#""{}""#, humantime::format_duration(**duration)),
            Self::Flag(flag) => flag.to_string(),
            Self::Secret(text) => if text.is_empty() { r#""""# } else { r#""(hidden)""# }.into(),
            Self::Dir(text) | Self::Text(text) | Self::Provider(text) => {
                toml::Value::from(text.as_str()).to_string()
            }
            Self::Watcher(choice) => {
                let name =
                    WATCHERS.iter().find(|(_, known)| known == *choice).map_or("", |found| found.0);
                format!(r#""{name}""#)
            }
            Self::List(items) | Self::Paths(items) => toml::Value::from(items.to_vec()).to_string(),
        }
    }
}

/// Returns a scalar as lower-case text, so that `10` equals `"10"`, and `"2S"` equals `"2s"`.
fn scalar_text(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.trim().to_lowercase()),
        DeValue::Integer(n) => {
            i64::from_str_radix(n.as_str(), n.radix()).ok().map(|n| n.to_string())
        }
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn size(word: &str) -> Option<u64> {
    word.parse::<bytesize::ByteSize>().ok().map(|size| size.0)
}

fn strings(value: &DeValue<'_>) -> Option<Vec<String>> {
    match value {
        DeValue::String(only) => Some(vec![only.to_string()]),
        DeValue::Array(items) => {
            items.iter().map(|item| item.get_ref().as_str().map(String::from)).collect()
        }
        _ => None,
    }
}

fn extend(list: &mut Vec<String>, items: Vec<String>) {
    // Order matters among patterns, so a repeated one moves to the end.
    list.retain(|known| !items.contains(known));
    list.extend(items);
}

/// Normalises a relative path. Returns `None` unless it is inside the repo and outside `.git`.
fn path_inside_repo(path: &str) -> Option<String> {
    let mut names = Vec::new();
    for component in Path::new(path).components() {
        match component {
            Component::CurDir => {}
            Component::Normal(name) if !name.eq_ignore_ascii_case(".git") => {
                names.push(name.to_str()?)
            }
            _ => return None,
        }
    }
    (!names.is_empty()).then(|| names.join("/"))
}
