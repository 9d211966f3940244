//! Draws the screen. Only the lines that fit are made.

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
    timeline(frame, left, app);

    let facts = app.timeline.selected().map(facts).unwrap_or_default();
    let files = app.detail().map_or(1, |detail| detail.files.len().max(1));
    let height = (facts.len() + files.min(usize::from(right.height) / 4) + 2) as u16;
    let [top, bottom] =
        Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(right);
    checkpoint(frame, top, app, facts);
    text(frame, bottom, app);

    let search = escape(&app.timeline.search);
    let (style, status) = match &app.dialog {
        _ if app.is_waiting => (YELLOW, "Working…".into()),
        Some(Dialog { action: Some(_), .. }) => {
            (BOLD, "y goes ahead; any other key does not".into())
        }
        Some(_) => (DIM, "Any key closes this".into()),
        None if app.is_searching => (BOLD, format!("/{search}▏")),
        None if !search.is_empty() => (PLAIN, format!("/{search}  (Esc clears)  ? help")),
        None => (DIM, KEYS.into()),
    };
    frame.render_widget(span(style, status), footer);
    dialog(frame, main, app);
    if !app.has_colour {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

/// In the styles that the other commands use.
fn span(style: anstyle::Style, text: impl Into<String>) -> Span<'static> {
    let colours =
        [(RED, Color::Red), (GREEN, Color::Green), (YELLOW, Color::Yellow), (CYAN, Color::Cyan)];
    let colour = colours
        .iter()
        .find(|(known, _)| known.get_fg_color() == style.get_fg_color())
        .map(|(_, colour)| *colour);
    let effects = [(BOLD, Modifier::BOLD), (DIM, Modifier::DIM)]
        .into_iter()
        .filter(|(known, _)| style.get_effects().contains(known.get_effects()));
    Span::styled(
        text.into(),
        Style {
            fg: colour,
            add_modifier: effects.map(|(_, modifier)| modifier).collect(),
            ..Style::new()
        },
    )
}

/// Draws a frame, and returns the room inside it.
fn pane(frame: &mut Frame<'_>, area: Rect, title: &str, has_focus: bool) -> Rect {
    let title = span(if has_focus { BOLD } else { PLAIN }, format!(" {title} "));
    let block = Block::bordered()
        .title(title.patch_style(Style::new().remove_modifier(Modifier::DIM)))
        .border_style(span(if has_focus { CYAN } else { DIM }, "").style);
    frame.render_widget(&block, area);
    block.inner(area)
}

