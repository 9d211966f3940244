//! The tools for handoff notes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ckpt_api::*;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{schemars, tool, tool_router};
use serde_json::json;

use super::Server;
use crate::integrations::handoff;

arguments! {
    struct Write {
        /// A few words in kebab-case.
        topic: Option<String>,
        /// The goal, in one sentence. The topic, unless given.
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
        /// A whole note in Markdown, instead of the fields or beside them.
        text: Option<String>,
        /// state (the default), dated or library.
        format: Option<String>,
    }
    struct Notes {
        limit: Option<u32>,
    }
    struct Read {
        /// The id of a note's checkpoint. The current note, unless given.
        #[serde(rename = "ref")]
        reference: Option<String>,
        /// A note's file, instead.
        path: Option<String>,
    }
}

/// The daemon's advice names flags, which the tool does not have.
fn in_terms_of_the_tool(error: Error) -> Error {
    if error.code != Code::BadNote {
        return error;
    }
    let hint =
        "Call again with a `task`, and a `next_session` that names a file and line or a command.";
    Error { hint: hint.into(), ..error }
}

#[tool_router(router = note_tools, vis = "pub(super)")]
impl Server {
    #[tool(
        description = "Write a handoff note for the next session, tied to the files as they are now.",
        annotations(destructive_hint = false)
    )]
    async fn note_write(&self, Parameters(mut note): Parameters<Write>) -> CallToolResult {
        self.answer(note.dir.take(), move |context| {
            let format = note.format.take().map_or(Ok(NoteFormat::default()), |name| name.parse());
            let format = format.map_err(|known| Error::new(Code::BadRequest, "there is no such format", known))?;
            // The daemon reads these very names from a note in JSON.
            let request = NoteWrite { place: context.place(), text: Some(json!(note).to_string()), fields: BTreeMap::new(), format, session: None, force: false };
            let (NoteWritten { stored, warnings }, pointer) = handoff::write(context, &request).map_err(in_terms_of_the_tool)?;
            Ok(json!({"ref": stored.checkpoint.id, "path": stored.file.map(|file| file.path), "memory_updated": pointer.is_some(), "warnings": warnings}))
        })
        .await
    }

    #[tool(description = "List handoff notes, newest first.", annotations(read_only_hint = true))]
    async fn note_list(
        &self,
        Parameters(Notes { limit, dir }): Parameters<Notes>,
    ) -> CallToolResult {
        self.answer(dir, move |context| {
            let reply = context.daemon.call(endpoints::NOTE_LIST, &context.in_repo(NoteQuery { limit, ..NoteQuery::default() })).send()?;
            let entry = |StoredNote { note, checkpoint, derived, file }| {
                json!({"ref": checkpoint.id, "time": note.time, "topic": note.topic, "task": note.title(), "status": note.status,
                       "derived": derived, "path": file.map(|file| file.path)})
            };
            Ok(json!({"notes": reply.notes.into_iter().map(entry).collect::<Vec<_>>()}))
        })
        .await
    }

    #[tool(description = "Read a handoff note.", annotations(read_only_hint = true))]
    async fn note_read(&self, Parameters(read): Parameters<Read>) -> CallToolResult {
        self.answer(read.dir.clone(), |context| {
            Ok(context
                .daemon
                .call(endpoints::NOTE_SHOW, &context.in_repo(read.query()))
                .send()?
                .text
                .into())
        })
        .await
    }

    #[tool(
        description = "Get the note to go on from, what has changed since it, and the other recent threads.",
        annotations(read_only_hint = true)
    )]
    async fn resume(&self, Parameters(read): Parameters<Read>) -> CallToolResult {
        self.answer(read.dir.clone(), |context| {
            Ok(context
                .daemon
                .call(endpoints::RESUME, &context.in_repo(read.query()))
                .send()?
                .text
                .into())
        })
        .await
    }
}

impl Read {
    fn query(self) -> NoteQuery {
        NoteQuery { reference: self.reference.or(self.path), ..NoteQuery::default() }
    }
}
