//! `ckptctl purge`. Nothing here prints the text that `--text` erases.

use std::path::PathBuf;

use ckpt_api::text::{count, escape, short_commit};
use ckpt_api::{
    Holder, PurgeReply, PurgeRequest, PurgeTextReply, PurgeTextRequest, Result, endpoints,
};

use super::shared::consent::{Confirm, with_consent};
use crate::context::Context;
use crate::files;
use crate::ui::plan::{Planned, item_limit, show_new_warnings, show_warnings};
use crate::ui::{self, Out, short};

/// Above the daemon's limit, so that a text that is too long is refused and never cut short.
const MAX_READ: u64 = 1 << 20;
const QUESTION: &str = "Erase it for good? This cannot be undone.";

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptctl purge config/secrets.yml\n  ckptctl purge --text - --yes <leaked.txt"
)]
pub struct PurgeArgs {
    /// A file or a directory
    #[arg(required_unless_present = "text", conflicts_with = "text")]
    path: Option<PathBuf>,
    /// Erase this text from every repo's journals, descriptions and notes, and list the files that hold it; - reads it from stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(context: &Context, PurgeArgs { path, text, confirm }: PurgeArgs) -> Result<()> {
    let Some(mut text) = text else {
        let file = context.wire_path(&path.unwrap_or_default());
        return with_consent(context, confirm, |consent, _| {
            let request = PurgeRequest { place: context.place(), consent, file: file.clone() };
            context.send_with_progress(endpoints::PURGE, &request)
        });
    };
    if text == "-" {
        text =
            if ui::can_ask() { ui::prompt("Text to erase:") } else { files::read_stdin(MAX_READ)? };
    }
    with_consent(context, confirm, |consent, _| {
        context.send(endpoints::PURGE_TEXT, &PurgeTextRequest::new(text.clone(), consent))
    })
}

fn location(Holder { path, repo, checkpoint }: &Holder) -> String {
    format!("{path} (in {}, checkpoint {})", repo.root, short(checkpoint))
}

impl Planned for PurgeReply {
    fn question(&self) -> Option<String> {
        Some(QUESTION.into())
    }

    fn id(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn show_plan(&self, out: &mut Out, in_full: bool) {
        let versions = count(self.versions, "version");
        let checkpoints = count(self.checkpoints, "checkpoint");
        out.line(match self.checkpoints {
            0 => format!("To erase: {}. Only saved commits hold it.", self.path),
            _ => format!(
                "To erase: {}. It has {versions} in {checkpoints}, counting pinned ones.",
                self.path
            ),
        });
        let heading = "These paths hold the same content, or a part of it, so those bytes stay until they are purged too:";
        out.section(heading, &self.also_held_by, item_limit(in_full), |_, holder| location(holder));
        let heading = "These saved commits hold it, and are dropped:";
        out.section(heading, &self.commits, item_limit(in_full), |out, saved| {
            let place = if saved.repo.path == "." {
                String::new()
            } else {
                format!(" (in {})", saved.repo)
            };
            let subject = escape(saved.subject.as_deref().unwrap_or_default());
            format!("{} {subject}{place}", out.paint(ui::YELLOW, short_commit(&saved.commit)))
        });
        show_warnings(out, &self.warnings);
    }

    fn show_differences(&self, out: &mut Out, approved: &Self) {
        show_new_warnings(out, &self.warnings, &approved.warnings);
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

impl Planned for PurgeTextReply {
    fn question(&self) -> Option<String> {
        Some(QUESTION.into())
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
            format!("{}: `{}`", location(&holder.file), escape(&holder.command))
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
