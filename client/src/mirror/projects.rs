//! Decides which of the mirror's projects are the same as a repo here, and which of them is ahead.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use ckpt_api::mirror::{Project, Source, Work, changed_id};
use ckpt_api::text::escape;
use ckpt_api::{Code, Error, Result};
use serde::Serialize;

use super::read_index::Machine;

/// Work elsewhere is no longer news once this machine has worked this much later. It is long, since
/// clocks may disagree.
const OVERTAKEN_AFTER: TimeDelta = TimeDelta::days(3);

/// One machine's copy of a project.
#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub machine: &'a Machine,
    pub project: &'a Project,
}

/// Work of another machine that has not been restored here.
#[derive(Serialize)]
pub struct NewerWork {
    pub machine: String,
    pub at: DateTime<Utc>,
    /// This machine has work too, which that one lacks.
    pub diverged: bool,
    /// The id that its newest checkpoint has here, after a pull.
    pub checkpoint: String,
    /// The command that puts it in place.
    pub restore: String,
}

/// The work of these copies that is new here, leaving out a copy that another has gone on from.
pub fn newer_work(copies: &[Remote<'_>], local: &Project) -> Vec<NewerWork> {
    let ahead = copies.iter().filter(|it| !it.is_behind_any(copies));
    ahead.filter_map(|it| it.newer_work(local)).collect()
}

pub fn all(machines: &[Machine]) -> Vec<Remote<'_>> {
    let of_machine =
        |machine| Machine::projects(machine).map(move |project| Remote { machine, project });
    machines.iter().flat_map(of_machine).collect()
}

impl Machine {
    fn projects(&self) -> impl Iterator<Item = &Project> {
        self.index.projects.values()
    }
}

fn ids(project: &Project) -> impl Iterator<Item = &String> {
    std::iter::once(&project.id).chain(project.sources.iter().map(|source| &source.project))
}

/// Those that `project` has pulled from or been pulled into, directly or through others.
fn linked<'a>(all: &[Remote<'a>], project: &Project) -> Vec<Remote<'a>> {
    let mut known: HashSet<&String> = ids(project).collect();
    let mut rest = all.to_vec();
    let mut found = Vec::new();
    while let Some(place) = rest.iter().position(|it| ids(it.project).any(|id| known.contains(id)))
    {
        let next = rest.remove(place);
        known.extend(ids(next.project));
        found.push(next);
    }
    found
}

/// The copies of a project: the linked ones and, on each machine that has none, a clone of the same
/// git repo. Of several clones or worktrees there, it takes the one with the same name.
pub fn copies_of<'a>(all: &[Remote<'a>], project: &Project) -> Vec<Remote<'a>> {
    let mut found = linked(all, project);
    let is_clone =
        |it: &&Remote<'_>| it.project.lineage.iter().any(|mark| project.lineage.contains(mark));
    let clones: Vec<Remote<'a>> = all.iter().filter(is_clone).copied().collect();
    for mut on_one_machine in
        clones.chunk_by(|a, b| a.machine.id == b.machine.id).map(<[_]>::to_vec)
    {
        if on_one_machine.len() > 1 {
            on_one_machine.retain(|it| it.project.name == project.name);
        }
        if let [only] = on_one_machine[..]
            && found.iter().all(|it| it.machine.id != only.machine.id)
        {
            found.push(only);
        }
    }
    found
}

