//! `purge PATH`.

use std::path::Path;

use ckpt_api::text::count;
use ckpt_api::{PurgeReply, PurgeRequest, Result, endpoints};

use crate::commands::shared::consent::{Confirm, with_consent};
use crate::context::Context;
use crate::ui::plan::{Planned, item_limit, show_warnings};
use crate::ui::{Out, short};

pub fn purge_path(context: &Context, path: &Path, confirm: Confirm) -> Result<()> {
    with_consent::<PurgeReply>(context, confirm, |consent, _| {
        let request =
            PurgeRequest { place: context.place(), consent, file: context.wire_path(path) };
        context.send_with_progress(endpoints::PURGE, &request)
    })
}

impl Planned for PurgeReply {
    fn question(&self) -> Option<String> {
        Some(super::QUESTION.into())
    }

    fn id(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        out.line(format!(
            "To erase: {}, in {} in {}, pinned ones too.",
            self.path,
            count(self.versions, "version"),
            count(self.checkpoints, "checkpoint")
        ));
        let heading = "These paths hold the same content, or a part of it, so those bytes stay until they are purged too:";
        out.section(heading, &self.also_held_by, item_limit(in_full), |_, holder| {
            format!(
                "{} (in {}, checkpoint {})",
                holder.path,
                holder.repo.root,
                short(&holder.checkpoint)
            )
        });
        show_warnings(out, &self.warnings);
    }

    fn show_outcome(&self, out: &mut Out) {
        let except = if self.also_held_by.is_empty() {
            ""
        } else {
            ", except for those that other paths hold"
        };
        out.line(format!("Purged {}. Its bytes are gone from the store{except}.", self.path));
    }
}
