//! `ckptctl tracker`.

use ckpt_api::Result;
use ckpt_api::text::{count, escape, escape_lines};

use super::shared::consent::{Confirm, with_consent};
use super::shared::work::{WorkArgs, scope};
use crate::context::Context;
use crate::follow_ups::sync::{SyncReport, sync};
use crate::follow_ups::tracker::Ticket;
use crate::follow_ups::updates::{Purpose, Updates, update};
use crate::follow_ups::work::WorkContext;
use crate::ui::plan::Planned;
use crate::ui::{DIM, Out, YELLOW};

#[derive(clap::Subcommand)]
pub enum TrackerAction {
    /// List the open tickets that the work touched, and the work that matches none
    Sync(WorkArgs),
    /// Comment on tickets with the progress made
    #[command(
        after_help = "Examples:\n  ckptctl tracker comment\n  ckptctl tracker comment CK-7 -m 'Blocked on review'"
    )]
    Comment {
        /// The tickets [default: those that the work touched]
        #[arg(value_name = "TICKET")]
        tickets: Vec<String>,
        #[command(flatten)]
        update: UpdateArgs,
    },
    /// Close tickets, if the whole test suite has passed on the current files
    #[command(after_help = "Example:\n  ckptctl run -- cargo test && ckptctl tracker close 12")]
    Close {
        /// Such as 12 or CK-12
        #[arg(value_name = "TICKET", required = true)]
        tickets: Vec<String>,
        #[command(flatten)]
        update: UpdateArgs,
    },
}

#[derive(clap::Args)]
pub struct UpdateArgs {
    /// Post this instead of the summary
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    #[command(flatten)]
    work: WorkArgs,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(context: &Context, action: TrackerAction) -> Result<()> {
    let (purpose, tickets, UpdateArgs { message, work, confirm }) = match action {
        TrackerAction::Sync(work) => {
            let cx = WorkContext::open(context, work.into())?;
            context.print(&sync(cx.connection()?, &cx.work), |out, sync| {
                out.styled(DIM, format!("In {}.", scope(&cx.work)));
                show_touched(out, sync);
                show_orphaned(out, sync);
            });
            return Ok(());
        }
        TrackerAction::Comment { tickets, update } => (Purpose::Comment, tickets, update),
        TrackerAction::Close { tickets, update } => (Purpose::Close, tickets, update),
    };
    with_consent::<Updates>(context, confirm, |consent, _| {
        // The work is loaded again for the real run, because the tests must have passed on the files
        // as they are when the ticket is closed.
        let cx = WorkContext::open(context, work.clone().into())?;
        update(&cx, purpose, &tickets, message.as_deref(), &consent)
    })
}

fn named(out: &Out, ticket: &Ticket) -> String {
    format!("{} {}", out.paint(YELLOW, escape(&ticket.ticket)), escape(&ticket.title))
}

fn show_touched(out: &mut Out, sync: &SyncReport) {
    if sync.touched.is_empty() {
        out.line(format!("The work names no open ticket of {}.", sync.tracker));
    }
    let heading = format!("Touched in {}:", sync.tracker);
    out.section(&heading, &sync.touched, usize::MAX, |out, touched| {
        let sources = out.paint(DIM, format!("({})", touched.named_by.join(", ")));
        format!("{}  {sources}", named(out, &touched.ticket))
    });
    if !sync.not_open.is_empty() {
        out.line(format!("Named, but not an open ticket: {}", sync.not_open.join(", ")));
    }
}

pub fn show_orphaned(out: &mut Out, sync: &SyncReport) {
    if sync.orphaned.is_empty() {
        out.line("No work is without a ticket.");
    }
    out.section("Work that matches no open ticket:", &sync.orphaned, usize::MAX, |out, orphan| {
        let perhaps =
            orphan.perhaps.as_ref().map(|ticket| format!("\n    perhaps {}", named(out, ticket)));
        escape(&orphan.work) + &perhaps.unwrap_or_default()
    });
}

impl Planned for Updates {
    fn question(&self) -> Option<String> {
        let due = self.updates.iter().filter(|update| update.is_due()).count();
        let verb = if self.updates.first()?.close { "Close" } else { "Comment on" };
        (due > 0).then(|| format!("{verb} {} in {}?", count(due, "ticket"), self.tracker))
    }

    fn id(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn show_plan(&self, out: &mut Out, _: bool) {
        if self.updates.is_empty() {
            out.line(format!("The work names no open ticket of {}.", self.tracker));
        }
        for update in &self.updates {
            let what = match (update.close, update.already_posted) {
                (true, _) => "is closed with:",
                (_, true) => "has this comment already:",
                _ => "gets this comment:",
            };
            out.line(format!("{} {what}", named(out, &update.ticket)));
            out.line(format!("    {}", escape_lines(&update.comment).replace('\n', "\n    ")));
        }
    }

    fn show_outcome(&self, out: &mut Out) {
        for update in self.updates.iter().filter(|update| update.is_due()) {
            let verb = if update.close { "Closed" } else { "Commented on" };
            out.line(escape(format!("{verb} {}  {}", update.ticket.ticket, update.ticket.url)));
        }
    }
}
