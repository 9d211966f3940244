//! `watch`, `save` and `event`.

use std::path::Path;

use ckpt_api::text::{count, escape};
use ckpt_api::{
    Checkpoint, EventRequest, Result, SaveRequest, Saved, WatchReply, WatchRequest, endpoints,
};

use super::list::what_changed;
use crate::cli;
use crate::context::Context;
use crate::ui::{self, Out, YELLOW, changes, short};

const SKIPPED_SHOWN: usize = 5;

pub fn watch(context: &Context, dir: Option<&Path>, force: bool) -> Result<()> {
    let request = WatchRequest { place: context.place_of(dir), force };
    let reply =
        context.daemon.call(endpoints::WATCH, &request).with_progress(&request.place).send()?;
    context.print(&reply, |out, WatchReply { repo, already_watched, checkpoint, .. }| {
        let verb = if *already_watched { "Already watching" } else { "Watching" };
        let id = out.paint(YELLOW, short(&checkpoint.id));
        out.line(format!(
            "{verb} {}: checkpoint {id} holds {}.",
            repo.root,
            count(checkpoint.files, "file")
        ));
        show_gaps(out, checkpoint);
    });
    reply.warnings.iter().for_each(|warning| ui::warn(warning));
    Ok(())
}

pub fn save(context: &Context, args: cli::Save) -> Result<()> {
    let cli::Save { name, message, tags, session, rescan } = args;
    let request = SaveRequest {
        place: context.place(),
        name,
        message,
        tags,
        session,
        rescan,
        env: context.recorded_env(),
    };
    show_saved(
        context,
        &context.daemon.call(endpoints::SAVE, &request).with_progress(&request.place).send()?,
    );
    Ok(())
}

pub fn event(
    context: &Context,
    kind: String,
    message: Option<String>,
    session: Option<String>,
) -> Result<()> {
    let request = EventRequest {
        place: context.place(),
        kind,
        message,
        session,
        env: context.recorded_env(),
    };
    show_saved(
        context,
        &context.daemon.call(endpoints::EVENT, &request).with_progress(&request.place).send()?,
    );
    Ok(())
}

fn show_saved(context: &Context, saved: &Saved) {
    context.print(saved, |out, Saved { checkpoint, duplicate, .. }| {
        let (id, name) = (out.paint(YELLOW, short(&checkpoint.id)), escape(&checkpoint.name));
        if *duplicate {
            return out.line(format!("Nothing new since {id} {name}."));
        }
        let room = out.width.map_or(200, |width| width.saturating_sub(name.len() + 17).max(30));
        out.line(format!("Saved {id} {name}: {}", what_changed(checkpoint, room)));
        show_gaps(out, checkpoint);
    });
    saved.warnings.iter().for_each(|warning| ui::warn(warning));
}

fn show_gaps(out: &mut Out, checkpoint: &Checkpoint) {
    changes::section(out, "Not saved:", &checkpoint.skipped, SKIPPED_SHOWN, changes::with_reason);
    changes::section(
        out,
        "Saved while still being written, or without its log:",
        &checkpoint.unstable,
        SKIPPED_SHOWN,
        |_, path| path.to_string(),
    );
}
