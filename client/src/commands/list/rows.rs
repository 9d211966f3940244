//! Lays the list out: a row for each step, under a heading for each turn and each branch.

use std::collections::HashMap;

use anstyle::Style;
use ckpt_api::steps::join_steps;
use ckpt_api::text::{escape, short_commit};
use ckpt_api::{ChangeStatus, Checkpoint, Kind, ListReply, Session};
use unicode_width::UnicodeWidthStr;

use super::summary;
use crate::ui::checkpoint::name_or_kind;
use crate::ui::steps::TurnKey;
use crate::ui::{BOLD, CYAN, DIM, GREEN, Out, PLAIN, first_lines, table, time};

/// The newest checkpoints are never folded: someone who has just lost work needs one of them.
const RECENT_UNFOLDED: usize = 5;
const PROMPT_LINES: usize = 2;
/// What the id and the age take, with the gaps after them.
const ROW_START_WIDTH: usize = 19;
/// The width of a row that is not printed on a terminal.
const PIPE_WIDTH: usize = 240;

pub struct Layout {
    pub folds: bool,
    pub max_rows: usize,
    pub with_repo: bool,
    pub sessions: HashMap<String, Session>,
}

impl Layout {
    pub fn print(&self, out: &mut Out, reply: &ListReply) {
        let all = reply.checkpoints.clone();
        let steps = if self.folds { join_steps(all) } else { all };
        let mut rows = if self.folds { fold(&steps) } else { steps.chunks(1).collect() };
        rows.truncate(self.max_rows);
        let mut branch = None;
        let mut turn = None;
        let mut machine = None;
        for (n, row) in rows.iter().enumerate() {
            let first = &row[0];
            let mut is_under_heading = n == 0;
            if first.machine != machine {
                machine.clone_from(&first.machine);
                (branch, turn) = (None, None);
                if n > 0 {
                    out.line("");
                }
                let title = machine.as_ref().map(|name| format!("Pulled from {}", escape(name)));
                out.styled(BOLD, out.fit(title.as_deref().unwrap_or("Saved here"), 0));
                is_under_heading = true;
            }
            let new_branch =
                branch_of(first).filter(|new| !self.with_repo && Some(new) != branch.as_ref());
            // The label before a burst names no session, even in the middle of a turn.
            let is_new_turn = TurnKey::of(first) != turn && first.created_by != "burst";
            if !is_under_heading && (is_new_turn || new_branch.is_some()) {
                out.line("");
            }
            if let Some(name) = new_branch {
                out.styled(DIM, out.fit(&format!("On {name}"), 0));
                branch = Some(name);
            }
            if is_new_turn {
                turn = TurnKey::of(first);
                self.print_heading(out, turn);
            }
            match row {
                [only] => self.print_row(out, only),
                run => print_folded(out, run),
            }
        }
        if reply.next.is_some() || rows.len() < reply.checkpoints.len() {
            out.styled(DIM, "`ckptctl list --all` shows every checkpoint.");
        }
    }

    fn print_heading(&self, out: &mut Out, turn: Option<TurnKey<'_>>) {
        let Some(turn) = turn else { return out.styled(CYAN, "Outside any turn") };
        let session = self.sessions.get(turn.session);
        let mut title = turn.title(session.map(|session| session.agent.as_str()));
        if session
            .zip(turn.number)
            .is_some_and(|(it, number)| it.state.turns_taken_back.contains(&number))
        {
            title += " (taken back)";
        }
        let width = out.width.unwrap_or(PIPE_WIDTH);
        for line in first_lines(&format!("{title}: {}", turn.prompt), width, PROMPT_LINES) {
            out.styled(CYAN, line.trim_end());
        }
    }

    fn print_row(&self, out: &mut Out, checkpoint: &Checkpoint) {
        let mut room = room(out);
        let mut line =
            format!("{}  {:>7}  ", out.short_id(&checkpoint.id), time::ago(checkpoint.created_at));
        let mut add = |style: Style, text: String| {
            let text = table::cut(&text, room / 2);
            room = room.saturating_sub(text.width() + 2);
            line += &format!("{}  ", out.paint(style, text));
        };
        if self.with_repo {
            let root = checkpoint.repo.root.to_string();
            add(
                CYAN,
                format!("{} {}", checkpoint.repo.id, root.rsplit('/').next().unwrap_or_default()),
            );
        }
        let pin = if checkpoint.pinned { " *" } else { "" };
        // On a terminal, the time in a generated name would only repeat the age.
        let name =
            if out.width.is_some() { name_or_kind(checkpoint) } else { escape(&checkpoint.name) };
        if name != Kind::Auto.as_str() || checkpoint.pinned {
            add(kind_style(checkpoint.kind), name + pin);
        }
        out.line(line + &summary::of_checkpoint(checkpoint, room));
    }
}

fn room(out: &Out) -> usize {
    out.width.unwrap_or(PIPE_WIDTH).saturating_sub(ROW_START_WIDTH)
}

fn print_folded(out: &mut Out, run: &[Checkpoint]) {
    let count = format!("{} earlier steps: ", run.len());
    let changed = summary::of_run(run, room(out).saturating_sub(count.len()));
    let line = format!("{:<8}  {:>7}  {count}{changed}", "⋮", time::ago(run[0].created_at));
    out.styled(DIM, out.fit(&line, 0));
}

fn branch_of(checkpoint: &Checkpoint) -> Option<String> {
    let git = checkpoint.git.as_ref()?;
    // A rebase detaches HEAD at each step, and its rows say that it is in progress.
    let detached = git.head.as_deref().filter(|_| checkpoint.git_operation.is_none());
    let detached = detached.map(|commit| format!("a detached HEAD at {}", short_commit(commit)));
    git.branch.as_ref().map(escape).or(detached)
}

fn kind_style(kind: Kind) -> Style {
    match kind {
        Kind::Auto => PLAIN,
        Kind::TestsPassing | Kind::Verified => GREEN.bold(),
        _ => BOLD,
    }
}

/// Groups consecutive `auto` checkpoints of one turn into one row. These keep a row of their own:
/// the newest few, the first of each run, those of git commands and restores, and the last one before
/// either or before a file was deleted.
fn fold(checkpoints: &[Checkpoint]) -> Vec<&[Checkpoint]> {
    let is_plain_auto = |checkpoint: &Checkpoint| {
        let is_edit = checkpoint.git_action.is_none() && checkpoint.created_by != "restore";
        checkpoint.kind == Kind::Auto && !checkpoint.pinned && is_edit
    };
    let deletes = |checkpoint: &Checkpoint| {
        checkpoint.changes.iter().any(|change| change.status == ChangeStatus::Deleted)
    };
    let can_fold = |n: usize| {
        n >= RECENT_UNFOLDED
            && checkpoints[n - 1..=n].iter().all(is_plain_auto)
            && TurnKey::of(&checkpoints[n - 1]) == TurnKey::of(&checkpoints[n])
            && !deletes(&checkpoints[n - 1])
    };
    let foldable: Vec<bool> = (0..checkpoints.len()).map(can_fold).collect();
    let mut rest = checkpoints;
    foldable.chunk_by(|a, b| *a && *b).filter_map(|run| rest.split_off(..run.len())).collect()
}
