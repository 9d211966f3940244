//! Shortens and wraps texts and ids for display.

use std::path::Path;

use ckpt_api::WirePath;
use ckpt_api::text::{escape, one_line, shell_word};
use unicode_width::UnicodeWidthChar;

/// The first line of a text, with control characters escaped.
pub fn first_line(text: &str) -> String {
    escape(text.trim().lines().next().unwrap_or_default())
}

/// The first 8 characters of an id.
pub fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

/// Wraps text, at a space where possible.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.replace('\t', "    ").lines() {
        let mut rest = line;
        loop {
            let mut used = 0;
            let over = rest.char_indices().find(|(at, c)| {
                used += c.width().unwrap_or(0);
                used > width && *at > 0
            });
            let Some((end, _)) = over else { break };
            let end = match rest[..end].rfind(' ') {
                Some(space) if space > end / 2 => space + 1,
                _ => end,
            };
            lines.push(rest[..end].to_owned());
            rest = &rest[end..];
        }
        lines.push(rest.to_owned());
    }
    lines
}

/// Wraps a text into at most `count` lines, and marks a cut with an ellipsis.
pub fn first_lines(text: &str, width: usize, count: usize) -> Vec<String> {
    let mut lines = wrap(&escape(one_line(text)), width);
    if lines.len() > count {
        let rest = lines.split_off(count - 1).concat();
        lines.push(super::table::cut(&rest, width));
    }
    lines
}

/// A `ckptctl` command with these words and one path of the repo at `root`, as it is to be typed in
/// the current directory.
pub fn command_with_path(root: &WirePath, words: &[&str], path: &WirePath) -> String {
    let cwd = std::env::current_dir().unwrap_or_default();
    let is_in_repo = cwd.starts_with(&root.path);
    let file = Path::new(&root.path).join(&path.path);
    let file =
        file.strip_prefix(&cwd).ok().filter(|_| is_in_repo).unwrap_or(&file).to_string_lossy();
    let repo: &[&str] = if is_in_repo { &[] } else { &["-C", &root.path] };
    let all = [&["ckptctl"], repo, words, &["--", &file]].concat();
    escape(all.into_iter().map(shell_word).collect::<Vec<_>>().join(" "))
}
