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

struct Steps<'a> {
    context: &'a Context,
    may_ask: bool,
}

pub fn run(context: &Context, args: WrapUpArgs) -> Result<ExitCode> {
    let WrapUpArgs { note, format, yes, dry_run, gaps, fields } = args;
    let steps = Steps { context, may_ask: !context.json && !dry_run && ui::can_ask() };
    let (query, answer) = gaps::read_arguments(context, gaps)?;
    let written = WriteArgs { file: note, format, force: false, session: None, fields };
    let memory_updated = !dry_run && steps.ensure_note(&query, written)?;

    let cx = WorkContext::open(context, query)?;
    steps.print_text(|out| show_note(out, cx.work.note.as_ref(), memory_updated));
    let (comments, comments_error) =
        match cx.connection.is_some().then(|| steps.comment(&cx, yes && !dry_run)).transpose() {
            Ok(comments) => (comments, None),
            Err(error) => (None, Some(error)),
        };
    comments_error.iter().for_each(ui::report);
    let sync = cx.connection().ok().map(|connection| sync(connection, &cx.work));
    if let Some(sync) = &sync {
        steps.heading("Orphaned work");
        steps.print_text(|out| tracker::show_orphaned(out, sync));
    }
    steps.print_text(|out| out.line(""));
    let table = gaps::review_and_file(&cx, answer, steps.may_ask)?;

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

impl Steps<'_> {
    fn print_text(&self, print: impl FnOnce(&mut Out)) {
        if !self.context.json {
            print(&mut Out::stdout());
        }
    }

    fn heading(&self, text: &str) {
        self.print_text(|out| out.styled(BOLD, format!("\n{text}")));
    }

    /// Makes sure that the work has a note. Returns whether the memory pointer was updated.
    fn ensure_note(&self, query: &WorkQuery, mut args: WriteArgs) -> Result<bool> {
        let work = work::describe(self.context, query)?;
        args.session = work.session.clone();
        let has_written = work.note.as_ref().is_some_and(|stored| !stored.derived);
        let is_wanted = args.file.is_some()
            || !args.fields.is_empty()
            || (self.may_ask
                && !has_written
                && !ui::prompt("Write the handoff note in your editor? [Y/n]")
                    .to_lowercase()
                    .starts_with('n'));
        if !is_wanted {
            return work::note(self.context, query, Vec::new()).map(|_| false);
        }
        let (written, pointer) =
            write::store(self.context, args).map_err(|error| match error.code {
                Code::BadNote => Error {
                    hint: format!(
                        "{} After that, `ckptctl wrap-up` goes on from here.",
                        error.hint
                    ),
                    ..error
                },
                _ => error,
            })?;
        ui::warn_all(&written.warnings);
        Ok(pointer.is_some())
    }

    fn comment(&self, cx: &WorkContext<'_>, yes: bool) -> Result<Updates> {
        self.heading("Progress comments");
        let plan =
            update(cx, Purpose::Comment, &[], None, &Consent { dry_run: true, approved: None })?;
        self.print_text(|out| plan.show_plan(out, true));
        let Some(question) = plan.question() else { return Ok(plan) };
        let is_agreed = yes || (self.may_ask && ui::ask(&question)?);
        if !is_agreed {
            self.print_text(|out| {
                out.line("Nothing was posted. `ckptctl tracker comment` does that.")
            });
            return Ok(plan);
        }
        let done = update(
            cx,
            Purpose::Comment,
            &[],
            None,
            &Consent { dry_run: false, approved: plan.id() },
        )?;
        self.print_text(|out| {
            done.show_outcome(out);
            if cx.work.evidence.is_some() {
                out.line("The tests pass on these files, so `ckptctl tracker close TICKET` closes one that is finished.");
            }
        });
        Ok(done)
    }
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
        return out.styled(ui::DIM, format!("\n{}", DRY_RUN));
    }
    let mut facts = Vec::new();
    if let Some(stored) = &report.note {
        let place = stored
            .file
            .as_ref()
            .map_or(format!("with checkpoint {}", short(&stored.checkpoint.id)), |file| {
                format!("in {file}")
            });
        facts.push(format!("The note is {place}."));
    }
    let posted = report
        .comments
        .iter()
        .filter(|comments| comments.applied)
        .flat_map(|comments| &comments.updates);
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
