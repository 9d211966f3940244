//! Draws the screen. Only the visible lines are built, since the history may be very long.

use ckpt_api::text::{count, escape, escape_lines};
use ckpt_api::{Checkpoint, Kind};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Padding, Paragraph};
use unicode_width::UnicodeWidthStr;

use super::app::{App, Dialog, Focus};
use crate::ui::checkpoint::name_or_kind;
use crate::ui::patch::Painter;
use crate::ui::steps::TurnKey;
use crate::ui::{
    self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW, changes, first_line, first_lines, short,
    table, time, wrap,
};

const KEYS: &str = "/ search  r restore  f file  v revert  h hunk  p pin  u undo  ? help  q quit";

pub fn draw(frame: &mut Frame<'_>, app: &mut App) {
    let [main, footer] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    // Half of a narrow screen is too little to read a diff in.
    let width =
        if app.focus == Focus::Text && main.width < 140 { 0 } else { (main.width / 2).min(64) };
    let [left, right] =
        Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).areas(main);
    draw_timeline(frame, left, app);

    let mut facts = app.timeline.selected().map(facts).unwrap_or_default();
    if let Some(found) = app.timeline.selected_match() {
        facts.push(span(YELLOW, format!("{}:{}", found.path, found.line)).into());
        facts.push(span(YELLOW, first_line(&found.text)).into());
    }
    let files = app.detail().map_or(1, |detail| detail.files.len().max(1));
    let height = (facts.len() + files.min(usize::from(right.height) / 4) + 2) as u16;
    let [top, bottom] =
        Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(right);
    draw_checkpoint(frame, top, app, facts);
    draw_text(frame, bottom, app);

    let search = escape(&app.timeline.search);
    let pending = if app.awaits_hits { "  searching contents…" } else { "" };
    let (style, status) = match &app.dialog {
        _ if app.is_waiting => (YELLOW, "Working…".into()),
        Some(Dialog { action: Some(_), .. }) => {
            (BOLD, "y goes ahead; any other key cancels".into())
        }
        Some(_) => (DIM, "Any key closes this".into()),
        None if let Some((_, picker)) = &app.picker => {
            (BOLD, format!("{}  Esc cancels", picker.question()))
        }
        None if app.is_searching => (BOLD, format!("/{search}▏{pending}")),
        None if !search.is_empty() => (PLAIN, format!("/{search}{pending}  (Esc clears)  ? help")),
        None => (DIM, KEYS.into()),
    };
    frame.render_widget(span(style, status), footer);
    draw_dialog(frame, main, app);
    if !app.has_colour {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

fn span(style: anstyle::Style, text: impl Into<String>) -> Span<'static> {
    Span::styled(text.into(), style)
}

/// Draws a border with a title, and returns the area inside it.
fn draw_pane(frame: &mut Frame<'_>, area: Rect, title: &str, has_focus: bool) -> Rect {
    let title = span(if has_focus { BOLD } else { PLAIN }, format!(" {title} "));
    let block = Block::bordered()
        .title(title.patch_style(Style::new().remove_modifier(Modifier::DIM)))
        .border_style(if has_focus { CYAN } else { DIM });
    frame.render_widget(&block, area);
    block.inner(area)
}

