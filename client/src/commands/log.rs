//! `ckptctl log`.

use std::path::PathBuf;

use ckpt_api::text::{count, escape};
use ckpt_api::{Kind, LogReply, LogRequest, Result, Version, endpoints};

use crate::context::Context;
use crate::ui::changes::show_files;
use crate::ui::checkpoint::show_cause;
use crate::ui::patch::Painter;
use crate::ui::{BOLD, DIM, Out, print_json, short, time};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl log src/db.rs -p\n  ckptctl log src -n 5")]
pub struct LogArgs {
    /// A file or a directory, which may have been deleted
    path: PathBuf,
    /// Show each version's patch
    #[arg(short, long)]
    patch: bool,
    /// How many versions [default: all]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

pub fn run(context: &Context, LogArgs { path, patch, limit }: LogArgs) -> Result<()> {
    let file = context.wire_path(&path);
    let mut request = LogRequest { place: context.place(), file, patch, limit, cursor: None };
    let mut all = LogReply { versions: Vec::new(), next: None };
    // The pager starts with the first version, so that an error is not hidden behind it.
    let mut out = None;
    while request.limit != Some(0) {
        let page = context.send(endpoints::LOG, &request)?;
        request.limit = request.limit.map(|left| left.saturating_sub(page.versions.len() as u32));
        if context.json {
            all.versions.extend(page.versions);
        } else {
            for version in &page.versions {
                show(out.get_or_insert_with(Out::paged), version);
            }
        }
        request.cursor = page.next.clone();
        all.next = page.next;
        if all.next.is_none() {
            break;
        }
    }
    if context.json {
        print_json(&all);
    }
    Ok(())
}

fn show(out: &mut Out, Version { checkpoint, agent, doubt, files_changed, files }: &Version) {
    let mut who = match (&checkpoint.session, checkpoint.created_by.as_str()) {
        _ if checkpoint.parent.is_none() => "in the first checkpoint".into(),
        (Some(session), _) => {
            let agent = escape(agent.as_deref().unwrap_or("an agent"));
            format!("by {agent}, session {}", escape(short(session)))
        }
        (None, "restore") if checkpoint.kind == Kind::Auto => "by ckptctl".into(),
        _ => "by you, or outside any tool call".into(),
    };
    if let Some(doubt) = doubt {
        who = format!("perhaps {who} ({})", escape(doubt));
    }
    let time = time::exact(checkpoint.created_at);
    let mut title = format!("{}  {time}  {who}", out.short_id(&checkpoint.id));
    if checkpoint.kind != Kind::Auto {
        title += &format!("  {}", out.paint(BOLD, escape(&checkpoint.name)));
    }
    out.line(title);
    show_cause(out, checkpoint);
    if checkpoint.merged_steps > 0 {
        let steps = count(checkpoint.merged_steps + 1, "step");
        out.styled(DIM, format!("  Pruning has merged {steps} into this one."));
    }
    show_files(out, files, "  ");
    if *files_changed > files.len() as u64 {
        out.styled(DIM, format!("  and {} more", files_changed - files.len() as u64));
    }
    for patch in files.iter().filter_map(|file| file.patch.as_ref()) {
        Painter::default().print(out, patch.as_bytes());
    }
    out.line("");
}
