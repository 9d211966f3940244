//! Names a person's command beside the checkpoints of what it changed.

use std::time::Duration;

use ckpt_api::shell::Intent;
use ckpt_api::{Kind, StreamEvent};
use ckpt_core::history::Label;
use ckpt_core::model::{Origin, Record};
use ckpt_core::store::Filter;
use ckpt_core::working_copy::Depth;

use super::state::{OpenCommand, OpenCommands};
use crate::error::Result;
use crate::repos::{CapturedState, LockedRepo};
use crate::sessions;
use crate::wire::ToWire;

/// A command that runs longer is an editor, an agent or a server, beside which people go on editing.
const MAX_ORDINARY_TIME: Duration = Duration::from_secs(10);
/// The same for a command that is known to change many files, such as a formatter.
const MAX_REFACTOR_TIME: Duration = Duration::from_secs(600);
const MAX_CHECKPOINTS_NAMED: u32 = 100;

/// Captures the files after a command. If the changes since its start can be taken for its work,
/// their checkpoints name it.
pub fn capture_with_command(
    repo: &mut LockedRepo<'_>,
    command: &OpenCommand,
) -> Result<CapturedState> {
    let intent = &command.line.intent;
    let others = repo.existing_state::<OpenCommands>().into_iter().flat_map(|open| open.0.values());
    let mut others = others.filter(|other| !other.line.is_guess());
    let has_rival = others.any(|it| may_be_writing(&it.line.intent, it.began_at.elapsed()));
    let is_its_work = may_be_writing(intent, command.began_at.elapsed())
        && (intent.refactors || !has_rival)
        && !sessions::has_open_tool_call(repo);
    let Some(text) = command.line.text.as_ref().filter(|_| is_its_work) else {
        return CapturedState::capture(repo, Label::auto(Origin::Shell), Depth::Quick);
    };
    let after = CapturedState::capture(repo, command.line.label(), Depth::Quick)?;
    if after.record().order > command.began_after {
        name_in_earlier_checkpoints(repo, command, text)?;
    }
    Ok(after)
}

/// While tests run, it is the person who edits.
fn may_be_writing(intent: &Intent, running_for: Duration) -> bool {
    let limit = if intent.refactors { MAX_REFACTOR_TIME } else { MAX_ORDINARY_TIME };
    running_for < limit && !intent.test.as_ref().is_some_and(|test| test.alone)
}

/// A timer, or another request, may have saved the command's changes before it ended.
fn name_in_earlier_checkpoints(
    repo: &LockedRepo<'_>,
    command: &OpenCommand,
    text: &str,
) -> Result<()> {
    let newest_first = repo.store.checkpoints(Filter::own(repo.id), MAX_CHECKPOINTS_NAMED)?;
    let during = newest_first.into_iter().take_while(|record| record.order > command.began_after);
    for mut record in during.filter(has_no_known_cause) {
        repo.store.set_command(&mut record, text)?;
        repo.publish(StreamEvent::Updated {
            checkpoint: Box::new(record.to_wire(repo.repo.to_wire())),
        });
    }
    Ok(())
}

fn has_no_known_cause(record: &Record) -> bool {
    use Origin::{Lookup, Rescan, Settle, Shell};
    record.kind == Kind::Auto
        && record.session.is_none()
        && record.details.description.is_none()
        && matches!(record.details.origin, Settle | Rescan | Lookup | Shell)
}