fn highlight_if_selected(line: Line<'static>, width: u16, is_selected: bool) -> Line<'static> {
    if !is_selected {
        return line;
    }
    let text = line.to_string();
    let padding = " ".repeat(usize::from(width).saturating_sub(text.width()));
    Line::styled(text + &padding, Modifier::REVERSED)
}

fn draw_timeline(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let list = &app.timeline;
    let mut title = format!("Timeline {}/{}", list.len().min(list.cursor + 1), list.len());
    if list.len() < list.total() {
        title += &format!(", out of {}", list.total());
    }
    let inner = draw_pane(frame, area, &title, app.focus == Focus::Timeline);
    let height = usize::from(inner.height);
    let turn = |index: usize| TurnKey::of(list.get(index)?);
    // A turn's heading stands above its first checkpoint on the screen.
    let heading = |top: usize, index: usize| match turn(index) {
        Some(key) if index == top || turn(index - 1) != Some(key) => {
            turn_heading(key, inner.width.into())
        }
        _ => Vec::new(),
    };
    let lines_to_cursor =
        |top| (top..=list.cursor).map(|index| 1 + heading(top, index).len()).sum::<usize>();
    // Scroll as little as possible to keep the cursor on the screen.
    let earliest = app.top.clamp(list.cursor.saturating_sub(height), list.cursor);
    let top =
        (earliest..list.cursor).find(|&top| lines_to_cursor(top) <= height).unwrap_or(list.cursor);

    let mut lines = Vec::new();
    for index in top..top + height {
        let Some(checkpoint) = list.get(index) else { break };
        lines.extend(heading(top, index));
        let line = row(checkpoint, inner.width.into());
        lines.push(highlight_if_selected(line, inner.width, index == list.cursor));
    }
    if lines.is_empty() {
        lines.push(span(DIM, "Nothing matches.").into());
    }
    frame.render_widget(Paragraph::new(lines), inner);
    app.top = top;
    app.page_size = height.saturating_sub(2).max(1);
}

fn turn_heading(turn: TurnKey<'_>, width: usize) -> Vec<Line<'static>> {
    let prompt = first_lines(turn.prompt, width.saturating_sub(2), 2).into_iter();
    let title = span(CYAN.bold(), format!("╭ {}", turn.title(None)));
    [title]
        .into_iter()
        .chain(prompt.map(|line| span(CYAN, format!("│ {line}"))))
        .map(Line::from)
        .collect()
}

fn row(checkpoint: &Checkpoint, width: usize) -> Line<'static> {
    let (mark_style, mark) = match &checkpoint.test {
        Some(test) if test.passed => (GREEN.bold(), '✓'),
        Some(_) => (RED.bold(), '✗'),
        None => (DIM, '·'),
    };
    let mut spans = vec![
        span(CYAN, if TurnKey::of(checkpoint).is_some() { "│" } else { " " }),
        span(mark_style, format!("{mark}{}", if checkpoint.pinned { '*' } else { ' ' })),
        span(YELLOW, format!("{:.*} ", if width < 50 { 4 } else { 8 }, checkpoint.id)),
        span(DIM, format!("{:>3} ", time::ago(checkpoint.created_at).trim_end_matches(" ago"))),
    ];
    if checkpoint.kind != Kind::Auto {
        let name = name_or_kind(checkpoint);
        spans.push(span(if checkpoint.test.is_some() { mark_style } else { BOLD }, name + " "));
    }
    let is_restore = checkpoint.created_by == "restore" && checkpoint.kind == Kind::Auto;
    let restore = checkpoint.description.as_deref().filter(|_| is_restore).map(first_line);
    if let Some(action) = restore.or_else(|| ui::checkpoint::git_summary(checkpoint)) {
        let room = width.saturating_sub(spans.iter().map(Span::width).sum());
        spans.push(span(CYAN, table::cut(&format!("{action} "), room)));
    }
    let room = width.saturating_sub(spans.iter().map(Span::width).sum());
    let changed = match checkpoint.parent {
        Some(_) => changes::summary(&checkpoint.changes, checkpoint.files_changed, room),
        None => table::cut(&count(checkpoint.files, "file"), room),
    };
    spans.push(span(if mark == '✗' { RED } else { PLAIN }, changed));
    spans.into()
}

fn facts(checkpoint: &Checkpoint) -> Vec<Line<'static>> {
    let mut when = checkpoint.created_at.with_timezone(&chrono::Local).format("%F %T").to_string();
    if let Some(branch) = checkpoint.git.as_ref().and_then(|git| git.branch.as_ref()) {
        when += &format!(" on {}", escape(branch));
    }
    let mut lines = vec![span(DIM, when).into()];
    let cause = ui::Out::capture(|out| ui::checkpoint::show_cause(out, checkpoint));
    lines.extend(cause.lines().map(|line| Line::from(line.trim().to_owned())));
    if let Some(test) = &checkpoint.test {
        let (style, verdict) = if test.passed { (GREEN, "passed") } else { (RED, "failed") };
        let mut text = format!("Tests {verdict}{}", if test.partial { " (a part)" } else { "" });
        if let Some(subject) = test.failing.first().or(test.command.as_ref()) {
            text += &format!(": {}", first_line(subject));
        }
        lines.push(span(style, text).into());
    }
    lines
}

