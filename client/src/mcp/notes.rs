//! The tools for handoff notes.

use ckpt_api::*;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{schemars, tool, tool_router};
use serde_json::{Value, json};

use super::server::{Server, arguments};
use crate::integrations::handoff;

arguments! {
    struct Write {
        /// A few words in kebab-case.
        topic: Option<String>,
        /// The goal, in one sentence. Default: the topic.
        task: Option<String>,
        /// Where things stand, in one line.
        status: Option<String>,
        /// What to do first next time: a file and line, or a command.
        next_session: Option<String>,
        /// This and the lists below have `;` between their items.
        accomplished: Option<String>,
        changes: Option<String>,
        next_actions: Option<String>,
        key_context: Option<String>,
        /// Each as `X because Y`.
        decisions: Option<String>,
        /// Approaches that did not work, each as `what - why`.
        failed: Option<String>,
        blocker: Option<String>,
        /// Each as `question|options|impact`.
        open_decisions: Option<String>,
        /// Each as `file|type|content`.
        memory_updates: Option<String>,
        /// A whole note in Markdown, with or without the other fields.
        text: Option<String>,
        /// state (the default), dated or library.
        format: Option<String>,
    }
    struct Notes {
        limit: Option<u32>,
    }
    struct Read {
        /// The id of a note's checkpoint. Default: the current note.
        #[serde(rename = "ref")]
        reference: Option<String>,
        /// The path of a note's file, instead of `ref`.
        path: Option<String>,
    }
}

/// Replaces the daemon's hint, which names command-line flags that the tool does not have.
fn with_tool_hint(mut error: Error) -> Error {
    if error.code == Code::BadNote {
        error.hint = "Call again with a `task`, and a `next_session` that names a file and line or a command.".into();
    }
    error
}

#[tool_router(router = note_tools, vis = "pub(super)")]
impl Server {
    #[tool(
        description = "Write a handoff note for the next session, tied to the files as they are now.",
        annotations(destructive_hint = false, open_world_hint = false)
    )]
    async fn note_write(&self, Parameters(mut note): Parameters<Write>) -> CallToolResult {
        self.run(note.dir.take(), move |context| {
            let format = match note.format.take() {
                Some(name) => name.parse().map_err(|hint| {
                    Error::new(Code::BadRequest, "there is no such format", hint)
                })?,
                None => NoteFormat::default(),
            };
            // The daemon accepts a note as JSON, with the same field names as these arguments.
            let text = Some(json!(note).to_string());
            let request = NoteWrite { place: context.place(), text, format, ..Default::default() };
            let (NoteWritten { stored, warnings }, pointer) =
                handoff::write(context, &request).map_err(with_tool_hint)?;
            Ok(json!({"ref": stored.checkpoint.id, "path": stored.file.map(|file| file.path),
                      "memory_updated": pointer.is_some(), "warnings": warnings}))
        })
        .await
    }

    #[tool(
        description = "List handoff notes, newest first.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn note_list(&self, Parameters(args): Parameters<Notes>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let query = NoteQuery { limit: args.limit, ..NoteQuery::default() };
            let notes = context.query(endpoints::NOTE_LIST, query)?.notes;
            Ok(json!({"notes": notes.into_iter().map(note_json).collect::<Value>()}))
        })
        .await
    }

    #[tool(
        description = "Read a handoff note.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn note_read(&self, Parameters(read): Parameters<Read>) -> CallToolResult {
        self.run(read.dir.clone(), |context| {
            Ok(context.query(endpoints::NOTE_SHOW, read.query())?.text.into())
        })
        .await
    }

    #[tool(
        description = "Get the current handoff note, what has changed since it, and the other recent notes.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn resume(&self, Parameters(read): Parameters<Read>) -> CallToolResult {
        self.run(read.dir.clone(), |context| {
            Ok(context.query(endpoints::RESUME, read.query())?.text.into())
        })
        .await
    }
}

fn note_json(StoredNote { note, checkpoint, derived, file }: StoredNote) -> Value {
    json!({"ref": checkpoint.id, "time": note.time, "topic": note.topic, "task": note.title(),
           "status": note.status, "derived": derived, "path": file.map(|file| file.path)})
}

impl Read {
    fn query(self) -> NoteQuery {
        NoteQuery { reference: self.reference.or(self.path), ..NoteQuery::default() }
    }
}
