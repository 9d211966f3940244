//! `ckptctl check`.

use std::process::ExitCode;

use ckpt_api::text::{count, escape};
use ckpt_api::{
    CheckReply, CheckRequest, Code, Consent, Damage, Part, Result, Salvaged, endpoints,
};
use serde::Serialize;

use super::shared::consent::Confirm;
use crate::context::Context;
use crate::ui::plan::DRY_RUN;
use crate::ui::{self, Out, short};

const SHOWN: usize = 50;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl check\n  ckptctl check --repair")]
pub struct CheckArgs {
    /// Read every stored file and verify its hash
    #[arg(long)]
    deep: bool,
    /// Repair the store from work trees and git. A damaged database is salvaged into a new one, and the old file is kept
    #[arg(long)]
    repair: bool,
    /// Then remove what cannot be repaired from its checkpoints, so that the rest can be restored
    #[arg(long, requires = "repair")]
    drop_lost: bool,
    #[command(flatten)]
    confirm: Confirm,
}

#[derive(Serialize)]
struct Reply {
    #[serde(flatten)]
    found: CheckReply,
    salvaged: Option<Salvaged>,
}

pub fn run(
    context: &Context,
    CheckArgs { deep, repair, drop_lost, confirm }: CheckArgs,
) -> Result<ExitCode> {
    let deep = deep || repair;
    let is_plan = repair && confirm.dry_run;
    let repair = repair && !confirm.dry_run;
    if repair && drop_lost && !confirm.yes {
        // Fail before repairing anything, since the error says that nothing was changed.
        ui::require_terminal()?;
    }
    let check = |deep, drop_lost| {
        let request = CheckRequest { deep, repair, drop_lost };
        match context.send(endpoints::CHECK, &request) {
            // The database is so damaged that the daemon cannot start, or cannot check it.
            Err(error) if error.code == Code::Damaged => {
                Ok(CheckReply { deep, database: vec![error.message], ..CheckReply::default() })
            }
            other => other,
        }
    };
    let mut reply = Reply { found: check(deep, None)?, salvaged: None };
    if repair && !reply.found.database.is_empty() {
        reply =
            Reply { salvaged: Some(context.daemon.salvage_store()?), found: check(true, None)? };
    }
    let question = "Remove these files and directories from those checkpoints for good?";
    let confirm_drop = |lost: &[Damage]| {
        Out::stderr().section("Cannot be repaired:", lost, SHOWN, damage_line);
        ui::ask(question)
    };
    let lost = &reply.found.damaged;
    if repair
        && drop_lost
        && lost.iter().any(can_be_dropped)
        && (confirm.yes || confirm_drop(lost)?)
    {
        let after = check(true, Some(Consent { dry_run: false, approved: Some(reply.found.id) }))?;
        reply.found = CheckReply { healed: reply.found.healed, ..after };
    }
    context.print(&reply, |out, reply| {
        show(out, reply, repair);
        if is_plan && drop_lost && reply.found.damaged.iter().any(can_be_dropped) {
            out.line("`--drop-lost` then removes the files and directories that stay damaged from those checkpoints.");
        }
        if is_plan {
            out.styled(ui::DIM, DRY_RUN);
        }
    });
    let is_healthy = reply.found.ok && !reply.salvaged.as_ref().is_some_and(salvaged_nothing);
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn salvaged_nothing(salvaged: &Salvaged) -> bool {
    salvaged.checkpoints == 0 && !salvaged.incomplete.is_empty()
}

fn can_be_dropped(damage: &Damage) -> bool {
    matches!(damage.part, Part::File | Part::Directory | Part::Commits) && damage.path.path != "."
}

fn damage_line(_: &Out, damage: &Damage) -> String {
    let what = match damage.part {
        Part::Directory if damage.path.path == "." => "the top directory".into(),
        Part::Directory => format!("the directory {}", damage.path),
        Part::Staged => format!("what was staged for {}", damage.path),
        Part::Commits => format!("saved commits of {}", damage.path),
        Part::Record => "git's state, or the list of what was left out".into(),
        _ => damage.path.to_string(),
    };
    let ids: Vec<&str> = damage.checkpoints.iter().take(5).map(|id| short(id)).collect();
    let more = match damage.checkpoints.len() - ids.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    format!("{}: {what}, in {}{more}", damage.repo.root, ids.join(" "))
}

fn show(out: &mut Out, Reply { found, salvaged }: &Reply, has_repaired: bool) {
    if let Some(Salvaged { kept, checkpoints, incomplete }) = salvaged {
        let held = count(*checkpoints, "checkpoint");
        let kept = escape(kept);
        out.line(format!(
            "The database was damaged. A new one has {held}, and the old one is kept as {kept}."
        ));
        if !incomplete.is_empty() {
            out.line(format!(
                "These tables could not be read in full: {}. Run `ckptctl watch` again in any repo that `ckptctl status` does not know.",
                incomplete.join(", ")
            ));
        }
    }
    out.section("The database is damaged:", &found.database, SHOWN, |_, fault| escape(fault));
    out.section("Repaired:", &found.healed, SHOWN, damage_line);
    out.section("Removed:", &found.dropped, SHOWN, damage_line);
    out.section("Damaged:", &found.damaged, SHOWN, damage_line);
    let checkpoints = count(found.checkpoints, "checkpoint");
    let checked = format!("{checkpoints} and {}", count(found.objects, "object"));
    out.line(match found {
        _ if salvaged.as_ref().is_some_and(salvaged_nothing) => "No checkpoint could be salvaged. Saving works again, with a new history.".into(),
        CheckReply { ok: true, deep: true, .. } => format!("The store is sound: {checked}, with every hash verified."),
        CheckReply { ok: true, .. } => format!("The store is sound: {checked}. `--deep` also reads every file."),
        _ if !found.database.is_empty() => "`ckptctl check --repair` salvages it into a new one, and keeps the old file.".into(),
        _ if !has_repaired => "`ckptctl check --repair` repairs what the work tree or git still has.".into(),
        _ if found.damaged.iter().any(can_be_dropped) => {
            "Put a copy of those files into any watched repo and repair again, or add --drop-lost to make the rest of those checkpoints restorable.".into()
        }
        _ => "These cannot be repaired. `ckptctl cat` and `restore --to` may still reach their files, and `ckptctl delete` removes them.".into(),
    });
}