fn draw_checkpoint(frame: &mut Frame<'_>, area: Rect, app: &App, mut lines: Vec<Line<'static>>) {
    let mut title = match app.timeline.selected() {
        Some(checkpoint) => format!("{} {}", short(&checkpoint.id), checkpoint.kind),
        None => String::new(),
    };
    let files = app.detail().map_or(&[][..], |detail| &detail.files);
    if files.len() > 1 {
        title += &format!(", file {}/{}", app.file + 1, files.len());
    }
    let inner = draw_pane(frame, area, &title, app.focus == Focus::Files);
    for line in lines.iter_mut().filter(|line| line.width() > inner.width.into()) {
        let style = line.spans.first().map(|span| span.style).unwrap_or_default();
        *line = Line::styled(table::cut(&line.to_string(), inner.width.into()), style);
    }
    let room = usize::from(inner.height).saturating_sub(lines.len());
    if files.is_empty() && app.detail().is_some() {
        lines.push(span(DIM, "No file changed.").into());
    }
    for (n, file) in files.iter().enumerate().skip((app.file + 1).saturating_sub(room)).take(room) {
        let name = span(if n == app.file { BOLD } else { PLAIN }, changes::path(file));
        let line = span(changes::style(file.status), format!("{} ", file.status.letter())) + name;
        let is_selected = n == app.file && app.focus != Focus::Timeline;
        lines.push(highlight_if_selected(line, inner.width, is_selected));
    }
    frame.render_widget(Paragraph::new(lines), inner);
}

fn draw_text(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let note = app.detail().and_then(|detail| detail.note.as_deref());
    let file = app.selected_file();
    let shows_note = app.shows_note || (note.is_some() && file.is_none());
    let title = match (shows_note, note) {
        (true, _) => "Note",
        (_, Some(_)) => "Diff (n shows the note)",
        _ => "Diff",
    };
    let inner = draw_pane(frame, area, title, app.focus == Focus::Text);
    let wrapped_note: Vec<_> =
        wrap(note.unwrap_or("This checkpoint has no note."), inner.width.into())
            .into_iter()
            .map(|line| (if line.starts_with('#') { BOLD } else { PLAIN }, line))
            .collect();
    let lines = match &app.patch {
        _ if shows_note => &wrapped_note[..],
        Some((key, lines)) if Some(key) == file.as_ref() => lines,
        _ => &[],
    };
    let rows = |(style, line): &(anstyle::Style, String)| {
        let parts = if app.focus == Focus::Text && !line.is_empty() {
            wrap(line, inner.width.into())
        } else {
            vec![line.clone()]
        };
        parts.into_iter().map(|part| Line::from(span(*style, part))).collect::<Vec<_>>()
    };
    // Scrolling stops when the last line is at the bottom.
    let mut used = 0;
    let fits = |line: &&(anstyle::Style, String)| {
        used += rows(line).len();
        used <= inner.height.into()
    };
    let on_last_page = lines.iter().rev().take_while(fits).count();
    app.scroll = app.scroll.min(lines.len().saturating_sub(on_last_page.max(1)));
    let shown = lines.iter().skip(app.scroll).flat_map(rows).take(inner.height.into());
    frame.render_widget(Paragraph::new(shown.collect::<Vec<_>>()), inner);
}

fn draw_dialog(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let hunk = app.picker.as_ref().and_then(|(_, picker)| picker.current());
    let (title, text) = match (&app.dialog, hunk) {
        (Some(Dialog { title, text, action }), _) => {
            (format!("{title}{}", if action.is_some() { "?" } else { "" }), text.clone())
        }
        (None, Some(hunk)) => (changes::path(&hunk.file), escape_lines(&hunk.patch)),
        (None, None) => return,
    };
    let width = area.width.saturating_sub(4).min(90);
    let mut painter = Painter::default();
    let mut lines = Vec::new();
    for line in text.lines() {
        let style = if app.dialog.is_some() { PLAIN } else { painter.style(line.as_bytes()) };
        let parts = wrap(&format!("{line}\n"), width.saturating_sub(4).into());
        lines.extend(parts.into_iter().map(|part| span(style, part)));
    }
    let height = lines.len().saturating_add(2).min(area.height.into()) as u16;
    let area = area.centered(Constraint::Length(width), Constraint::Length(height));
    let room = usize::from(height.saturating_sub(2));
    app.dialog_scroll = app.dialog_scroll.min(lines.len().saturating_sub(room));
    let below = lines.len().saturating_sub(app.dialog_scroll + room);
    let more = if below > 0 { format!(" ↓ {below} more ") } else { String::new() };
    let block = Block::bordered()
        .border_style(Color::Yellow)
        .padding(Padding::horizontal(1))
        .title(span(BOLD, format!(" {title} ")))
        .title_bottom(more);
    let shown: Vec<Line<'_>> =
        lines.into_iter().skip(app.dialog_scroll).take(room).map(Line::from).collect();
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(shown).block(block), area);
}
