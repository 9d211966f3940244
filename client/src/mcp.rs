//! `ckptctl mcp`: checkpoints and notes as tools, on stdio.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ckpt_api::*;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cli::Global;
use crate::context::Context;
use crate::handoff;

/// Agents cap a tool's result at about 25,000 tokens.
const MAX_PATCH: usize = 60_000;
const MAX_ITEMS: usize = 200;

#[derive(Clone)]
struct Server {
    global: Global,
}

macro_rules! arguments {
    ($(struct $name:ident { $($fields:tt)* })*) => {$(
        #[derive(Deserialize, Serialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        struct $name {
            $($fields)*
            /// A directory in the repo. The project's, unless given.
            dir: Option<PathBuf>,
        }
    )*};
}

arguments! {
    struct Save {
        name: Option<String>,
        message: Option<String>,
        #[serde(default)]
        tags: Vec<String>,
    }
    struct List {
        /// Such as manual, auto, tests-passing or pre-refactor.
        kind: Option<String>,
        limit: Option<u32>,
    }
    struct Diff {
        /// An id, a name, a kind, `latest~2` or `@10m`. `latest` unless given.
        #[serde(rename = "ref")]
        reference: Option<String>,
        /// A second checkpoint. The files as they are now, unless given.
        to: Option<String>,
        #[serde(default)]
        paths: Vec<PathBuf>,
    }
    struct Restore {
        /// An id, a name, a kind, `latest~2` or `@10m`.
        #[serde(rename = "ref")]
        reference: String,
        /// Restore only these.
        #[serde(default)]
        paths: Vec<PathBuf>,
        /// The `confirm` value of the plan that the user has agreed to. Without it nothing changes.
        confirm: Option<String>,
    }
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

pub fn serve(global: Global) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::internal)?;
    let outcome = runtime.block_on(async {
        let lost = |cause: String| {
            Error::new(
                Code::BadRequest,
                format!("MCP: {cause}"),
                "An agent runs this, after `ckptctl setup`.",
            )
        };
        let service = Server { global }
            .serve(rmcp::transport::stdio())
            .await
            .map_err(|cause| lost(cause.to_string()))?;
        service.waiting().await.map(drop).map_err(|cause| lost(cause.to_string()))
    });
    // A read of stdin may still be pending.
    runtime.shutdown_background();
    outcome
}