fn selected(line: Line<'static>, width: u16, is_selected: bool) -> Line<'static> {
    if !is_selected {
        return line;
    }
    let text = line.to_string();
    let padding = " ".repeat(usize::from(width).saturating_sub(text.width()));
    Line::styled(text + &padding, Modifier::REVERSED)
}

fn timeline(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let list = &app.timeline;
    let of_all = if list.len() < list.total() {
        format!(", out of {}", list.total())
    } else {
        String::new()
    };
    let title = format!("Timeline {}/{}{of_all}", list.len().min(list.cursor + 1), list.len());
    let inner = pane(frame, area, &title, app.focus == Focus::Timeline);
    let (height, session) = (usize::from(inner.height), |place: usize| {
        list.get(place).and_then(|checkpoint| checkpoint.session.as_ref())
    });
    let starts_group = |top: usize, place: usize| {
        session(place).is_some() && (place == top || session(place - 1) != session(place))
    };
    let lines_to_cursor = |top| {
        (top..=list.cursor).map(|place| 1 + usize::from(starts_group(top, place))).sum::<usize>()
    };
    let earliest = app.top.clamp(list.cursor.saturating_sub(height), list.cursor);
    let top =
        (earliest..list.cursor).find(|&top| lines_to_cursor(top) <= height).unwrap_or(list.cursor);

    let mut lines = Vec::new();
    for (place, checkpoint) in
        (top..top + height).filter_map(|place| Some((place, list.get(place)?)))
    {
        if let Some(id) = session(place).filter(|_| starts_group(top, place)) {
            let prompt = checkpoint.prompt.as_deref().map(first_line).unwrap_or_default();
            lines.push(Line::from(vec![
                span(CYAN, format!("╭ {} ", escape(short(id)))),
                span(DIM, prompt),
            ]));
        }
        lines.push(selected(
            row(checkpoint, inner.width.into()),
            inner.width,
            place == list.cursor,
        ));
    }
    if lines.is_empty() {
        lines.push(span(DIM, "Nothing matches.").into());
    }
    frame.render_widget(Paragraph::new(lines), inner);
    (app.top, app.page) = (top, height.saturating_sub(2).max(1));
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
        let is_stamped = checkpoint.name.starts_with(&format!("{}-", checkpoint.kind));
        let name = if is_stamped { checkpoint.kind.to_string() } else { escape(&checkpoint.name) };
        spans.push(span(if checkpoint.test.is_some() { mark_style } else { BOLD }, name + " "));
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
    let branch = checkpoint
        .git
        .as_ref()
        .and_then(|git| git.branch.as_ref())
        .map(|branch| format!(" on {}", escape(branch)));
    let when = checkpoint.created_at.with_timezone(&chrono::Local).format("%F %T");
    let mut lines = vec![span(DIM, format!("{when}{}", branch.unwrap_or_default())).into()];
    let cause = ui::Out::capture(|out| ui::checkpoint::show_cause(out, checkpoint));
    lines.extend(cause.lines().map(|line| Line::from(line.trim().to_owned())));
    if let Some(test) = &checkpoint.test {
        let named = test
            .failing
            .first()
            .or(test.command.as_ref())
            .map(|text| format!(": {}", first_line(text)))
            .unwrap_or_default();
        let (style, verdict) = if test.passed { (GREEN, "passed") } else { (RED, "failed") };
        lines.push(
            span(
                style,
                format!("Tests {verdict}{}{named}", if test.partial { " (a part)" } else { "" }),
            )
            .into(),
        );
    }
    lines
}

fn checkpoint(frame: &mut Frame<'_>, area: Rect, app: &App, mut lines: Vec<Line<'static>>) {
    let title = app
        .timeline
        .selected()
        .map(|checkpoint| format!("{} {}", short(&checkpoint.id), checkpoint.kind))
        .unwrap_or_default();
    let files = app.detail().map_or(&[][..], |detail| &detail.files);
    let place = if files.len() > 1 {
        format!(", file {}/{}", app.file + 1, files.len())
    } else {
        String::new()
    };
    let inner = pane(frame, area, &(title + &place), app.focus == Focus::Files);
    let room = usize::from(inner.height).saturating_sub(lines.len());
    if files.is_empty() && app.detail().is_some() {
        lines.push(span(DIM, "No file changed.").into());
    }
    for (n, file) in files.iter().enumerate().skip((app.file + 1).saturating_sub(room)).take(room) {
        let name = span(if n == app.file { BOLD } else { PLAIN }, changes::path(file));
        let line = Line::from(vec![
            span(changes::style(file.status), format!("{} ", file.status.letter())),
            name,
        ]);
        lines.push(selected(line, inner.width, n == app.file && app.focus != Focus::Timeline));
    }
    frame.render_widget(Paragraph::new(lines), inner);
}

fn text(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let (note, file) =
        (app.detail().and_then(|detail| detail.note.as_deref()), app.selected_file());
    let shows_note = app.shows_note || (note.is_some() && file.is_none());
    let title = match (shows_note, note) {
        (true, _) => "Note",
        (_, Some(_)) => "Diff (n shows the note)",
        _ => "Diff",
    };
    let inner = pane(frame, area, title, app.focus == Focus::Text);
    let wrapped_note: Vec<_> = wrapped(note.unwrap_or("It has no note."), inner.width)
        .into_iter()
        .map(|line| (if line.starts_with('#') { BOLD } else { PLAIN }, line))
        .collect();
    let lines = match &app.patch {
        _ if shows_note => &wrapped_note[..],
        Some((of, lines)) if Some(of) == file.as_ref() => lines,
        _ => &[],
    };
    let rows = |(style, line): &(anstyle::Style, String)| {
        let parts = if app.focus == Focus::Text && !line.is_empty() {
            wrapped(line, inner.width)
        } else {
            vec![line.clone()]
        };
        parts.into_iter().map(|part| Line::from(span(*style, part))).collect::<Vec<_>>()
    };
    let mut room = usize::from(inner.height);
    let on_last_page = lines
        .iter()
        .rev()
        .take_while(|line| {
            room.checked_sub(rows(line).len()).inspect(|&left| room = left).is_some()
        })
        .count();
    app.scroll = app.scroll.min(lines.len().saturating_sub(on_last_page.max(1)));
    let shown = lines.iter().skip(app.scroll).flat_map(rows).take(inner.height.into());
    frame.render_widget(Paragraph::new(shown.collect::<Vec<_>>()), inner);
}

/// Breaks lines to fit, at a space where there is one. Scrolling needs to know how many there are.
fn wrapped(text: &str, width: u16) -> Vec<String> {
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
            let end = rest[..end]
                .rfind(' ')
                .filter(|&space| space > end / 2)
                .map_or(end, |space| space + 1);
            lines.push(rest[..end].to_owned());
            rest = &rest[end..];
        }
        lines.push(rest.to_owned());
    }
    lines
}

fn dialog(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let Some(Dialog { title, text, action }) = &app.dialog else { return };
    let width = area.width.saturating_sub(4).min(90);
    let lines = wrapped(text, width.saturating_sub(4));
    let height = lines.len().saturating_add(2).min(area.height.into()) as u16;
    let (area, room) = (
        area.centered(Constraint::Length(width), Constraint::Length(height)),
        usize::from(height.saturating_sub(2)),
    );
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
