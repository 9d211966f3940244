//! `ckptctl bisect`.

mod search;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use ckpt_api::text::{count, escape, escape_lines, shell_line};
use ckpt_api::*;
use search::{Search, Verdict};
use serde::Serialize;

use super::shared::child::{self, Supervisor};
use crate::context::Context;
use crate::files;
use crate::ui::changes::show_files;
use crate::ui::checkpoint::show_cause;
use crate::ui::patch::Painter;
use crate::ui::{self, BOLD, DIM, GREEN, Out, RED, short, time};

const OUTPUT_SHOWN: usize = 15;
const OUTPUT_BYTES_READ: u64 = 8000;
const PATCH_SHOWN: usize = 60;

#[derive(clap::Args)]
#[command(
    after_help = "As with git, exit status 0 is good, 125 skips, any other below 128 is bad, and the rest stop the search.\n\nExamples:\n  ckptctl bisect -- cargo test\n  ckptctl bisect --good @1h --in-place -- npm test"
)]
pub struct BisectArgs {
    /// A checkpoint at which the command passes [default: the last tests-passing]
    #[arg(long, value_name = "REF")]
    good: Option<String>,
    /// A checkpoint at which it fails [default: the files now]
    #[arg(long, value_name = "REF")]
    bad: Option<String>,
    /// Run in the work tree, where the ignored files are, and put it back afterwards
    #[arg(long)]
    in_place: bool,
    /// With --in-place on a terminal, do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Show the command's output as it runs
    #[arg(short, long)]
    verbose: bool,
    /// The command to test each checkpoint with
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Reply {
    /// Null if states that were skipped leave more than one suspect.
    first_bad: Option<Checkpoint>,
    last_good: String,
    /// Oldest first.
    suspects: Vec<String>,
    /// What differs between the last good state and the first that is known to be bad.
    files: Vec<FileDiff>,
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    checkpoint: String,
    verdict: Verdict,
    exit_code: Option<i32>,
}

struct Runner<'a> {
    context: &'a Context,
    args: &'a BisectArgs,
    /// Where the command runs.
    dir: PathBuf,
    supervisor: Supervisor,
    runs: Vec<Run>,
    /// The end of what the last run printed.
    output: String,
}