impl Server {
    /// Runs a command's blocking work. A failure is a result too, which the model can act on.
    async fn answer(
        &self,
        dir: Option<PathBuf>,
        work: impl FnOnce(&Context) -> Result<Value> + Send + 'static,
    ) -> CallToolResult {
        let dir = dir
            .or(self.global.dir.clone())
            .or_else(|| std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from));
        let global = Global { dir, ..self.global.clone() };
        match tokio::task::spawn_blocking(|| work(&Context::new(global)?))
            .await
            .map_err(Error::internal)
            .and_then(|outcome| outcome)
        {
            Ok(Value::String(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Ok(value) => CallToolResult::success(vec![ContentBlock::text(value.to_string())]),
            Err(error) => {
                CallToolResult::error(vec![ContentBlock::text(Problem::from(error).to_string())])
            }
        }
    }
}

#[tool_router]
impl Server {
    #[tool(
        description = "Save a checkpoint of the repo's files.",
        annotations(destructive_hint = false)
    )]
    async fn checkpoint_save(
        &self,
        Parameters(Save { name, message, tags, dir }): Parameters<Save>,
    ) -> CallToolResult {
        self.answer(dir, |context| {
            let request = SaveRequest {
                place: context.place(),
                name,
                message,
                tags,
                env: context.recorded_env(),
                ..SaveRequest::default()
            };
            Ok(summary(&context.daemon.post("checkpoints", &request).json::<Saved>()?.checkpoint))
        })
        .await
    }

    #[tool(
        description = "List checkpoints, newest first, with what changed in each.",
        annotations(read_only_hint = true)
    )]
    async fn checkpoint_list(
        &self,
        Parameters(List { kind, limit, dir }): Parameters<List>,
    ) -> CallToolResult {
        self.answer(dir, move |context| {
            let query = ListQuery { kind, limit, ..ListQuery::default() };
            let reply: ListReply =
                context.daemon.get("checkpoints").query(&context.place()).query(&query).json()?;
            Ok(json!({"checkpoints": reply.checkpoints.iter().map(summary).collect::<Vec<_>>()}))
        })
        .await
    }

    #[tool(
        description = "Show as a patch what differs between a checkpoint and the files now, or another checkpoint.",
        annotations(read_only_hint = true)
    )]
    async fn checkpoint_diff(
        &self,
        Parameters(Diff { reference, to, paths, dir }): Parameters<Diff>,
    ) -> CallToolResult {
        self.answer(dir, move |context| {
            let request = DiffRequest {
                place: context.place(),
                from: reference,
                to,
                paths: context.all_inside(&paths),
                ..DiffRequest::default()
            };
            let mut patch = Vec::new();
            context
                .daemon
                .post("patch", &request)
                .stream(|piece| patch.extend(piece.iter().take(MAX_PATCH - patch.len())))?;
            let end = match patch.len() {
                0 => "No differences.",
                MAX_PATCH => "\n(Cut short. Ask for fewer paths.)",
                _ => "",
            };
            Ok(format!("{}{end}", String::from_utf8_lossy(&patch)).into())
        })
        .await
    }

    #[tool(
        description = "Make the files match a checkpoint. The first call only returns the plan: show it to the user. \
                       Once they agree, call again with the `ref` and `confirm` that it gives. `ckptctl undo` reverses a restore.",
        annotations(destructive_hint = true)
    )]
    async fn checkpoint_restore(
        &self,
        Parameters(Restore { reference, paths, confirm, dir }): Parameters<Restore>,
    ) -> CallToolResult {
        self.answer(dir, move |context| {
            let consent = Consent { dry_run: confirm.is_none(), approved: confirm };
            let request = RestoreRequest {
                place: context.place(),
                consent,
                reference,
                paths: context.all_inside(&paths),
                ..RestoreRequest::default()
            };
            let RestoreReply { applied, plan, safety } =
                context.daemon.post("restore", &request).json()?;
            Ok(json!({
                "applied": applied,
                "ref": plan.target.id,
                "confirm": request.consent.dry_run.then_some(&plan.id),
                "paths_changed": plan.changes.len(),
                "changes": plan.changes.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
                "git_index_changes": plan.index.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
                "merging": plan.merging,
                "left_alone": plan.left_alone.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
                "warnings": plan.warnings,
                "safety_checkpoint": safety.map(|safety| safety.id),
            }))
        })
        .await
    }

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
            let reply: NotesReply = context.daemon.get("notes").query(&context.place()).query(&NoteQuery { limit, ..NoteQuery::default() }).json()?;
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
            Ok(read.ask::<NoteShown>(context, "note")?.text.into())
        })
        .await
    }

    #[tool(
        description = "Get the note to go on from, what has changed since it, and the other recent threads.",
        annotations(read_only_hint = true)
    )]
    async fn resume(&self, Parameters(read): Parameters<Read>) -> CallToolResult {
        self.answer(read.dir.clone(), |context| {
            Ok(read.ask::<ResumeReply>(context, "resume")?.text.into())
        })
        .await
    }
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ckpt", VERSION))
            .with_instructions(
                "ckpt keeps checkpoints of this repo's files, and handoff notes between sessions.",
            )
    }
}

impl Read {
    fn ask<T: serde::de::DeserializeOwned>(self, context: &Context, route: &str) -> Result<T> {
        let query = NoteQuery { reference: self.reference.or(self.path), ..NoteQuery::default() };
        context.daemon.get(route).query(&context.place()).query(&query).json()
    }
}

fn summary(checkpoint: &Checkpoint) -> Value {
    let Checkpoint {
        id, name, kind, created_at, description, files_changed, changes, skipped, ..
    } = checkpoint;
    json!({"id": id, "name": name, "kind": kind, "created_at": created_at, "description": description,
           "files_changed": files_changed, "changes": changes, "skipped": skipped.len()})
}
