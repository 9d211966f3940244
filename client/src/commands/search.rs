//! `ckptctl search`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ckpt_api::text::escape;
use ckpt_api::{
    ProgressReply, RefQuery, Result, SearchEvent, SearchMatch, SearchRequest, endpoints,
};
use serde_json::json;

use crate::context::Context;
use crate::ui::{self, BOLD, CYAN, DIM, Out, short, time};

/// A search that ends sooner than this shows no progress bar.
const PROGRESS_DELAY: Duration = Duration::from_millis(400);

#[derive(clap::Args)]
#[command(after_help = "\
Lines that are gone now come first, each with the last checkpoint that has it.
An ignored file that is saved, such as .env, is searched only if you name it.

Examples:
  ckptctl search retry_limit
  ckptctl search -i --regex 'fn parse_\\w+' -- src
  ckptctl search timeout --since yesterday")]
pub struct SearchArgs {
    /// The text to find, within one line
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Match any letter case
    #[arg(short, long)]
    ignore_case: bool,
    /// Read TEXT as a regular expression
    #[arg(long)]
    regex: bool,
    /// Only the files that have changed since a time, such as 2h, 9am or yesterday
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The most lines to find [default: 10000]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Only these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(context: &Context, args: SearchArgs) -> Result<()> {
    let SearchArgs { text, ignore_case, regex, since, limit, paths } = args;
    let (place, paths) = (context.place(), context.wire_paths(&paths));
    let request = SearchRequest { place, text, ignore_case, regex, since, paths, limit };
    let began = Instant::now();
    let mut bar = None;
    let mut out = Out::stdout();
    let mut matches: Vec<SearchMatch> = Vec::new();
    let end = context.search(&request, |event| match event {
        SearchEvent::Match(found) => {
            if !context.json {
                // Dropping the bar clears its line.
                bar = None;
                show_match(&mut out, &found, matches.last());
            }
            matches.push(found);
        }
        SearchEvent::Progress { done, total } => {
            out.flush();
            if bar.is_none() && began.elapsed() > PROGRESS_DELAY {
                bar = ui::progress_bar();
            }
            let progress =
                ProgressReply { activity: Some("searching".into()), done, total: Some(total) };
            bar.iter().for_each(|bar| ui::show_progress(bar, &progress));
        }
        _ => {}
    })?;
    drop(bar);
    if context.json {
        ui::print_json(
            &json!({"matches": matches, "truncated": end.truncated, "warnings": end.warnings}),
        );
        return Ok(());
    }
    show_next_step(&mut out, context, matches.first());
    drop(out);
    if end.truncated {
        ui::warn("there are more matches. Name a path, add --since, or raise -n.");
    }
    ui::warn_all(&end.warnings);
    Ok(())
}

/// On a terminal, matches are grouped under their paths. In a pipe, each line stands alone.
fn show_match(out: &mut Out, found: &SearchMatch, previous: Option<&SearchMatch>) {
    let text = escape(found.text.replace('\t', "    "));
    if out.width.is_none() {
        let last = if found.present { "now" } else { short(&found.last) };
        return out.line(format!("{last}:{}:{}:{text}", found.path, found.line));
    }
    let previous_in_section = previous.filter(|previous| previous.present == found.present);
    if previous_in_section.is_none() {
        let gap = if previous.is_some() { "\n" } else { "" };
        out.styled(
            BOLD,
            format!("{gap}{}", if found.present { "Still there:" } else { "Gone now:" }),
        );
    }
    if previous_in_section
        .is_none_or(|previous| (&previous.path, &previous.last) != (&found.path, &found.last))
    {
        let mut heading = out.paint(CYAN, &found.path);
        if !found.present {
            heading +=
                &format!(", last in {} ({})", out.short_id(&found.last), time::ago(found.last_at));
        }
        if let Some(branch) = &found.other_branch {
            heading += &format!(", on {}", escape(branch));
        }
        out.line(heading);
    }
    out.line(format!("{}  {}", out.paint(DIM, format!("{:>6}", found.line)), text.trim_start()));
}

fn show_next_step(out: &mut Out, context: &Context, first: Option<&SearchMatch>) {
    let Some(found) = first else {
        let nothing =
            "Nothing matches. An ignored file such as .env is searched only if it is named.";
        return if out.width.is_some() { out.line(nothing) } else { Out::stderr().line(nothing) };
    };
    if !found.present
        && out.width.is_some()
        && let Ok(shown) =
            context.query(endpoints::SHOW, RefQuery { reference: found.last.clone() })
    {
        let mut words = vec!["restore", "-p", short(&found.last)];
        words.extend(found.other_branch.as_ref().map(|_| "--force"));
        let command = ui::command_with_path(&shown.checkpoint.repo.root, &words, &found.path);
        out.styled(DIM, format!("\nTo get the first one back, hunk by hunk:\n  {command}"));
    }
}
