//! `ckptctl log`.

use std::path::PathBuf;

use ckpt_api::text::{count, escape, size};
use ckpt_api::{
    Checkpoint, DeletedFile, DeletedReply, DeletedRequest, Kind, LogReply, LogRequest,
    LogRequestV2, Result, Version, endpoints,
};

use crate::context::Context;
use crate::ui::changes::show_files;
use crate::ui::checkpoint::{author, name_or_kind, show_cause};
use crate::ui::patch::Painter;
use crate::ui::{BOLD, DIM, Out, PLAIN, YELLOW, print_json, short, table, time};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ckptctl log src/db.rs -p        each version of a file, with its patch
  ckptctl log --follow src/db.rs  also from before it was renamed
  ckptctl log --deleted           the files that are gone
  ckptctl log -n 5                the last changes in the whole repo")]
pub struct LogArgs {
    /// A file or a directory, which may have been deleted [default: the whole repo]
    path: Option<PathBuf>,
    /// Show each version's patch
    #[arg(short, long)]
    patch: bool,
    /// Go on with a file's earlier name where it was renamed
    #[arg(long, requires = "path")]
    follow: bool,
    /// List the files that are gone, the last one first
    #[arg(long, conflicts_with_all = ["patch", "follow"])]
    deleted: bool,
    /// How many [default: all]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

pub fn run(
    context: &Context,
    LogArgs { path, patch, follow, deleted, limit }: LogArgs,
) -> Result<()> {
    let place = context.place();
    let file = path.map(|path| context.wire_path(&path));
    if deleted {
        let request = DeletedRequest { place, paths: Vec::from_iter(file), limit };
        context.page(&context.send_with_progress(endpoints::DELETED, &request)?, show_deleted);
        return Ok(());
    }
    // A relative path starts at the repo's root.
    let file = file.unwrap_or_else(|| ".".into());
    show_versions(context, LogRequest { place, file, patch, limit, cursor: None }, follow)
}

fn show_deleted(out: &mut Out, DeletedReply { files }: &DeletedReply) {
    if files.is_empty() {
        return out.line("No checkpoint holds a file that is gone now.");
    }
    let row = |file: &DeletedFile| {
        vec![
            (PLAIN, time::ago(file.deleted_at)),
            (YELLOW, short(&file.last).into()),
            (DIM, size(file.bytes)),
            (PLAIN, file.path.to_string()),
        ]
    };
    let titles = table::dimmed(&["DELETED", "LAST IN", "SIZE", "PATH"]);
    table::print(out, &[titles].into_iter().chain(files.iter().map(row)).collect::<Vec<_>>());
    out.styled(DIM, "`ckptctl restore -- PATH` brings one back.");
}

fn show_versions(context: &Context, mut request: LogRequest, follow: bool) -> Result<()> {
    let mut all = LogReply { versions: Vec::new(), next: None };
    // The pager starts with the first version, so that an error is not hidden behind it.
    let mut out = None;
    while request.limit != Some(0) {
        let page = context.send(endpoints::LOG, &LogRequestV2 { base: request.clone(), follow })?;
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

fn show(out: &mut Out, version: &Version) {
    let Version { checkpoint, agent, session, turn, prompt, doubt, files_changed, files } = version;
    let mut title =
        format!("{}  {}", out.short_id(&checkpoint.id), time::exact(checkpoint.created_at));
    if checkpoint.kind != Kind::Auto {
        title += &format!("  {}", out.paint(BOLD, name_or_kind(checkpoint)));
    }
    out.line(title);
    let who = match (session, checkpoint.created_by.as_str()) {
        _ if checkpoint.parent.is_none() => "in the first checkpoint".into(),
        (None, "restore") if checkpoint.kind == Kind::Auto => "by ckptctl".into(),
        _ => author(agent.as_deref(), session.as_deref(), *turn),
    };
    match doubt {
        Some(doubt) => out.paragraph(PLAIN, &format!("  perhaps {who} ({})", escape(doubt))),
        None => out.line(format!("  {who}")),
    }
    let mut cause = checkpoint.clone();
    // It may have been saved for the tool call of an agent that did not make this change.
    if checkpoint.kind == Kind::Auto && *session != checkpoint.session {
        cause = Checkpoint { prompt: prompt.clone(), command: None, description: None, ..cause };
    }
    show_cause(out, &cause);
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
