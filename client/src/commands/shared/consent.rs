//! Shows a plan, asks the user, and then runs it.

use ckpt_api::{Consent, Result};

use crate::context::Context;
use crate::ui::plan::{DRY_RUN, Planned};
use crate::ui::{self, Out};

#[derive(clap::Args, Clone, Copy)]
pub struct Confirm {
    /// Go ahead without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Only show the plan
    #[arg(long)]
    pub dry_run: bool,
}

/// Calls `send` as a dry run to get the plan, and once the user agrees, again with that plan.
/// `--yes` skips the first call, and `--dry-run` the second.
pub fn with_consent<T: Planned>(
    context: &Context,
    confirm: Confirm,
    send: impl Fn(Consent, Option<&T>) -> Result<T>,
) -> Result<()> {
    let dry_run = Consent { dry_run: true, approved: None };
    if confirm.dry_run {
        context.page(&send(dry_run, None)?, |out, plan| {
            plan.show_plan(out, true);
            out.styled(ui::DIM, DRY_RUN);
        });
        return Ok(());
    }
    let plan = if confirm.yes { None } else { Some(send(dry_run, None)?) };
    let mut shown_plan = None;
    if let Some(plan) = &plan
        && let Some(question) = plan.question()
    {
        plan.show_plan(&mut if context.json { Out::stderr() } else { Out::stdout() }, false);
        if !plan.is_blocked() {
            ui::confirm(&question)?;
        }
        shown_plan = Some(plan);
    }
    let consent = Consent { dry_run: false, approved: plan.as_ref().and_then(T::id) };
    context.print(&send(consent, plan.as_ref())?, |out, outcome| {
        match shown_plan {
            Some(plan) => outcome.show_differences(out, plan),
            None => outcome.show_plan(out, false),
        }
        outcome.show_outcome(out);
    });
    Ok(())
}
