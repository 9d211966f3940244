//! `ckptctl mirror status`, and what other commands say of the mirror.

use std::sync::mpsc::channel;
use std::time::Duration;

use chrono::{DateTime, Utc};
use ckpt_api::text::{count, escape, size};
use ckpt_api::{Code, Error, Problem, Result, WirePath, endpoints};
use ckpt_client::ServiceManager;
use serde::Serialize;

use crate::context::Context;
use crate::mirror::Mirror;
use crate::mirror::local::Local;
use crate::mirror::projects::{self, NewerWork};
use crate::mirror::read_index::Machine;
use crate::ui::{self, BOLD, Out, PLAIN, table, time};

/// `resume` does not wait longer than this for the mirror.
const MAX_LOOK: Duration = Duration::from_secs(5);

/// What this machine knows of its mirror without reaching it.
#[derive(Serialize)]
pub struct Summary {
    pub url: String,
    pub last_push: Option<DateTime<Utc>>,
    /// Why the last push failed, if it did.
    pub failure: Option<Problem>,
}

#[derive(Serialize)]
struct Reply {
    #[serde(flatten)]
    summary: Option<Summary>,
    scheduled: bool,
    machines: Vec<MachineRow>,
    newer_work: Vec<NewerWork>,
}

#[derive(Serialize)]
struct MachineRow {
    id: String,
    name: String,
    is_own: bool,
    pushed_at: DateTime<Utc>,
    bytes: u64,
    projects: Vec<ProjectRow>,
}

#[derive(Serialize)]
struct ProjectRow {
    id: String,
    name: String,
    #[serde(flatten)]
    root: WirePath,
    checkpoints: u64,
    last_work: Option<DateTime<Utc>>,
}

impl Summary {
    /// None if this machine has no mirror.
    pub fn read(context: &Context) -> Option<Self> {
        let local = Local::new(&context.dirs);
        let last = local.last_push();
        let (url, failure) = match local.membership() {
            Ok(membership) => (membership?.url, last.failure),
            Err(error) => (String::new(), Some(error.into())),
        };
        Some(Self { url, last_push: last.last_push, failure })
    }

    pub fn describe(&self) -> String {
        let age = self.last_push.map_or("nothing has been pushed yet".into(), |at| {
            format!("the last push was {}", time::ago(at))
        });
        escape(format!("{}; {age}", self.url))
    }

    pub fn problem(&self) -> Option<Problem> {
        let failure = self.failure.as_ref()?;
        Some(Problem::new(
            format!("the last push to the mirror failed: {}", failure.message),
            &failure.hint,
        ))
    }
}

pub fn run(context: &Context) -> Result<()> {
    let mirror = Mirror::open(context)?;
    let own = mirror.mark(context)?.map(|mark| mark.machine);
    let (own_machines, others): (Vec<Machine>, Vec<Machine>) =
        mirror.machines(None)?.into_iter().partition(|machine| Some(&machine.id) == own.as_ref());
    super::pull::warn_of_unreadable(&own_machines);
    super::pull::warn_of_unreadable(&others);
    let reply = Reply {
        summary: Summary::read(context),
        scheduled: ServiceManager::NATIVE.is_installed_for(&context.dirs)
            && ServiceManager::NATIVE.is_mirror_push_scheduled(),
        newer_work: newer_work_among(context, &others).unwrap_or_default(),
        machines: own_machines
            .iter()
            .chain(&others)
            .map(|it| row(it, Some(&it.id) == own.as_ref()))
            .collect(),
    };
    context.print(&reply, show);
    ui::warn_all(&Vec::from_iter(
        reply.summary.iter().filter_map(Summary::problem).map(|it| it.to_string()),
    ));
    Ok(())
}