/// The copies of the project with this name or id. The one to go on from is the last.
pub fn named<'a>(all: &[Remote<'a>], name: &str) -> Result<Vec<Remote<'a>>> {
    let name = name.trim().trim_end_matches('/');
    let rules: [&dyn Fn(&Project) -> bool; 3] = [
        &|project| project.name == name || project.id == name,
        &|project| project.name.to_lowercase() == name.to_lowercase(),
        &|project| name.len() >= 4 && project.id.starts_with(&name.to_lowercase()),
    ];
    let matching = |rule: &dyn Fn(&Project) -> bool| {
        Vec::from_iter(all.iter().copied().filter(|it| rule(it.project)))
    };
    let matches =
        rules.into_iter().map(matching).find(|found| !found.is_empty()).unwrap_or_default();
    let rank =
        |it: &&Remote<'_>| (!it.is_behind_any(&matches), it.project.last_work.map(|work| work.at));
    let Some(&chosen) = matches.iter().max_by_key(rank) else {
        let hint = match all {
            [] => "Nothing has been pushed to it yet. Run `ckptctl mirror push` on the machine that has the project.".into(),
            _ => format!("It has {}.", list(all)),
        };
        return Err(Error::new(Code::Mirror, format!("the mirror has no project `{name}`"), hint));
    };
    let is_chosen = |it: &Remote<'_>| {
        (&it.machine.id, &it.project.id) == (&chosen.machine.id, &chosen.project.id)
    };
    let mut copies = copies_of(all, chosen.project);
    if !matches.iter().all(|it| copies.iter().any(|copy| std::ptr::eq(copy.project, it.project))) {
        let message = format!("`{name}` could be {}", list(&matches));
        return Err(Error::new(Code::AmbiguousRef, message, "Give its id."));
    }
    copies.retain(|it| !is_chosen(it));
    copies.push(chosen);
    Ok(copies)
}

fn list(remotes: &[Remote<'_>]) -> String {
    let describe = |it: &Remote<'_>| {
        let (project, machine) = (it.project, &it.machine.index.machine_name);
        format!(
            "{} (id {}, {} on {})",
            escape(&project.name),
            project.id,
            project.root,
            escape(machine)
        )
    };
    remotes.iter().map(describe).collect::<Vec<_>>().join(", ")
}

impl Remote<'_> {
    /// Whether one of them has gone on from this copy's last work.
    fn is_behind_any(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.project.last_work.is_some() && other.has_followed(self))
    }

    /// Whether it has restored the last work of `other`, and so is as far or further, whatever their
    /// clocks say.
    fn has_followed(&self, other: &Self) -> bool {
        let is_restored = |source: &Source| {
            other.is(source)
                && other.project.last_work.is_none_or(|work| source.restored >= work.position)
        };
        self.project.sources.iter().any(is_restored)
    }

    fn is(&self, source: &Source) -> bool {
        source.machine == self.machine.id && source.project == self.project.id
    }

    /// None if its work has been restored here.
    fn newer_work(&self, local: &Project) -> Option<NewerWork> {
        let work = self.project.last_work?;
        let source = local.sources.iter().find(|source| self.is(source));
        let has_gone_on_from_here = |own: Work| {
            self.project
                .sources
                .iter()
                .any(|it| it.project == local.id && it.restored >= own.position)
        };
        let is_overtaken = |own: Work| {
            // The same repo is under another prefix if this store has had to start a new one.
            let margin =
                if self.project.id == local.id { TimeDelta::zero() } else { OVERTAKEN_AFTER };
            own.at - work.at >= margin && !has_gone_on_from_here(own)
        };
        if source.is_some_and(|source| source.restored >= work.position)
            || local.last_work.is_some_and(is_overtaken)
        {
            return None;
        }
        let newest = &self.project.newest.as_ref()?.id;
        let id = match source {
            Some(source) if source.changes_ids => changed_id(&local.id, newest),
            _ => newest.clone(),
        };
        let machine = self.machine.index.machine_name.clone();
        // A repo's first checkpoint is no work of its own.
        let diverged =
            local.checkpoints > 1 && local.last_work.is_some_and(|own| !has_gone_on_from_here(own));
        let restore = self.restore_command(&id, local);
        Some(NewerWork { machine, at: work.at, diverged, checkpoint: id, restore })
    }

    /// `id` is that of its newest checkpoint, here.
    fn restore_command(&self, id: &str, local: &Project) -> String {
        let git = |project: &Project| project.newest.as_ref().and_then(|newest| newest.git.clone());
        let flags = match git(self.project).zip(git(local)) {
            Some((theirs, ours)) if theirs.branch != ours.branch => " --head --force",
            Some((theirs, ours)) if theirs.head != ours.head => " --head",
            _ => "",
        };
        format!("ckptctl restore {}{flags}", escape(format!("{id:.8}")))
    }
}
