//! `-p`: asks which hunks of a plan to apply, and applies them.

use std::io::{BufRead, IsTerminal};

use ckpt_api::{Consent, Hunk, HunkChoice, RestoreReply, Result};

use super::consent::{Confirm, with_consent};
use crate::context::Context;
use crate::ui::hunk_picker::{HunkPicker, KEYS};
use crate::ui::patch::Painter;
use crate::ui::plan::{Planned, show_warnings};
use crate::ui::{BOLD, CYAN, Out, changes};

/// Like [`with_consent`], but with `by_hunk` it asks about each hunk instead of the whole plan.
pub fn with_consent_or_hunks(
    context: &Context,
    confirm: Confirm,
    by_hunk: bool,
    send: impl Fn(Consent, HunkChoice, Option<&RestoreReply>) -> Result<RestoreReply>,
) -> Result<()> {
    if !by_hunk {
        return with_consent(context, confirm, |consent, plan| {
            send(consent, HunkChoice::default(), plan)
        });
    }
    let listed = send(Consent { dry_run: true, approved: None }, HunkChoice::list(), None)?;
    let mut out = if context.json { Out::stderr() } else { Out::stdout() };
    let mut chosen = Vec::new();
    if !listed.plan.hunks.is_empty() {
        show_warnings(&mut out, &listed.plan.warnings);
        chosen = ask(&mut out, listed.plan.hunks.clone());
        if chosen.is_empty() && !context.json {
            out.line("No hunk was chosen, so nothing was changed.");
            return Ok(());
        }
    } else if listed.is_blocked() {
        listed.show_plan(&mut out, false);
    }
    drop(out);
    // The answers were the consent.
    with_consent(context, Confirm { yes: true, ..confirm }, |consent, _| {
        send(consent, HunkChoice::only(chosen.clone()), Some(&listed))
    })
}

/// Reads one answer from each line of stdin. Its end counts as `q`.
fn ask(out: &mut Out, hunks: Vec<Hunk>) -> Vec<String> {
    let mut picker = HunkPicker::new(hunks);
    let mut answers = std::io::stdin().lock().split(b'\n').map_while(Result::ok);
    while let Some(hunk) = picker.current() {
        out.styled(BOLD, changes::path(&hunk.file));
        Painter::default().print(out, hunk.patch.as_bytes());
        loop {
            out.bytes(format!("{} ", out.paint(CYAN.bold(), picker.question())).as_bytes());
            out.flush();
            let answer = answers.next().map(|line| ckpt_api::text::decode(&line));
            if answer.is_none() || !std::io::stdin().is_terminal() {
                out.line("");
            }
            let key = answer.as_deref().unwrap_or("q").trim().chars().next();
            if key.is_some_and(|key| picker.answer(key)) {
                break;
            }
            out.line(KEYS);
        }
    }
    picker.chosen()
}
