//! The colours of a patch.

use anstyle::Style;
use ckpt_api::text::escape_lines;

use super::{BOLD, CYAN, DIM, GREEN, Out, PLAIN, RED};

/// Colours a patch. It must see every line, in order, to tell headers from content.
#[derive(Default)]
pub struct Painter {
    in_hunk: bool,
}

impl Painter {
    pub fn style(&mut self, line: &[u8]) -> Style {
        if line.starts_with(b"diff --git ") {
            self.in_hunk = false;
        } else if line.starts_with(b"@@") {
            self.in_hunk = true;
        }
        match line.first() {
            Some(b'#') => DIM,
            _ if !self.in_hunk => BOLD,
            Some(b'@') => CYAN,
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            _ => PLAIN,
        }
    }

    /// Prints `lines`, which must not end in the middle of a line.
    pub fn print(&mut self, out: &mut Out, lines: &[u8]) {
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            out.styled(self.style(line), escape_lines(line.strip_suffix(b"\n").unwrap_or(line)));
        }
    }
}