pub fn run(context: &Context, args: BisectArgs) -> Result<ExitCode> {
    if args.in_place && !args.yes && ui::can_ask() {
        ui::confirm(
            "This restores earlier checkpoints into the work tree one by one, and then puts it back. Edit nothing meanwhile. Go ahead?",
        )?;
    }
    // From here on Ctrl-C only stops the search, so the work tree is still put back.
    let supervisor = Supervisor::new().map_err(Error::internal)?;
    let scratch = (!args.in_place)
        .then(|| tempfile::Builder::new().prefix("ckpt-bisect-").tempdir())
        .transpose();
    let scratch = scratch.cannot("create a directory in", std::env::temp_dir())?;
    let place = context.place();
    let pid = std::process::id();
    let start = BisectStart {
        place: place.clone(),
        pid,
        good: args.good.clone(),
        bad: args.bad.clone(),
        scratch: scratch.as_ref().map(|dir| dir.path().into()),
    };
    let range = context.send_with_progress(endpoints::BISECT_START, &start)?;
    let root = range.repo.root.to_path()?;
    let top = scratch.as_ref().map_or(root.as_path(), |dir| dir.path());
    let dir = top.join(context.dir().strip_prefix(&root).unwrap_or(Path::new("")));

    let mut runner =
        Runner { context, args: &args, dir, supervisor, runs: Vec::new(), output: String::new() };
    let outcome =
        runner.search(&range.states).and_then(|search| runner.conclude(&range.states, &search));
    let ended = context.send(endpoints::BISECT_END, &BisectEnd { place, pid })?;
    if args.in_place {
        show_work_tree_restored(&ended);
        if !ended.was_under_way {
            let message =
                "the daemon restarted during the bisect, so the results cannot be trusted";
            return Err(Error::new(Code::Bisect, message, "Run it again."));
        }
    }
    let reply = outcome?;
    let is_found = reply.first_bad.is_some();
    context.print(&reply, show);
    Ok(if is_found { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn show_work_tree_restored(ended: &BisectEnded) {
    let mut out = Out::stderr();
    let except = if ended.warnings.is_empty() { "" } else { ", except as noted here" };
    out.line(format!("The work tree is back as it was{except}."));
    ui::plan::show_warnings(&mut out, &ended.warnings);
    if std::env::current_dir().is_err() {
        out.line(
            "This directory was removed and created again: enter it again with `cd \"$PWD\"`.",
        );
    }
    let heading = "These were written meanwhile, and are kept in checkpoints:";
    out.section(heading, &ended.written, OUTPUT_SHOWN, |_, held| {
        format!("{} {}", short(&held.checkpoint), held.path)
    });
    let heading = "These are new and may be an agent's, so they stay in the work tree too:";
    out.list(heading, &ended.kept, OUTPUT_SHOWN);
}

impl Runner<'_> {
    fn search(&mut self, states: &[String]) -> Result<Search> {
        let (Some(good), Some(bad)) = (states.first(), states.last()) else {
            return Err(Error::internal("the range is empty"));
        };
        let steps = count(states.len() - 1, "step");
        let range = format!("from {} to {}", short(good), short(bad));
        Out::stderr().line(format!("Bisecting {steps}, {range}. The two ends are tested first."));
        if self.test_checkpoint(bad)? != Verdict::Bad {
            let hint = "If it fails only in the work tree, add --in-place.";
            return Err(self.report_wrong_end(bad, "does not fail at the bad end", hint));
        }
        if self.test_checkpoint(good)? != Verdict::Good {
            let hint = if self.args.in_place {
                "Name an earlier checkpoint with `--good REF`."
            } else {
                "If it needs ignored files or .git, add --in-place. Otherwise name an earlier checkpoint with `--good REF`."
            };
            return Err(self.report_wrong_end(good, "does not pass at the good end", hint));
        }
        let mut search = Search::new(states.len());
        while let Some(state) = search.next() {
            search.record(state, self.test_checkpoint(&states[state])?);
        }
        Ok(search)
    }

    /// Shows the output of an end of the range that has the wrong verdict, and returns the error.
    fn report_wrong_end(&self, end: &str, cause: &str, hint: &str) -> Error {
        if !self.dir.is_dir() {
            let message = format!("{} has no {}", short(end), self.context.dir().display());
            let hint =
                "Run the bisect from a directory that both ends have, such as the repo's root.";
            return Error::new(Code::Bisect, message, hint);
        }
        Out::stderr().styled(DIM, escape_lines(&self.output));
        let command = shell_line(&child::words(&self.args.command));
        Error::new(Code::Bisect, format!("`{command}` {cause}, {}", short(end)), hint)
    }

    fn test_checkpoint(&mut self, id: &str) -> Result<Verdict> {
        let place = self.context.place();
        let step = BisectStep { place, pid: std::process::id(), checkpoint: id.into() };
        let state = self.context.send_with_progress(endpoints::BISECT_STEP, &step)?;
        let stopped = |why: &str, hint| {
            let message = format!("the bisect was stopped at {}: {why}", short(id));
            Error::new(Code::Bisect, message, hint)
        };
        let exit_code = if self.supervisor.is_interrupted() { None } else { self.run_command()? };
        if self.supervisor.is_interrupted() {
            return Err(stopped("it was interrupted", "Run it again to start over."));
        }
        let verdict = Verdict::of(exit_code).ok_or_else(|| {
            let why = exit_code.map_or("the command crashed or was killed".into(), |code| {
                format!("the command exited with {code}")
            });
            stopped(&why, "To count that as bad, run `sh -c 'COMMAND || exit 1'`.")
        })?;
        let (style, word) = match verdict {
            Verdict::Good => (GREEN, "good"),
            Verdict::Bad => (RED, "bad "),
            Verdict::Skip => (DIM, "skip"),
        };
        let mut out = Out::stderr();
        let age = time::ago(state.created_at);
        out.line(format!("  {} {} {age}", out.paint(style, word), out.short_id(id)));
        self.runs.push(Run { checkpoint: id.into(), verdict, exit_code });
        Ok(verdict)
    }

    fn run_command(&mut self) -> Result<Option<i32>> {
        // An earlier state may lack the directory that the bisect was started in.
        if !self.dir.is_dir() {
            return Ok(Some(125));
        }
        let mut command = child::command(&self.args.command, &self.dir);
        self.supervise(&mut command).map_err(|cause| child::cannot_run(&command, &cause))
    }

    /// Runs the command, keeps the end of its output, and returns its exit code.
    fn supervise(&mut self, command: &mut Command) -> std::io::Result<Option<i32>> {
        let log = tempfile::tempfile()?;
        if self.args.verbose {
            command.stdout(std::io::stderr());
        } else {
            command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        }
        // Python would reuse stale bytecode for a file with the same size and modification second.
        command.env("PYTHONDONTWRITEBYTECODE", "1").env("PWD", &self.dir).stdin(Stdio::null());
        let (status, _) = self.supervisor.run(command)?;
        let tail = files::read_tail(log, OUTPUT_BYTES_READ)?;
        let tail = String::from_utf8_lossy(&tail);
        let lines: Vec<&str> = tail.lines().collect();
        self.output = lines[lines.len().saturating_sub(OUTPUT_SHOWN)..].join("\n");
        Ok(status.code())
    }

    fn conclude(&mut self, states: &[String], search: &Search) -> Result<Reply> {
        let context = self.context;
        let found = search.suspects();
        let last_good = states[found.start() - 1].clone();
        let bad = states[*found.end()].clone();
        let request = DiffRequest {
            place: context.place(),
            from: Some(last_good.clone()),
            to: Some(bad.clone()),
            patch: true,
            ..DiffRequest::default()
        };
        let shown = context.query(endpoints::SHOW, RefQuery { reference: bad })?;
        Ok(Reply {
            first_bad: (found.start() == found.end()).then_some(shown.checkpoint),
            last_good,
            suspects: states[found].to_vec(),
            files: context.send(endpoints::DIFF, &request.into())?.files,
            runs: std::mem::take(&mut self.runs),
        })
    }
}

fn show(out: &mut Out, reply: &Reply) {
    let Some(culprit) = &reply.first_bad else {
        let suspects: Vec<&str> = reply.suspects.iter().map(|id| short(id)).collect();
        out.line(format!(
            "\nSome states were skipped, so the first bad one is any of: {}. Together they change:",
            suspects.join(" ")
        ));
        return show_files(out, &reply.files, "  ");
    };
    let id = short(&culprit.id);
    let mut when = time::ago(culprit.created_at);
    if let Some(session) = &culprit.session {
        when += &format!(", by session {}", escape(short(session)));
    }
    let found = out.paint(BOLD, "The first bad checkpoint is");
    out.line(format!("\n{found} {} ({when})", out.short_id(id)));
    show_cause(out, culprit);
    if culprit.merged_steps > 0 {
        let steps = count(culprit.merged_steps + 1, "step");
        out.line(format!("  Pruning has merged {steps} into it."));
    }
    show_files(out, &reply.files, "  ");
    let patch: String = reply.files.iter().filter_map(|file| file.patch.as_deref()).collect();
    if patch.lines().count() <= PATCH_SHOWN {
        Painter::default().print(out, patch.as_bytes());
    } else {
        out.line(format!("`ckptctl diff {} {id}` shows the change.", short(&reply.last_good)));
    }
    out.line(format!("\n`ckptctl revert {id}` takes it back, and keeps the later edits."));
}
