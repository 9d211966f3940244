//! Lists of changed paths.

use anstyle::Style;
use ckpt_api::{ChangeStatus, FileChange, FileDiff, Skipped, WirePath};
use unicode_width::UnicodeWidthStr;

use super::table::{self, Row};
use super::{DIM, GREEN, Out, PLAIN, RED, YELLOW};

pub fn style(status: ChangeStatus) -> Style {
    match status {
        ChangeStatus::Added => GREEN,
        ChangeStatus::Deleted | ChangeStatus::Unmerged => RED,
        _ => YELLOW,
    }
}

/// The path, with a slash for a directory and the old name for a rename.
pub fn path(change: &FileChange) -> String {
    let from = change.from.as_ref().map(|from| format!("{from} -> ")).unwrap_or_default();
    format!("{from}{}{}", change.path, if change.directory { "/" } else { "" })
}

pub fn with_status_letter(out: &Out, change: &FileChange) -> String {
    format!("{} {}", out.paint(style(change.status), change.status.letter()), path(change))
}

pub fn with_reason(_: &Out, skipped: &Skipped) -> String {
    format!("{}: {}", skipped.path, skipped.reason.describe())
}

/// Names as many of `total` changes as fit on one line, such as `db.rs +pool.rs -old.rs (4 more)`.
pub fn summary(changes: &[FileChange], total: u64, width: usize) -> String {
    let line = |shown: &[FileChange], whole_paths: bool| {
        let mut words: Vec<String> =
            shown.iter().map(|change| summary_entry(change, whole_paths)).collect();
        let files_shown = shown.iter().filter(|change| !change.directory).count() as u64;
        if total > files_shown {
            words.push(format!("({} more)", total - files_shown));
        }
        words.join(" ")
    };
    // If the whole paths do not fit, try the file names alone, and then fewer and fewer of them.
    let shorter = (1..=changes.len()).rev().map(|n| line(&changes[..n], false));
    let mut candidates = std::iter::once(line(changes, true)).chain(shorter);
    let first_only = &changes[..changes.len().min(1)];
    candidates
        .find(|line| line.width() <= width)
        .unwrap_or_else(|| table::cut(&line(first_only, false), width))
}

fn summary_entry(change: &FileChange, whole_path: bool) -> String {
    let name = |path: &WirePath| {
        let path = path.to_string();
        let name = if whole_path { &path } else { path.rsplit('/').next().unwrap_or(&path) };
        format!("{name}{}", if change.directory { "/" } else { "" })
    };
    let new = name(&change.path);
    match (change.status, change.from.as_ref().map(name)) {
        (ChangeStatus::Added, _) => format!("+{new}"),
        (ChangeStatus::Deleted, _) => format!("-{new}"),
        (ChangeStatus::Skipped, _) => format!("{new} (not saved)"),
        (_, Some(old)) if old == new => format!("{new} (moved)"),
        (_, Some(old)) => format!("{old}->{new}"),
        _ => new,
    }
}

/// Prints a row for each file, with the numbers of added and removed lines.
pub fn show_files(out: &mut Out, files: &[FileDiff], indent: &str) {
    let row = |file: &FileDiff| -> Row {
        let lines = |sign, lines: Option<u64>| match lines {
            None | Some(0) => String::new(),
            Some(n) => format!("{sign}{n}"),
        };
        let remark = if file.withheld {
            "ignored; name its path to see more"
        } else if file.binary {
            "binary"
        } else {
            ""
        };
        vec![
            (style(file.change.status), format!("{indent}{}", file.change.status.letter())),
            (PLAIN, path(&file.change)),
            (GREEN, lines('+', file.added)),
            (RED, lines('-', file.removed)),
            (DIM, remark.into()),
        ]
    };
    table::print(out, &files.iter().map(row).collect::<Vec<_>>());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_summary_drops_directories_first_and_then_names() {
        let change = |path: &str, status| FileChange {
            path: path.into(),
            status,
            directory: false,
            from: None,
        };
        let changes =
            [change("src/db.rs", ChangeStatus::Modified), change("src/文.rs", ChangeStatus::Added)];
        let fitted = [40, 25, 15, 8].map(|width| summary(&changes, 3, width));
        assert_eq!(
            fitted,
            [
                "src/db.rs +src/文.rs (1 more)",
                "db.rs +文.rs (1 more)",
                "db.rs (2 more)",
                "db.rs (…"
            ]
        );
    }
}