fn row(machine: &Machine, is_own: bool) -> MachineRow {
    let Machine { id, files, index, .. } = machine;
    let projects = index.projects.values().map(|project| ProjectRow {
        id: project.id.clone(),
        name: project.name.clone(),
        root: project.root.clone(),
        checkpoints: project.checkpoints,
        last_work: project.last_work.map(|work| work.at),
    });
    MachineRow {
        id: id.clone(),
        name: index.machine_name.clone(),
        is_own,
        pushed_at: index.written_at,
        bytes: files.indexes.values().chain(files.packs.values()).sum(),
        projects: projects.collect(),
    }
}

fn show(out: &mut Out, reply: &Reply) {
    let timer = if reply.scheduled {
        "pushes every 15 minutes"
    } else {
        "none; `ckptctl service install` sets one up"
    };
    let mirror = reply.summary.iter().map(|summary| ("Mirror", summary.describe()));
    table::print_facts(out, mirror.chain([("Timer", timer.into())]));
    for machine in &reply.machines {
        let own = if machine.is_own { "this machine, " } else { "" };
        let (name, age) = (out.paint(BOLD, escape(&machine.name)), time::ago(machine.pushed_at));
        out.line(format!(
            "\n{name} ({own}id {}): {}, changed {age}",
            machine.id,
            size(machine.bytes)
        ));
        for project in &machine.projects {
            let work = project
                .last_work
                .map(|at| format!(", last work {}", time::ago(at)))
                .unwrap_or_default();
            let line = format!(
                "  {} (id {}): {}{work}",
                project.name,
                project.id,
                count(project.checkpoints, "checkpoint")
            );
            out.line(escape(line));
        }
    }
    if !reply.newer_work.is_empty() {
        out.line("");
    }
    show_newer_work(out, &reply.newer_work, false);
}

pub fn show_newer_work(out: &mut Out, newer: &[NewerWork], is_pulled: bool) {
    for NewerWork { machine, at, diverged, checkpoint, restore } in newer {
        let (machine, age) = (escape(machine), time::ago(*at));
        let id = escape(format!("{checkpoint:.8}"));
        out.paragraph(PLAIN, &if *diverged {
            format!("Both this machine and {machine} have work that the other lacks. {machine}'s is from {age}. To take the hunks that you choose:")
        } else {
            format!("{machine} has newer work, from {age}. To go on from it:")
        });
        if !is_pulled {
            out.styled(BOLD, "  ckptctl mirror pull");
        }
        if *diverged {
            out.styled(BOLD, format!("  ckptctl restore -p {id}"));
            out.paragraph(PLAIN, &format!("`ckptctl recover` then brings its commits, on branches that you can merge. `{restore}` would replace your work with it."));
        } else {
            out.styled(BOLD, format!("  {restore}"));
            out.line("`ckptctl recover` then brings its other branches and its stashes.");
        }
    }
}

/// Looks for other machines' work on this repo. It is empty if there is no mirror, and after a
/// warning if that cannot be reached.
pub fn newer_work(context: &Context) -> Vec<NewerWork> {
    let look = || {
        let mirror = Mirror::open(context)?;
        let own = mirror.mark(context)?.map(|mark| mark.machine);
        let (found, answer) = channel();
        // On a thread, since a share that has gone away may never answer.
        std::thread::spawn(move || found.send(mirror.machines(own.as_deref())));
        let timed_out = |_| Error::new(Code::Timeout, "it did not answer in time", "");
        newer_work_among(context, &answer.recv_timeout(MAX_LOOK).map_err(timed_out)??)
    };
    match context.dirs.mirror().exists().then(look) {
        Some(Ok(newer)) => return newer,
        Some(Err(error)) if error.code != Code::NotWatched => {
            ui::warn(&format!(
                "it is not known whether the mirror has newer work: {}",
                error.message
            ));
        }
        _ => {}
    }
    Vec::new()
}

fn newer_work_among(context: &Context, machines: &[Machine]) -> Result<Vec<NewerWork>> {
    let local = context.send(endpoints::MIRROR_PROJECT, &context.place())?;
    Ok(projects::newer_work(&projects::copies_of(&projects::all(machines), &local), &local))
}
