//! `purge --text`. Nothing here prints the text.

use std::io::Read;

use ckpt_api::text::{decode, escape};
use ckpt_api::{IoContext, PurgeTextReply, PurgeTextRequest, Result, endpoints};

use crate::commands::shared::consent::{Confirm, with_consent};
use crate::context::Context;
use crate::ui::plan::{Planned, item_limit, show_warnings};
use crate::ui::{self, Out, short};

/// Above the daemon's limit, so that a text that is too long is refused and never cut short.
const MAX_READ: u64 = 1 << 20;

pub fn purge_text(context: &Context, text: String, confirm: Confirm) -> Result<()> {
    let text = if text == "-" { read_stdin()? } else { text };
    with_consent::<PurgeTextReply>(context, confirm, |consent, _| {
        let request = PurgeTextRequest::new(text.clone(), consent);
        context.send(endpoints::PURGE_TEXT, &request)
    })
}

fn read_stdin() -> Result<String> {
    if ui::can_ask() {
        return Ok(ui::prompt("Text to erase:"));
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_READ).read_to_end(&mut bytes).cannot("read", "stdin")?;
    Ok(decode(&bytes))
}

impl Planned for PurgeTextReply {
    fn question(&self) -> Option<String> {
        Some(super::QUESTION.into())
    }

    fn id(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        if self.erased.is_empty() {
            out.line("No journal, description, note or log holds that text. Any traces of deleted ones are wiped.");
        }
        out.section("To erase that text from:", &self.erased, item_limit(in_full), |_, place| {
            match &place.repo {
                Some(repo) => format!("{} × {} in {}", place.count, place.kind, repo.root),
                None => format!("{} × {}", place.count, place.kind),
            }
        });
        let heading = "These files hold it in checkpoints, where it stays until they are purged:";
        out.section(heading, &self.files, item_limit(in_full), |_, holder| {
            format!(
                "{} (in {}, checkpoint {}): `{}`",
                holder.file.path,
                holder.file.repo.root,
                short(&holder.file.checkpoint),
                escape(&holder.command)
            )
        });
        let heading = "These files on disk hold it. Edit or delete them:";
        out.list(heading, &self.files_on_disk, item_limit(in_full));
        show_warnings(out, &self.warnings);
    }

    fn show_outcome(&self, out: &mut Out) {
        if self.files.is_empty() && self.files_on_disk.is_empty() && self.warnings.is_empty() {
            out.line("Purged that text. Its bytes are gone from the store.");
        } else {
            out.line("Purged that text, except as noted above.");
        }
    }
}
