//! The tools for checkpoints.

use std::path::PathBuf;

use ckpt_api::*;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{schemars, tool, tool_router};
use serde_json::{Value, json};

use super::Server;

/// Agents cap a tool's result at about 25,000 tokens.
const MAX_PATCH: usize = 60_000;
const MAX_ITEMS: usize = 200;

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
        struct Log {
        /// A file or a directory, which may have been deleted.
        path: PathBuf,
        /// Include each version's patch.
        #[serde(default)]
        patch: bool,
        /// 20 unless given.
        limit: Option<u32>,
    }

    struct Revert {
        /// The checkpoint whose change to take back. Give this or `session`.
        #[serde(rename = "ref")]
        reference: Option<String>,
        /// Take back all that this session's tool calls changed.
        session: Option<String>,
        /// Only these.
        #[serde(default)]
        paths: Vec<PathBuf>,
        /// Go ahead despite conflicts, and mark them in the files.
        #[serde(default)]
        markers: bool,
        /// The `confirm` value of the plan that the user has agreed to. Without it nothing changes.
        confirm: Option<String>,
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
}

#[tool_router(router = checkpoint_tools, vis = "pub(super)")]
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
            Ok(summary(&context.daemon.call(endpoints::SAVE, &request).send()?.checkpoint))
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
            let reply = context.daemon.call(endpoints::LIST, &context.in_repo(query)).send()?;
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
                .call(endpoints::PATCH, &request)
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
            Ok(outcome(context.daemon.call(endpoints::RESTORE, &request).send()?, &request.consent))
        })
        .await
    }

    #[tool(
        description = "List the versions of a file or directory, newest first, each with the session, prompt and command behind it.",
        annotations(read_only_hint = true)
    )]
    async fn checkpoint_log(
        &self,
        Parameters(Log { path, patch, limit, dir }): Parameters<Log>,
    ) -> CallToolResult {
        self.answer(dir, move |context| {
            let request = LogRequest { place: context.place(), file: (&context.inside(&path)).into(), patch, limit: limit.or(Some(20)), cursor: None };
            let (reply, mut room): (LogReply, _) = (context.daemon.call(endpoints::LOG, &request).send()?, MAX_PATCH);
            let versions = reply.versions.into_iter().map(|Version { checkpoint, agent, doubt, files_changed, mut files }| {
                for patch in files.iter_mut().filter_map(|file| file.patch.as_mut()) {
                    match room.checked_sub(patch.len()) {
                        Some(left) => room = left,
                        None => *patch = "(Left out for its length.)".into(),
                    }
                }
                let Checkpoint { id, created_at, session, prompt, command, .. } = checkpoint;
                json!({"ref": id, "time": created_at, "agent": agent, "doubt": doubt, "session": session, "prompt": prompt, "command": command,
                       "files_changed": files_changed, "files": files})
            });
            Ok(json!({"versions": versions.collect::<Vec<_>>(), "has_more": reply.next.is_some()}))
        })
        .await
    }

    #[tool(
        description = "Take back one checkpoint's change, or one session's, and keep the later edits. The first call only returns the plan: \
            show it to the user. Once they agree, call again with the `confirm` that it gives. `ckptctl undo` reverses a revert.",
        annotations(destructive_hint = true)
    )]
    async fn checkpoint_revert(
        &self,
        Parameters(Revert { reference, session, paths, markers, confirm, dir }): Parameters<Revert>,
    ) -> CallToolResult {
        self.answer(dir, move |context| {
            let consent = Consent { dry_run: confirm.is_none(), approved: confirm };
            let request = RevertRequest {
                place: context.place(),
                consent,
                reference,
                session,
                paths: context.all_inside(&paths),
                markers,
            };
            Ok(outcome(context.daemon.call(endpoints::REVERT, &request).send()?, &request.consent))
        })
        .await
    }
}

fn outcome(RestoreReply { applied, plan, safety }: RestoreReply, consent: &Consent) -> Value {
    json!({
        "applied": applied,
        "ref": plan.target.id,
        "confirm": consent.dry_run.then_some(&plan.id),
        "paths_changed": plan.changes.len(),
        "changes": plan.changes.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
        "git_index_changes": plan.index.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
        "merging": plan.merging,
        "operation": plan.operation,
        "revert": plan.revert,
        "left_alone": plan.left_alone.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
        "warnings": plan.warnings,
        "safety_checkpoint": safety.map(|safety| safety.id),
    })
}

fn summary(checkpoint: &Checkpoint) -> Value {
    let Checkpoint {
        id, name, kind, created_at, description, files_changed, changes, skipped, ..
    } = checkpoint;
    json!({"id": id, "name": name, "kind": kind, "created_at": created_at, "description": description,
           "files_changed": files_changed, "changes": changes, "skipped": skipped.len()})
}
