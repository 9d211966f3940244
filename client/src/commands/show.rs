//! `show` and `cat`.

use std::path::Path;

use base64::Engine;
use ckpt_api::text::{count, escape, escape_lines};
use ckpt_api::{FileRequest, RefQuery, Result, ShowReply, TestResult, WirePath, endpoints};

use crate::context::Context;
use crate::ui::changes::{lettered, section, with_reason};
use crate::ui::table::{self, Row};
use crate::ui::{self, BOLD, DIM, Out, PLAIN, YELLOW, time};

/// The oldest checkpoint "adds" every file, which nobody wants to read through.
const FIRST_FILES_SHOWN: usize = 20;

pub fn show(context: &Context, reference: String) -> Result<()> {
    let reply =
        context.daemon.call(endpoints::SHOW, &context.in_repo(RefQuery { reference })).send()?;
    context.page(&reply, show_checkpoint);
    Ok(())
}

fn show_checkpoint(out: &mut Out, reply: &ShowReply) {
    let checkpoint = &reply.checkpoint;
    let pinned = if checkpoint.pinned { " (pinned)" } else { "" };
    out.line(format!(
        "{} {}{pinned}",
        out.paint(YELLOW, &checkpoint.id),
        out.paint(BOLD, escape(&checkpoint.name))
    ));
    let merging = match reply.operation.as_deref().or(reply.merging.then_some("merge")) {
        Some(operation) => format!(", with a {} in progress", escape(operation)),
        None => String::new(),
    };
    let facts = [
        ("Kind", Some(format!("{}, made by {}", checkpoint.kind, checkpoint.created_by))),
        ("Time", Some(time::exact(checkpoint.created_at))),
        ("Repo", Some(checkpoint.repo.root.to_string())),
        ("Git", checkpoint.git.as_ref().map(|head| format!("{head}{merging}"))),
        ("Parent", checkpoint.parent.clone()),
        ("Session", checkpoint.session.clone()),
        (
            "Prompt",
            checkpoint.prompt.clone().filter(|_| checkpoint.prompt != checkpoint.description),
        ),
        ("Tags", (!checkpoint.tags.is_empty()).then(|| checkpoint.tags.join(", "))),
        ("Tests", checkpoint.test.as_ref().map(test_result)),
        ("Holds", Some(count(checkpoint.files, "file"))),
    ];
    let env = checkpoint.env.iter().map(|(name, value)| ("Env", Some(format!("{name}={value}"))));
    let rows = facts
        .into_iter()
        .chain(env)
        .filter_map(|(label, fact)| Some(vec![(DIM, label.into()), (PLAIN, escape(fact?))]));
    table::print(out, &rows.collect::<Vec<Row>>());
    if let Some(description) = &checkpoint.description {
        out.line(format!("\n    {}", escape_lines(description).replace('\n', "\n    ")));
    }

    let all = usize::MAX;
    if let Some(test) = &checkpoint.test {
        section(out, "\nFailing tests:", &test.failing, all, |_, name| escape(name));
        section(out, "\nChanged while the tests ran:", &test.changed_during_run, all, |_, path| {
            path.to_string()
        });
    }
    match checkpoint.parent {
        Some(_) => section(out, "\nChanged since the parent:", &reply.modified, all, lettered),
        None => section(out, "\nFiles:", &reply.modified, FIRST_FILES_SHOWN, lettered),
    }
    section(out, "\nTo-dos:", &reply.todos, all, super::sessions::checklist_item);
    if let Some(note) = &reply.note {
        let next = note.next_action.iter().map(|next| format!("Next: {next}"));
        let lines: Vec<String> = std::iter::once(note.title().into()).chain(next).collect();
        section(
            out,
            "\nNote (`ckptctl note show REF` prints all of it):",
            &lines,
            all,
            |_, line| ui::first_line(line),
        );
    }
    section(out, "\nStaged:", &reply.staged, all, lettered);
    section(out, "\nNested repos:", &reply.nested_repos, all, |_, nested| {
        format!("{}: {}", nested.path, nested.git)
    });
    section(
        out,
        "\nStill being written, so perhaps torn:",
        &checkpoint.unstable,
        all,
        |_, path| path.to_string(),
    );
    section(out, "\nSkipped:", &checkpoint.skipped, all, with_reason);
    section(out, "\nLeft out:", &reply.left_out, all, with_reason);
}

pub fn test_result(test: &TestResult) -> String {
    let evidence = serde_json::to_value(test.evidence).unwrap_or_default();
    format!(
        "{}{}{} (evidence: {})",
        test.command.as_ref().map(|command| format!("`{command}` ")).unwrap_or_default(),
        if test.passed { "passed" } else { "failed" },
        if test.partial { ", a part of the suite only" } else { "" },
        evidence.as_str().unwrap_or_default(),
    )
}

pub fn cat(context: &Context, reference: String, path: &Path, staged: bool) -> Result<()> {
    let request = FileRequest {
        place: context.place(),
        reference,
        file: (&context.inside(path)).into(),
        staged,
    };
    let call = context.daemon.call(endpoints::FILE, &request);
    if !context.json {
        let mut out = Out::stdout();
        return call.stream(|piece| out.bytes(piece));
    }
    let mut bytes = Vec::new();
    call.stream(|piece| bytes.extend(piece))?;
    let mut reply = serde_json::json!(WirePath::from(path));
    reply["size"] = bytes.len().into();
    reply["content"] = String::from_utf8_lossy(&bytes).into();
    if str::from_utf8(&bytes).is_err() {
        reply["content_b64"] = base64::engine::general_purpose::STANDARD.encode(&bytes).into();
    }
    ui::print_json(&reply);
    Ok(())
}
