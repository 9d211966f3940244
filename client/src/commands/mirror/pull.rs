//! `ckptctl mirror pull`.

use ckpt_api::mirror::Affected;
use ckpt_api::text::{count, escape, shell_word};
use ckpt_api::{Code, Error, Result, WatchRequest, endpoints};
use serde::Serialize;

use super::status::show_newer_work;
use crate::context::Context;
use crate::mirror::Mirror;
use crate::mirror::projects::{self, NewerWork};
use crate::mirror::pull::Pulled;
use crate::mirror::read_index::Machine;
use crate::ui;

const MAX_NAMED: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "\
It adds checkpoints, and changes no file. `ckptctl list --machine NAME` shows them.

Examples:
  ckptctl mirror pull
  ckptctl mirror pull my-app   name the project, if git cannot tell that it is the same")]
pub struct PullArgs {
    /// The project's name or id [default: the copies of this repo]
    project: Option<String>,
    /// If the mirror has lost some files, take the checkpoints without them
    #[arg(long)]
    partial: bool,
}

#[derive(Serialize)]
struct Reply {
    pulled: Vec<Pulled>,
    newer_work: Vec<NewerWork>,
}

pub fn run(context: &Context, PullArgs { project, partial }: PullArgs) -> Result<()> {
    let mirror = Mirror::open(context)?;
    let place = context.place();
    let describe = || context.send(endpoints::MIRROR_PROJECT, &place);
    // A fresh clone from git is not watched yet.
    let is_in_git = context.dir().ancestors().any(|dir| dir.join(".git").exists());
    if is_in_git && describe().is_err_and(|error| error.code == Code::NotWatched) {
        context.send_with_progress(
            endpoints::WATCH,
            &WatchRequest { place: place.clone(), force: false },
        )?;
    }
    let local = describe()?;
    let mark = mirror.mark(context)?;
    let machines = mirror.machines(mark.as_ref().map(|mark| mark.machine.as_str()))?;
    warn_of_unreadable(&machines);
    let all = projects::all(&machines);
    let copies = match &project {
        Some(name) => projects::named(&all, name)?,
        None => projects::copies_of(&all, &local),
    };
    let pulled = copies.iter().map(|&copy| mirror.pull(context, &place, copy, partial));
    let pulled: Vec<Pulled> = pulled.collect::<Result<_>>()?;

    let reply = Reply { newer_work: projects::newer_work(&copies, &describe()?), pulled };
    let damage = require_undamaged(&reply.pulled, partial);
    if damage.is_ok() || !context.json {
        context.print(&reply, |out, reply| {
            if reply.pulled.is_empty() {
                out.paragraph(ui::PLAIN, "No other machine has pushed this repo. `ckptctl mirror status` lists the projects, and `ckptctl mirror pull PROJECT` takes one by its name.");
            }
            for Pulled { machine, added, .. } in &reply.pulled {
                let list = format!("ckptctl list --machine {}", shell_word(machine));
                out.line(escape(match added {
                    0 => format!("Nothing new from {machine}."),
                    _ => format!("Pulled {} from {machine}. `{list}` shows them.", count(*added, "checkpoint")),
                }));
            }
            if damage.is_ok() {
                show_newer_work(out, &reply.newer_work, true);
            }
        });
    }
    damage
}

/// Nothing says which projects those pushes were about.
pub(super) fn warn_of_unreadable(machines: &[Machine]) {
    for machine in machines.iter().filter(|it| it.has_unreadable_pushes()) {
        let name = escape(machine.name());
        ui::warn(&format!(
            "{name}'s latest pushes cannot be read. `ckptctl mirror check` says more."
        ));
    }
}

/// With `partial`, damage is only a warning.
pub(super) fn require_undamaged(pulled: &[Pulled], partial: bool) -> Result<()> {
    for Pulled { machine, damaged, affected, .. } in pulled {
        let files =
            damaged.iter().take(MAX_NAMED).map(|it| format!("{} {}", it.file, it.fault.describe()));
        let mut facts: Vec<String> = files.collect();
        facts.extend(
            (!affected.is_empty()).then(|| format!("that affects {}", name_some(affected))),
        );
        if facts.is_empty() {
            continue;
        }
        let message =
            format!("the mirror's copy from {machine} is not whole: {}", facts.join("; "));
        if affected.is_empty() {
            ui::warn(&message);
        } else if partial {
            ui::warn(&format!(
                "{message}. A file that is left out counts as deleted here. Once the mirror is whole, a new `ckptctl mirror clone` has it."
            ));
        } else {
            let hint = format!(
                "If the folder is still being synced, wait. Otherwise run `ckptctl mirror check` and `ckptctl mirror push` on {machine}, which repairs it, or add --partial to take what is left."
            );
            return Err(Error::new(Code::Damaged, message, hint));
        }
    }
    Ok(())
}

fn name_some(affected: &[Affected]) -> String {
    let mut names: Vec<String> =
        affected.iter().take(MAX_NAMED).map(|it| it.what.clone()).collect();
    names.extend(
        (affected.len() > MAX_NAMED).then(|| format!("{} more", affected.len() - MAX_NAMED)),
    );
    names.join(", ")
}
