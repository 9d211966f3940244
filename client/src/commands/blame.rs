//! `ckptctl blame`.

use std::path::PathBuf;

use ckpt_api::text::escape;
use ckpt_api::{BlameLine, BlameReply, BlameRequest, Result, endpoints};

use crate::context::Context;
use crate::ui::checkpoint::author;
use crate::ui::{CYAN, DIM, Out, first_lines, time};

#[derive(clap::Args)]
#[command(after_help = "\
A line keeps its origin through renames and commits, and when a restore or git
brings it back.

Examples:
  ckptctl blame src/db.rs
  ckptctl blame src/db.rs -L 40,60 --at @yesterday")]
pub struct BlameArgs {
    /// A text file
    file: PathBuf,
    /// Only these lines: A,B or A,+COUNT or one line
    #[arg(short = 'L', value_name = "A,B", value_parser = parse_lines)]
    lines: Option<(u64, Option<u64>)>,
    /// The file as this checkpoint has it [default: as it is now]
    #[arg(long, value_name = "REF")]
    at: Option<String>,
}

/// The first line and the last. `A,` runs to the end of the file.
fn parse_lines(text: &str) -> Result<(u64, Option<u64>), &'static str> {
    let number = |text: &str| text.trim().parse::<u64>().map_err(|_| "give lines such as 10,20");
    let (first, last) = text.split_once(',').unwrap_or((text, text));
    let first = number(first)?;
    let last = match last.trim() {
        "" => None,
        count if count.starts_with('+') => {
            Some(first.saturating_add(number(count)?).saturating_sub(1))
        }
        last => Some(number(last)?),
    };
    Ok((first, last))
}

pub fn run(context: &Context, BlameArgs { file, lines, at }: BlameArgs) -> Result<()> {
    let request = BlameRequest {
        place: context.place(),
        file: context.wire_path(&file),
        at,
        first_line: lines.map(|(first, _)| first),
        last_line: lines.and_then(|(_, last)| last),
    };
    context.page(&context.send_with_progress(endpoints::BLAME, &request)?, show);
    Ok(())
}

/// The origin stands above its lines and not beside them, so that the code keeps its width.
fn show(out: &mut Out, reply: &BlameReply) {
    for lines in reply.lines.chunk_by(|a, b| a.checkpoint == b.checkpoint) {
        show_origin(out, &lines[0]);
        for BlameLine { line, text, .. } in lines {
            let text = escape(text.replace('\t', "    "));
            out.line(format!("{}  {text}", out.paint(DIM, format!("{line:>5}"))));
        }
    }
}

fn show_origin(out: &mut Out, line: &BlameLine) {
    let (Some(id), Some(at)) = (&line.checkpoint, line.created_at) else {
        return out.styled(CYAN, "From before the oldest checkpoint");
    };
    let mut who = author(line.agent.as_deref(), line.session.as_deref(), line.turn);
    if line.doubt.is_some() {
        who = format!("perhaps {who}");
    }
    out.line(format!(
        "{} {}",
        out.short_id(id),
        out.paint(CYAN, format!("{}, {who}", time::ago(at)))
    ));
    let width = out.width.map_or(usize::MAX, |width| width.saturating_sub(2));
    for part in first_lines(line.prompt.as_deref().unwrap_or_default(), width, 2) {
        out.styled(CYAN, format!("> {}", part.trim_end()));
    }
    if let Some(path) = &line.former_path {
        out.styled(DIM, format!("The file was {path} then."));
    }
    if let Some(doubt) = &line.doubt {
        out.paragraph(DIM, &format!("That is not certain: {}.", escape(doubt)));
    }
}
