//! One function per command.

mod bisect;
mod check;
mod daemon;
mod diff;
mod doctor;
mod export;
mod gaps;
mod history;
mod list;
mod log;
mod manuals;
mod note;
mod purge;
mod purge_text;
mod restore;
mod run;
mod save;
mod service;
mod sessions;
mod setup;
mod show;
mod status;
mod tracker;
mod wrap_up;

use std::process::ExitCode;

use ckpt_api::{Consent, Result};
pub use log::show_cause;
use serde::Serialize;

use crate::cli::{Command, Confirm, DaemonAction, ServiceAction};
use crate::context::Context;
use crate::ui::{self, Out};

const DRY_RUN: &str = "This was a dry run: nothing was changed.";

pub fn run(context: &Context, command: Command) -> Result<ExitCode> {
    refuse_sudo(context, &command)?;
    match command {
        Command::Watch { dir, force } => save::watch(context, dir.as_deref(), force),
        Command::Unwatch { dir, forget, confirm } => {
            history::unwatch(context, dir.as_deref(), forget, confirm)
        }
        Command::Save(args) => save::save(context, args),
        Command::Event { kind, message, session } => save::event(context, kind, message, session),
        Command::Run(args) => return run::run(context, args),
        Command::Sessions { session, limit } => sessions::sessions(context, session, limit),
        Command::Setup(args) => setup::setup(context, args),
        Command::Note { action } => note::note(context, action),
        Command::Resume { reference } => note::resume(context, reference),
        Command::WrapUp(args) => return wrap_up::wrap_up(context, *args),
        Command::Gaps(args) => return gaps::gaps(context, args),
        Command::Tracker { action } => tracker::tracker(context, action),
        Command::Mcp => crate::mcp::serve(context.global.clone()),
        Command::Doctor => return doctor::doctor(context),
        Command::Hook { agent, event } => {
            crate::integrations::hook::run(&[agent, "--event".into(), event.unwrap_or_default()])
        }
        Command::List(args) => list::list(context, args),
        Command::Show { reference } => show::show(context, reference),
        Command::Cat { reference, path, staged } => show::cat(context, reference, &path, staged),
        Command::Diff(args) => diff::diff(context, args),
        Command::Log(args) => log::log(context, args),
        Command::Browse => crate::browse::browse(context),
        Command::Revert(args) => restore::revert(context, args),
        Command::Bisect(args) => return bisect::bisect(context, args),
        Command::Export(args) => export::export(context, args),
        Command::Purge { path, text, confirm } => match text {
            Some(text) => purge_text::purge_text(context, text, confirm),
            None => purge::purge(context, &path.unwrap_or_default(), confirm),
        },
        Command::Why { path } => status::why(context, &path),
        Command::Restore(args) => restore::restore(context, args),
        Command::Undo(confirm) => restore::undo(context, confirm),
        Command::Pin { reference } => history::pin(context, reference, true),
        Command::Unpin { reference } => history::pin(context, reference, false),
        Command::Delete { refs, confirm } => history::delete(context, refs, confirm),
        Command::Prune { all_repos, confirm } => history::prune(context, all_repos, confirm),
        Command::Check(args) => return check::check(context, args),
        Command::Status => status::status(context),
        Command::Daemon { action } => return daemon::run(context, action),
        Command::Service { action, manager } => service::run(context, action, manager),
        Command::Man { dir } => manuals::man(context, &dir),
        Command::Config => return status::config(context),
        Command::Completions { shell } => {
            manuals::completions(context, shell);
            Ok(())
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

fn refuse_sudo(context: &Context, command: &Command) -> Result<()> {
    let dir = match command {
        // These touch neither a repo nor the store, and a hook checks for itself.
        Command::Man { .. } | Command::Completions { .. } | Command::Hook { .. } => return Ok(()),
        // Root's own daemon can be ended from any directory.
        Command::Daemon { action: DaemonAction::Stop | DaemonAction::Status }
        | Command::Service {
            action: ServiceAction::Uninstall(_) | ServiceAction::Status, ..
        } => {
            return ckpt_api::refuse_root_for_another_user(&context.dirs, &[]);
        }
        Command::Watch { dir, .. } | Command::Unwatch { dir, .. } => dir.as_deref(),
        _ => None,
    };
    let dir = context.place_of(dir).absolute_path()?;
    ckpt_api::refuse_root_for_another_user(&context.dirs, &[&dir])
}

/// A reply to a request that changes files or deletes history.
pub trait Planned: Serialize {
    /// What to ask before going on; none where there is nothing to lose.
    fn question(&self) -> Option<String>;
    /// Names the plan, where the daemon does.
    fn id(&self) -> Option<String>;
    /// Whether it would be refused, so that asking is pointless.
    fn is_blocked(&self) -> bool {
        false
    }
    fn show_plan(&self, out: &mut Out, in_full: bool);
    /// Shows what turned out otherwise than the plan that was shown and approved.
    fn show_surprises(&self, _out: &mut Out, _approved: &Self) {}
    fn show_outcome(&self, out: &mut Out);
}

/// Shows the plan, asks, and acts. `send` gets the approved plan the second time.
fn with_consent<T: Planned>(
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
    let approved = (!confirm.yes).then(|| send(dry_run, None)).transpose()?;
    let question = approved.as_ref().and_then(|plan| Some((plan, plan.question()?)));
    if let Some((plan, question)) = &question {
        plan.show_plan(&mut if context.json { Out::stderr() } else { Out::stdout() }, false);
        if !plan.is_blocked() {
            ui::confirm(question)?;
        }
    }
    let done = send(
        Consent { dry_run: false, approved: approved.as_ref().and_then(T::id) },
        approved.as_ref(),
    )?;
    context.print(&done, |out, done| {
        match &question {
            Some((approved, _)) => done.show_surprises(out, approved),
            None => done.show_plan(out, false),
        }
        done.show_outcome(out);
    });
    Ok(())
}

/// How many items of a plan to print.
fn limit(in_full: bool) -> usize {
    if in_full { usize::MAX } else { 30 }
}

fn show_warnings(out: &mut Out, warnings: &[String]) {
    for warning in warnings {
        out.line(format!(
            "{} {}",
            out.paint(ui::YELLOW.bold(), "Note:"),
            ckpt_api::text::escape(warning)
        ));
    }
}
