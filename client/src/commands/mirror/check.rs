//! `ckptctl mirror check`.

use std::process::ExitCode;

use ckpt_api::Result;
use ckpt_api::text::{count, escape, size};

use crate::context::Context;
use crate::mirror::Mirror;
use crate::mirror::check::Damage;
use crate::ui::{Out, PLAIN, RED, time};

const MAX_SHOWN: usize = 20;

pub fn run(context: &Context) -> Result<ExitCode> {
    let report = Mirror::open(context)?.check(context)?;
    context.print(&report, |out, report| {
        let read = format!("{} ({})", count(report.files, "file"), size(report.bytes));
        if report.ok {
            return out.line(format!("The mirror is whole: {read}."));
        }
        out.styled(RED, format!("The mirror is damaged. It has {read}."));
        report.damage.iter().for_each(|damage| show_damage(out, damage));
    });
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn show_damage(out: &mut Out, damage: &Damage) {
    let machine = escape(damage.machine.as_deref().unwrap_or("every machine"));
    out.section(&format!("\nOf {machine}:"), &damage.files, MAX_SHOWN, |_, it| {
        format!("{} {}", it.file, it.fault.describe())
    });
    match damage.readable_until {
        Some(Some(at)) => {
            out.line(format!("What it pushed after {} cannot be read.", time::exact(at)))
        }
        Some(None) => out.line("Nothing that it pushed can be read."),
        None if damage.machine.is_none() => out.line("Without key.age, no new machine can join."),
        None if damage.projects.is_empty() => out.line("No checkpoint is affected."),
        None => {}
    }
    for project in &damage.projects {
        let heading = escape(format!("That affects, in {} (id {}):", project.name, project.id));
        out.section(&heading, &project.affected, MAX_SHOWN, |_, it| match it.checkpoints {
            0 => escape(&it.what),
            checkpoints => format!("{}, in {}", escape(&it.what), count(checkpoints, "checkpoint")),
        });
    }
    out.paragraph(PLAIN, &if damage.is_own {
        "`ckptctl mirror push` repairs it.".into()
    } else {
        format!("To repair it, run `ckptctl mirror check` and then `ckptctl mirror push` on {machine}. If that machine is gone, `ckptctl mirror clone --partial` takes what is left.")
    });
}
