//! `diff`.

use std::io::IsTerminal;

use ckpt_api::text::count;
use ckpt_api::{DiffReply, DiffRequest, FileDiff, Result, endpoints};

use crate::cli;
use crate::context::Context;
use crate::ui::patch::Painter;
use crate::ui::table::{self, Row};
use crate::ui::{DIM, GREEN, Out, PLAIN, RED, changes};

pub fn diff(context: &Context, args: cli::Diff) -> Result<()> {
    let cli::Diff { from, to, stat, name_status, paths } = args;
    let patch = !stat && !name_status;
    let on_terminal = std::io::stdout().is_terminal() && !context.json;
    let request = DiffRequest {
        place: context.place(),
        from,
        to,
        paths: context.all_inside(&paths),
        stat,
        patch,
        binary: patch && !on_terminal,
        conceal_rescued: false,
    };
    if patch && !context.json {
        return show_patch(context, &request);
    }
    let reply =
        context.daemon.call(endpoints::DIFF, &request).with_progress(&request.place).send()?;
    context.page(&reply, if stat { show_stat } else { show_names });
    Ok(())
}

fn show_patch(context: &Context, request: &DiffRequest) -> Result<()> {
    let call = context.daemon.call(endpoints::PATCH, request).with_progress(&request.place);
    if request.binary {
        let mut out = Out::stdout();
        return call.stream(|piece| out.bytes(piece));
    }
    let (mut out, mut pending, mut painter) = (None, Vec::new(), Painter::default());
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
        out.line(format!(
            "{letter}\t{from}{}{}",
            change.path,
            if change.directory { "/" } else { "" }
        ));
    }
}

/// A row for each file, after `indent`.
pub fn show_files(out: &mut Out, files: &[FileDiff], indent: &str) {
    let row = |file: &FileDiff| -> Row {
        let lines = |sign, lines: Option<u64>| {
            lines.filter(|&n| n > 0).map(|n| format!("{sign}{n}")).unwrap_or_default()
        };
        let remark = if file.withheld {
            "ignored; name its path to see more"
        } else if file.binary {
            "binary"
        } else {
            ""
        };
        vec![
            (
                changes::style(file.change.status),
                format!("{indent}{}", file.change.status.letter()),
            ),
            (PLAIN, changes::path(&file.change)),
            (GREEN, lines('+', file.added)),
            (RED, lines('-', file.removed)),
            (DIM, remark.into()),
        ]
    };
    table::print(out, &files.iter().map(row).collect::<Vec<_>>());
}

fn show_stat(out: &mut Out, reply: &DiffReply) {
    show_files(out, &reply.files, "");
    let sum =
        |lines: fn(&FileDiff) -> Option<u64>| reply.files.iter().filter_map(lines).sum::<u64>();
    let files = count(reply.files.iter().filter(|file| !file.change.directory).count(), "file");
    out.line(format!(
        "{files} changed, {} added, {} removed",
        count(sum(|file| file.added), "line"),
        sum(|file| file.removed)
    ));
}
