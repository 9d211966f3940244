//! Columns that line up, and text cut to fit.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{DIM, Out, PLAIN};

const GAP: usize = 2;

pub type Row = Vec<(Style, String)>;

/// How wide one more column can be. `None` if the output is not a terminal.
pub fn room_after(out: &Out, rows: &[Row]) -> Option<usize> {
    let used: usize = widths(rows).iter().map(|width| width + GAP).sum();
    out.width.map(|width| width.saturating_sub(used))
}

fn widths(rows: &[Row]) -> Vec<usize> {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        for (width, (_, text)) in widths.iter_mut().zip(row) {
            *width = text.width().max(*width);
        }
    }
    widths
}

pub fn dimmed(cells: &[&str]) -> Row {
    cells.iter().map(|cell| (DIM, cell.to_string())).collect()
}

/// Prints two columns: labels and their values.
pub fn print_facts<'a>(out: &mut Out, facts: impl IntoIterator<Item = (&'a str, String)>) {
    let row = |(label, value): (&str, String)| vec![(DIM, label.into()), (PLAIN, value)];
    print(out, &facts.into_iter().map(row).collect::<Vec<_>>());
}

/// Prints a table under `titles`. Its last column gets the width that the others leave.
pub fn print_fitted<T>(
    out: &mut Out,
    titles: &[&str],
    items: &[T],
    row: impl Fn(&T) -> Row,
    last_cell: impl Fn(&T, usize) -> (Style, String),
) {
    let Some((last_title, titles)) = titles.split_last() else { return };
    let mut rows = vec![dimmed(titles)];
    rows.extend(items.iter().map(row));
    let room = room_after(out, &rows).unwrap_or(200);
    rows[0].push((DIM, cut(last_title, room)));
    for (row, item) in rows[1..].iter_mut().zip(items) {
        row.push(last_cell(item, room));
    }
    print(out, &rows);
}

pub fn print(out: &mut Out, rows: &[Row]) {
    let widths = widths(rows);
    for row in rows {
        let mut line = String::new();
        for ((style, text), width) in row.iter().zip(&widths) {
            if !text.is_empty() {
                line += &out.paint(*style, text);
            }
            line += &" ".repeat(width - text.width() + GAP);
        }
        out.line(line.trim_end());
    }
}

/// Shortens text to a width, and marks the cut with an ellipsis.
pub fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain((width > 0).then_some('…')).collect()
}
