//! `ckptctl diff`.

use std::io::IsTerminal;
use std::path::PathBuf;

use ckpt_api::text::count;
use ckpt_api::{DiffReply, DiffRequest, DiffRequestV2, FileDiff, Result, Snag, TurnRef, endpoints};

use crate::context::Context;
use crate::ui::patch::Painter;
use crate::ui::{self, DIM, Out, changes};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ckptctl diff --turn last            what the last prompt changed
  ckptctl diff --session acb4 --stat  what a session changed
  ckptctl diff 'latest^'              the last change
  ckptctl diff 51be..9f3a -- src      the steps after 51be, up to 9f3a
  ckptctl diff 9f3a > work.patch      a patch for `git apply`")]
pub struct DiffArgs {
    /// The older side, or a range A..B [default: latest]
    #[arg(value_name = "REF", conflicts_with_all = ["session", "turn"])]
    from: Option<String>,
    /// The newer side [default: the files now]
    #[arg(value_name = "REF")]
    to: Option<String>,
    /// Show what this session's tool calls changed
    #[arg(long, value_name = "S")]
    session: Option<String>,
    /// Show what one prompt changed: its number in the session, or `last`. The session is by
    /// default the newest agent's
    #[arg(long, value_name = "N")]
    turn: Option<TurnRef>,
    /// Count the changed lines of each file
    #[arg(long)]
    stat: bool,
    /// List the changed paths
    #[arg(long, conflicts_with = "stat")]
    name_status: bool,
    /// Only these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(context: &Context, args: DiffArgs) -> Result<()> {
    let DiffArgs { from, to, session, turn, stat, name_status, paths } = args;
    let patch = !stat && !name_status;
    let on_terminal = std::io::stdout().is_terminal() && !context.json;
    let base = DiffRequest {
        place: context.place(),
        from,
        to,
        paths: context.wire_paths(&paths),
        stat,
        patch,
        binary: patch && !on_terminal,
        conceal_rescued: false,
    };
    let request = DiffRequestV2 { base, session, turn };
    if patch && !context.json {
        return show_patch(context, &request);
    }
    let reply = context.send_with_progress(endpoints::DIFF, &request)?;
    context.page(&reply, if stat { show_stat } else { show_names });
    for Snag { path, why } in reply.unattributed.iter().filter(|_| !context.json) {
        ui::warn(&format!("{path} is left out. It is perhaps this session's, but {why}."));
    }
    Ok(())
}

fn show_patch(context: &Context, request: &DiffRequestV2) -> Result<()> {
    let call = context.daemon.call(endpoints::PATCH, request).with_progress(&request.base.place);
    if request.base.binary {
        let mut out = Out::stdout();
        return call.stream(|piece| out.bytes(piece));
    }
    // The pager starts with the first line, so that an empty patch needs none.
    let mut out = None;
    let mut pending = Vec::new();
    let mut painter = Painter::default();
    call.stream(|piece| {
        pending.extend(piece);
        let whole = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        if whole > 0 {
            painter.print(out.get_or_insert_with(Out::paged), pending.drain(..whole).as_slice());
        }
    })?;
    if out.is_none() {
        Out::stdout().styled(DIM, "No differences.");
    }
    Ok(())
}

fn show_names(out: &mut Out, reply: &DiffReply) {
    for FileDiff { change, .. } in &reply.files {
        let letter = out.paint(changes::style(change.status), change.status.letter());
        let from = change.from.as_ref().map(|from| format!("{from}\t")).unwrap_or_default();
        let slash = if change.directory { "/" } else { "" };
        out.line(format!("{letter}\t{from}{}{slash}", change.path));
    }
}

fn show_stat(out: &mut Out, reply: &DiffReply) {
    changes::show_files(out, &reply.files, "");
    let sum =
        |lines: fn(&FileDiff) -> Option<u64>| reply.files.iter().filter_map(lines).sum::<u64>();
    let files = count(reply.files.iter().filter(|file| !file.change.directory).count(), "file");
    let added = count(sum(|file| file.added), "line");
    out.line(format!("{files} changed, {added} added, {} removed", sum(|file| file.removed)));
}
