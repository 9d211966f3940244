//! Draws the screen. Only the visible lines are built, since the history may be very long.

use ckpt_api::text::{count, escape};
use ckpt_api::{Checkpoint, Kind};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Padding, Paragraph};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::app::{App, Dialog, Focus};
use crate::ui::{
    self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW, changes, first_line, short, table, time,
};

const KEYS: &str = "/ search  r restore  f file  v revert  p pin  u undo  n note  ? help  q quit";

pub fn draw(frame: &mut Frame<'_>, app: &mut App) {
    let [main, footer] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    // Half of a narrow screen is too little to read a diff in.
    let width =
        if app.focus == Focus::Text && main.width < 140 { 0 } else { (main.width / 2).min(64) };
    let [left, right] =
        Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).areas(main);
    draw_timeline(frame, left, app);

    let facts = app.timeline.selected().map(facts).unwrap_or_default();
    let files = app.detail().map_or(1, |detail| detail.files.len().max(1));
    let height = (facts.len() + files.min(usize::from(right.height) / 4) + 2) as u16;
    let [top, bottom] =
        Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(right);
    draw_checkpoint(frame, top, app, facts);
    draw_text(frame, bottom, app);

    let search = escape(&app.timeline.search);
    let (style, status) = match &app.dialog {
        _ if app.is_waiting => (YELLOW, "Working…".into()),
        Some(Dialog { action: Some(_), .. }) => {
            (BOLD, "y goes ahead; any other key cancels".into())
        }
        Some(_) => (DIM, "Any key closes this".into()),
        None if app.is_searching => (BOLD, format!("/{search}▏")),
        None if !search.is_empty() => (PLAIN, format!("/{search}  (Esc clears)  ? help")),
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
    let session = |index: usize| list.get(index)?.session.as_ref();
    // A session's heading takes a line above its first checkpoint on the screen.
    let starts_group = |top: usize, index: usize| {
        session(index).is_some() && (index == top || session(index - 1) != session(index))
    };
    let lines_to_cursor = |top| {
        (top..=list.cursor).map(|index| 1 + usize::from(starts_group(top, index))).sum::<usize>()
    };
    // Scroll as little as possible to keep the cursor on the screen.
    let earliest = app.top.clamp(list.cursor.saturating_sub(height), list.cursor);
    let top =
        (earliest..list.cursor).find(|&top| lines_to_cursor(top) <= height).unwrap_or(list.cursor);

    let mut lines = Vec::new();
    for index in top..top + height {
        let Some(checkpoint) = list.get(index) else { break };
        if let Some(id) = session(index).filter(|_| starts_group(top, index)) {
            let prompt = checkpoint.prompt.as_deref().map(first_line).unwrap_or_default();
            lines.push(span(CYAN, format!("╭ {} ", escape(short(id)))) + span(DIM, prompt));
        }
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

fn row(checkpoint: &Checkpoint, width: usize) -> Line<'static> {
    let (mark_style, mark) = match &checkpoint.test {
        Some(test) if test.passed => (GREEN.bold(), '✓'),
        Some(_) => (RED.bold(), '✗'),
        None => (DIM, '·'),
    };
    let mut spans = vec![
        span(CYAN, if checkpoint.session.is_some() { "│" } else { " " }),
        span(mark_style, format!("{mark}{}", if checkpoint.pinned { '*' } else { ' ' })),
        span(YELLOW, format!("{:.*} ", if width < 50 { 4 } else { 8 }, checkpoint.id)),
        span(DIM, format!("{:>3} ", time::ago(checkpoint.created_at).trim_end_matches(" ago"))),
    ];
    if checkpoint.kind != Kind::Auto {
        let is_generated = checkpoint.name.starts_with(&format!("{}-", checkpoint.kind));
        let name =
            if is_generated { checkpoint.kind.to_string() } else { escape(&checkpoint.name) };
        spans.push(span(if checkpoint.test.is_some() { mark_style } else { BOLD }, name + " "));
    }
    if let Some(git) = ui::checkpoint::git_summary(checkpoint) {
        let room = width.saturating_sub(spans.iter().map(Span::width).sum());
        spans.push(span(CYAN, table::cut(&format!("{git} "), room)));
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
    let wrapped_note: Vec<_> = wrap(note.unwrap_or("This checkpoint has no note."), inner.width)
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
            wrap(line, inner.width)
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

/// Wraps text, at a space where possible. ratatui can wrap too, but does not say how many lines
/// result, and scrolling needs that.
fn wrap(text: &str, width: u16) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.replace('\t', "    ").lines() {
        let mut rest = line;
        loop {
            let mut used = 0;
            let over = rest.char_indices().find(|(at, c)| {
                used += c.width().unwrap_or(0);
                used > width.into() && *at > 0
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

fn draw_dialog(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let Some(Dialog { title, text, action }) = &app.dialog else { return };
    let width = area.width.saturating_sub(4).min(90);
    let lines = wrap(text, width.saturating_sub(4));
    let height = lines.len().saturating_add(2).min(area.height.into()) as u16;
    let area = area.centered(Constraint::Length(width), Constraint::Length(height));
    let room = usize::from(height.saturating_sub(2));
    app.dialog_scroll = app.dialog_scroll.min(lines.len().saturating_sub(room));
    let below = lines.len().saturating_sub(app.dialog_scroll + room);
    let more = if below > 0 { format!(" ↓ {below} more ") } else { String::new() };
    let block = Block::bordered()
        .border_style(Color::Yellow)
        .padding(Padding::horizontal(1))
        .title(span(BOLD, format!(" {title}{} ", if action.is_some() { "?" } else { "" })))
        .title_bottom(more);
    let shown: Vec<Line<'_>> =
        lines.into_iter().skip(app.dialog_scroll).take(room).map(Line::from).collect();
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(shown).block(block), area);
}
