//! `ckptctl wrap-up`: the note, progress comments, orphaned work and gaps, one after the other.

use std::path::PathBuf;
use std::process::ExitCode;

use ckpt_api::text::count;
use ckpt_api::{Code, Consent, Error, NoteFormat, Result, StoredNote, WorkQuery};
use serde::Serialize;

use super::note::fields::Fields;
use super::note::write::{self, WriteArgs};
use super::{gaps, tracker};
use crate::context::Context;
use crate::follow_ups::review::Table;
use crate::follow_ups::sync::{SyncReport, sync};
use crate::follow_ups::updates::{Purpose, Updates, update};
use crate::follow_ups::work::{self, WorkContext};
use crate::ui::plan::{DRY_RUN, Planned};
use crate::ui::{self, BOLD, Out, first_line, short};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptctl wrap-up\n  ckptctl wrap-up --since @09:00 --task 'Fix locking' --next 'Retry in src/db.rs:40'"
)]
pub struct WrapUpArgs {
    /// The note to store, as `note write` takes it; - for stdin
    note: Option<PathBuf>,
    /// The format of the note's file: state, dated or library
    #[arg(long, value_name = "F", default_value = "state")]
    format: NoteFormat,
    /// Post the progress comments without asking. This files no tickets
    #[arg(short, long)]
    yes: bool,
    /// Only show the report: write, post and file nothing
    #[arg(long, conflicts_with = "file")]
    dry_run: bool,
    #[command(flatten)]
    gaps: gaps::GapsArgs,
    #[command(flatten)]
    fields: Fields,
}

#[derive(Serialize)]
struct Report {
    note: Option<StoredNote>,
    memory_updated: bool,
    /// This and `comments` are null if no tracker is set up, or it cannot be reached.
    sync: Option<SyncReport>,
    comments: Option<Updates>,
    /// Why the comments were not posted.
    comments_error: Option<Error>,
    #[serde(flatten)]
    table: Table,
}

pub fn run(context: &Context, args: WrapUpArgs) -> Result<ExitCode> {
    let WrapUpArgs { note, format, yes, dry_run, gaps, fields } = args;
    let may_ask = !context.json && !dry_run && ui::can_ask();
    let (query, answer) = gaps::read_arguments(context, gaps)?;
    let written = WriteArgs { file: note, format, force: false, session: None, fields };
    let memory_updated = !dry_run && ensure_note(context, &query, written, may_ask)?;

    let cx = WorkContext::open(context, query)?;
    context.print_text(|out| show_note(out, cx.work.note.as_ref(), memory_updated));
    let outcome = cx.connection.is_some().then(|| comment(&cx, yes && !dry_run, may_ask));
    let comments_error = outcome.as_ref().and_then(|outcome| outcome.as_ref().err()).cloned();
    let comments = outcome.and_then(Result::ok);
    comments_error.iter().for_each(ui::report);
    let sync = cx.connection().ok().map(|connection| sync(connection, &cx.work));
    if let Some(sync) = &sync {
        context.print_text(|out| out.styled(BOLD, "\nOrphaned work"));
        context.print_text(|out| tracker::show_orphaned(out, sync));
    }
    context.print_text(|out| out.line(""));
    let table = gaps::review_and_file(&cx, answer, may_ask)?;

    let note = if table.filed.is_empty() {
        cx.work.note.clone()
    } else {
        Some(cx.note(Vec::new())?.stored)
    };
    let report = Report { note, memory_updated, sync, comments, comments_error, table };
    context.print(&report, |out, report| show_summary(out, report, dry_run));
    let has_failed = report.comments_error.is_some() || report.table.error.is_some();
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Makes sure that the work has a note. Returns whether the memory pointer was updated.
fn ensure_note(
    context: &Context,
    query: &WorkQuery,
    mut args: WriteArgs,
    may_ask: bool,
) -> Result<bool> {
    let work = work::describe(context, query)?;
    args.session = work.session;
    let is_given = args.file.is_some() || !args.fields.is_empty();
    let is_written = work.note.is_some_and(|stored| !stored.derived);
    let declines =
        || ui::prompt("Write the handoff note in your editor? [Y/n]").starts_with(['n', 'N']);
    if !is_given && (is_written || !may_ask || declines()) {
        work::note(context, query, Vec::new())?;
        return Ok(false);
    }
    let (written, pointer) = write::store(context, args).map_err(|mut error| {
        if error.code == Code::BadNote {
            error.hint += " After that, `ckptctl wrap-up` goes on from here.";
        }
        error
    })?;
    ui::warn_all(&written.warnings);
    Ok(pointer.is_some())
}

fn comment(cx: &WorkContext<'_>, yes: bool, may_ask: bool) -> Result<Updates> {
    let context = cx.context;
    let send = |consent| update(cx, Purpose::Comment, &[], None, &consent);
    context.print_text(|out| out.styled(BOLD, "\nProgress comments"));
    let plan = send(Consent { dry_run: true, approved: None })?;
    context.print_text(|out| plan.show_plan(out, true));
    let Some(question) = plan.question() else { return Ok(plan) };
    let is_agreed = yes || (may_ask && ui::ask(&question)?);
    if !is_agreed {
        let advice = "Nothing was posted. `ckptctl tracker comment` does that.";
        context.print_text(|out| out.line(advice));
        return Ok(plan);
    }
    let done = send(Consent { dry_run: false, approved: plan.id() })?;
    context.print_text(|out| done.show_outcome(out));
    if cx.work.evidence.is_some() {
        let advice = "The tests pass on these files, so `ckptctl tracker close TICKET` closes one that is finished.";
        context.print_text(|out| out.line(advice));
    }
    Ok(done)
}

fn show_note(out: &mut Out, stored: Option<&StoredNote>, memory_updated: bool) {
    out.styled(BOLD, "Note");
    let Some(stored) = stored else { return out.line("There is none yet.") };
    if stored.derived {
        out.line("Nobody wrote one, so it states only what was observed. `ckptctl note write` writes a full one.");
    }
    if let Some(task) = &stored.note.task {
        out.line(format!("Task: {}", first_line(task)));
    }
    if let Some(next) = &stored.note.next_action {
        out.line(format!("Next: {}", first_line(next)));
    }
    if memory_updated {
        out.line("Memory updated.");
    }
}

fn show_summary(out: &mut Out, report: &Report, dry_run: bool) {
    if dry_run {
        return out.styled(ui::DIM, format!("\n{DRY_RUN}"));
    }
    let mut facts = Vec::new();
    if let Some(stored) = &report.note {
        facts.push(match &stored.file {
            Some(file) => format!("The note is in {file}."),
            None => format!("The note is with checkpoint {}.", short(&stored.checkpoint.id)),
        });
    }
    let applied = report.comments.iter().filter(|comments| comments.applied);
    let posted = applied.flat_map(|comments| &comments.updates);
    let posted = posted.filter(|update| !update.already_posted).count();
    if posted > 0 {
        facts.push(format!("{} updated.", count(posted, "ticket")));
    }
    let filed = report.table.filed.len();
    if filed > 0 {
        facts.push(format!("{} filed, and listed in the note.", count(filed, "follow-up")));
    }
    out.line(format!("\n{}\nThe next session starts from it: `ckptctl resume`.", facts.join(" ")));
}
