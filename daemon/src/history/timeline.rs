//! The request that groups the newest checkpoints by session and prompt.

use std::sync::Arc;

use ckpt_api::steps::join_steps;
use ckpt_api::{Checkpoint, Place, TimelineGroup, TimelineQuery, TimelineReply, TimelineSection};
use ckpt_core::store::Filter;

use crate::error::Result;
use crate::repos::Daemon;
use crate::wire::ToWire;

const DEFAULT_LIMIT: u32 = 200;
const MAX_LIMIT: u32 = 100_000;

pub fn timeline(daemon: &Arc<Daemon>, place: Place, query: TimelineQuery) -> Result<TimelineReply> {
    let repo = daemon.repo(&place)?;
    let limit = query.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
    let mut records = daemon.store.checkpoints(Filter::repo(&repo.id), limit + 1)?;
    let has_more = records.len() > limit as usize;
    records.truncate(limit as usize);
    let mut sections = group(join_steps(records.iter().map(|it| it.to_wire(repo.to_wire()))));
    for section in &mut sections {
        let Some(id) = &section.session else { continue };
        let Some(row) = daemon.store.session(&repo.id, id)? else { continue };
        for group in &mut section.groups {
            group.taken_back =
                group.turn.is_some_and(|it| row.state.turns_taken_back.contains(&it));
        }
        section.agent = Some(row.agent);
    }
    Ok(TimelineReply { sections, has_more })
}

/// The session, the number and the prompt of a step's turn.
fn turn_of(step: &Checkpoint) -> Option<(&String, Option<u64>, &String)> {
    Some((step.session.as_ref()?, step.turn, step.prompt.as_ref()?))
}

fn group(steps: Vec<Checkpoint>) -> Vec<TimelineSection> {
    let mut sections: Vec<TimelineSection> = Vec::new();
    for steps in steps.chunk_by(|a, b| turn_of(a) == turn_of(b)) {
        let turn = steps.first().and_then(turn_of);
        let session = turn.map(|(session, ..)| session.clone());
        let group = TimelineGroup {
            turn: turn.and_then(|(_, number, _)| number),
            prompt: turn.map(|(.., prompt)| prompt.clone()),
            taken_back: false,
            steps: steps.to_vec(),
        };
        // What a person did between two turns of a session stays inside that session.
        if let [.., newer, between] = &mut sections[..]
            && between.session.is_none()
            && newer.session == session
        {
            newer.groups.append(&mut between.groups);
            sections.pop();
        }
        match sections.last_mut().filter(|section| section.session == session) {
            Some(section) => add_group(section, group),
            None => sections.push(TimelineSection { session, agent: None, groups: vec![group] }),
        }
    }
    sections
}

/// A checkpoint that names no turn may lie in the middle of one, as that before a burst of edits does.
fn add_group(section: &mut TimelineSection, mut group: TimelineGroup) {
    if let [.., newer, between] = &mut section.groups[..]
        && between.prompt.is_none()
        && (&newer.turn, &newer.prompt) == (&group.turn, &group.prompt)
    {
        newer.steps.append(&mut between.steps);
        newer.steps.append(&mut group.steps);
        section.groups.pop();
    } else {
        section.groups.push(group);
    }
}
