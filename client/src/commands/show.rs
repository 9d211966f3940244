//! `ckptctl show`.

use ckpt_api::text::{count, escape, escape_lines};
use ckpt_api::{RefQuery, Result, ShowReply, endpoints};

use crate::context::Context;
use crate::ui::changes::{with_reason, with_status_letter};
use crate::ui::checkpoint::{checklist_item, origin, test_result};
use crate::ui::{self, BOLD, Out, YELLOW, table, time};

/// The oldest checkpoint "adds" every file, which nobody wants to read through.
const FIRST_FILES_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl show latest\n  ckptctl show tests-passing")]
pub struct ShowArgs {
    /// The checkpoint
    #[arg(value_name = "REF", default_value = "latest")]
    reference: String,
}

pub fn run(context: &Context, ShowArgs { reference }: ShowArgs) -> Result<()> {
    let reply = context.query(endpoints::SHOW, RefQuery { reference })?;
    context.page(&reply, show_checkpoint);
    Ok(())
}

fn show_checkpoint(out: &mut Out, reply: &ShowReply) {
    let checkpoint = &reply.checkpoint;
    let pinned = if checkpoint.pinned { " (pinned)" } else { "" };
    let name = out.paint(BOLD, escape(&checkpoint.name));
    out.line(format!("{} {name}{pinned}", out.paint(YELLOW, &checkpoint.id)));
    out.line(escape(origin(checkpoint)));
    let merging = match reply.operation.as_deref().or(reply.merging.then_some("merge")) {
        Some(operation) => format!(", with a {} in progress", escape(operation)),
        None => String::new(),
    };
    let prompt = checkpoint.prompt.clone().filter(|_| checkpoint.prompt != checkpoint.description);
    let facts = [
        ("Time", Some(time::exact(checkpoint.created_at))),
        ("Repo", Some(checkpoint.repo.root.to_string())),
        ("Machine", checkpoint.machine.clone()),
        ("Git", checkpoint.git.as_ref().map(|head| format!("{head}{merging}"))),
        ("Git did", checkpoint.git_action.clone()),
        ("Parent", checkpoint.parent.clone()),
        ("Session", checkpoint.session.clone()),
        ("Prompt", prompt),
        ("Tags", (!checkpoint.tags.is_empty()).then(|| checkpoint.tags.join(", "))),
        ("Tests", checkpoint.test.as_ref().map(test_result)),
        ("Holds", Some(count(checkpoint.files, "file"))),
    ];
    let env = checkpoint.env.iter().map(|(name, value)| ("Env", Some(format!("{name}={value}"))));
    let known =
        facts.into_iter().chain(env).filter_map(|(label, fact)| Some((label, escape(fact?))));
    table::print_facts(out, known);
    if let Some(description) = &checkpoint.description
        && checkpoint.description != checkpoint.git_action
    {
        out.line(format!("\n    {}", escape_lines(description).replace('\n', "\n    ")));
    }

    let all = usize::MAX;
    if let Some(test) = &checkpoint.test {
        out.section("\nFailing tests:", &test.failing, all, |_, name| escape(name));
        out.list("\nChanged while the tests ran:", &test.changed_during_run, all);
    }
    match checkpoint.parent {
        Some(_) => {
            out.section("\nChanged since the parent:", &reply.modified, all, with_status_letter)
        }
        None => out.section("\nFiles:", &reply.modified, FIRST_FILES_SHOWN, with_status_letter),
    }
    out.section("\nTo-dos:", &reply.todos, all, checklist_item);
    if let Some(note) = &reply.note {
        let next = note.next_action.iter().map(|next| format!("Next: {next}"));
        let lines: Vec<String> = std::iter::once(note.title().into()).chain(next).collect();
        let heading = "\nNote (`ckptctl note show REF` prints all of it):";
        out.section(heading, &lines, all, |_, line| ui::first_line(line));
    }
    out.section("\nStaged:", &reply.staged, all, with_status_letter);
    out.section("\nNested repos:", &reply.nested_repos, all, |_, nested| {
        format!("{}: {}", nested.path, nested.git)
    });
    let heading = "\nSaved while still being written, so perhaps incomplete:";
    out.list(heading, &checkpoint.unstable, all);
    out.section("\nSkipped:", &checkpoint.skipped, all, with_reason);
    out.section("\nLeft out:", &reply.left_out, all, with_reason);
}
