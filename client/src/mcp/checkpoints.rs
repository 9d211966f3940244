//! The tools for checkpoints.

use std::path::PathBuf;

use ckpt_api::*;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{schemars, tool, tool_router};
use serde_json::{Value, json};

use super::server::{Server, arguments, consent};

/// Agents cap a tool's result at about 25,000 tokens.
pub(super) const MAX_PATCH: usize = 60_000;
pub(super) const MAX_ITEMS: usize = 200;

/// A turn's number, or `last`.
#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Turn {
    Number(u64),
    Word(String),
}

impl From<Turn> for TurnRef {
    fn from(turn: Turn) -> Self {
        match turn {
            Turn::Number(number) => Self::Number(number),
            Turn::Word(word) => Self::Word(word),
        }
    }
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
        /// An id, a name, a kind, `latest^`, `@10m` or a range `A..B`. Default: `latest`.
        #[serde(rename = "ref")]
        reference: Option<String>,
        /// A second checkpoint. Default: the files as they are now.
        to: Option<String>,
        /// Instead of `ref`: show what this session changed.
        session: Option<String>,
        /// Instead of `ref`: show what this turn changed. `checkpoint_turns` lists their numbers.
        turn: Option<Turn>,
        #[serde(default)]
        paths: Vec<PathBuf>,
    }
    struct Log {
        /// A file or a directory, which may have been deleted.
        path: PathBuf,
        /// Go on with a file's earlier name where it was renamed.
        #[serde(default)]
        follow: bool,
        /// Include each version's patch.
        #[serde(default)]
        patch: bool,
        /// How many versions. Default: 20.
        limit: Option<u32>,
    }
    struct Revert {
        /// The checkpoint whose change to take back, or a range `A..B`. Give this, `session` or `turn`.
        #[serde(rename = "ref")]
        reference: Option<String>,
        /// Take back everything that this session's tool calls changed.
        session: Option<String>,
        /// Take back only this turn of the session, or of the newest one.
        turn: Option<Turn>,
        /// Revert only these paths.
        #[serde(default)]
        paths: Vec<PathBuf>,
        /// Go ahead despite conflicts, and mark them in the files.
        #[serde(default)]
        markers: bool,
        /// The `confirm` value of the plan that the user has agreed to. Without it nothing changes.
        confirm: Option<String>,
    }
    struct Recover {
        /// Only these branches, tags or commit ids; `stash` means every lost stash.
        #[serde(default)]
        names: Vec<String>,
        /// The `confirm` value of the plan that the user has agreed to. Without it nothing changes.
        confirm: Option<String>,
    }
    struct Restore {
        /// An id, a name, a kind, `latest^` or `@10m`. Without it, each path gets its last other version.
        #[serde(rename = "ref", default)]
        reference: String,
        /// Restore only these paths.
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
        annotations(destructive_hint = false, open_world_hint = false)
    )]
    async fn checkpoint_save(&self, Parameters(args): Parameters<Save>) -> CallToolResult {
        self.run(args.dir, |context| {
            let request = SaveRequest {
                place: context.place(),
                name: args.name,
                message: args.message,
                tags: args.tags,
                env: context.recorded_env(),
                ..SaveRequest::default()
            };
            Ok(checkpoint_json(&context.send(endpoints::SAVE, &request)?.checkpoint))
        })
        .await
    }

    #[tool(
        description = "List checkpoints, newest first, with what changed in each.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn checkpoint_list(&self, Parameters(args): Parameters<List>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let query = ListQuery { kind: args.kind, limit: args.limit, ..ListQuery::default() };
            let checkpoints = context.query(endpoints::LIST, query.into())?.checkpoints;
            Ok(json!({"checkpoints": checkpoints.iter().map(checkpoint_json).collect::<Value>()}))
        })
        .await
    }

    #[tool(
        description = "Show as a patch what differs between a checkpoint and the files now, or another checkpoint; or what a turn or a session changed.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn checkpoint_diff(&self, Parameters(args): Parameters<Diff>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let base = DiffRequest {
                place: context.place(),
                from: args.reference,
                to: args.to,
                paths: context.wire_paths(&args.paths),
                ..DiffRequest::default()
            };
            let request =
                DiffRequestV2 { base, session: args.session, turn: args.turn.map(Into::into) };
            let patch = context.daemon.call(endpoints::PATCH, &request).read_up_to(MAX_PATCH)?;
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
        annotations(destructive_hint = true, open_world_hint = false)
    )]
    async fn checkpoint_restore(&self, Parameters(args): Parameters<Restore>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let request = RestoreRequest {
                place: context.place(),
                consent: consent(args.confirm),
                reference: args.reference,
                paths: context.wire_paths(&args.paths),
                ..RestoreRequest::default()
            };
            Ok(restore_json(
                context.send(endpoints::RESTORE, &request.clone().into())?,
                &request.consent,
            ))
        })
        .await
    }

    #[tool(
        description = "List the branches, tags, stashes and commits that git has lost, or a deleted .git, and bring them back. \
            The first call only returns the plan: show it to the user. Once they agree, call again with the `confirm` that it gives. \
            It fetches nothing: for what is `incomplete`, ask the user to run `ckptctl recover`.",
        annotations(destructive_hint = false, open_world_hint = false)
    )]
    async fn checkpoint_recover(&self, Parameters(args): Parameters<Recover>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let request = RecoverRequest::new(context.place(), consent(args.confirm), args.names);
            let reply = context.send(endpoints::RECOVER, &request)?;
            Ok(json!({
                "applied": reply.applied,
                "confirm": request.consent.dry_run.then_some(&reply.id),
                "lost": reply.lost.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
                "files_from": reply.files.map(|checkpoint| checkpoint.id),
                "left_out": reply.left_out.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
                "warnings": reply.warnings,
            }))
        })
        .await
    }

    #[tool(
        description = "List the versions of a file or directory, newest first, each with the session, prompt and command behind it.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn checkpoint_log(&self, Parameters(args): Parameters<Log>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let request = LogRequest {
                place: context.place(),
                file: context.wire_path(&args.path),
                patch: args.patch,
                limit: args.limit.or(Some(20)),
                cursor: None,
            };
            let mut reply = context
                .send(endpoints::LOG, &LogRequestV2 { base: request, follow: args.follow })?;
            drop_excess_patches(&mut reply.versions);
            let versions: Value = reply.versions.iter().map(version_json).collect();
            Ok(json!({"versions": versions, "has_more": reply.next.is_some()}))
        })
        .await
    }

    #[tool(
        description = "Take back the changes of a checkpoint, a range, a turn or a session, and keep the later edits. The first call only returns the plan: \
            show it to the user. Once they agree, call again with the `confirm` that it gives. `ckptctl undo` reverses a revert.",
        annotations(destructive_hint = true, open_world_hint = false)
    )]
    async fn checkpoint_revert(&self, Parameters(args): Parameters<Revert>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let request = RevertRequest {
                place: context.place(),
                consent: consent(args.confirm),
                reference: args.reference,
                session: args.session,
                paths: context.wire_paths(&args.paths),
                markers: args.markers,
            };
            let request = RevertRequestV2 { turn: args.turn.map(Into::into), ..request.into() };
            Ok(restore_json(context.send(endpoints::REVERT, &request)?, &request.base.consent))
        })
        .await
    }
}

/// Replaces each patch that would take the total over [`MAX_PATCH`].
fn drop_excess_patches(versions: &mut [Version]) {
    let mut room = MAX_PATCH;
    let files = versions.iter_mut().flat_map(|version| &mut version.files);
    for patch in files.filter_map(|file| file.patch.as_mut()) {
        match room.checked_sub(patch.len()) {
            Some(left) => room = left,
            None => *patch = "(Left out for its length.)".into(),
        }
    }
}

fn version_json(version: &Version) -> Value {
    let Version { checkpoint, agent, session, turn, prompt, doubt, files_changed, files } = version;
    let Checkpoint { id, created_at, .. } = checkpoint;
    let command = checkpoint.command.as_ref().filter(|_| checkpoint.session == *session);
    json!({"ref": id, "time": created_at, "agent": agent, "doubt": doubt, "session": session, "turn": turn,
           "prompt": prompt, "command": command, "files_changed": files_changed, "files": files})
}

fn restore_json(RestoreReply { applied, plan, safety }: RestoreReply, consent: &Consent) -> Value {
    json!({
        "applied": applied,
        "ref": plan.target.id,
        "confirm": consent.dry_run.then_some(&plan.id),
        "paths_changed": plan.changes.len(),
        "changes": plan.changes.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
        "git_index_changes": plan.index.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
        "merging": plan.merging,
        "operation": plan.operation,
        "git_directories_rebuilt": plan.rebuilt,
        "revert": plan.revert,
        "left_alone": plan.left_alone.iter().take(MAX_ITEMS).collect::<Vec<_>>(),
        "warnings": plan.warnings,
        "safety_checkpoint": safety.map(|safety| safety.id),
    })
}

fn checkpoint_json(checkpoint: &Checkpoint) -> Value {
    let Checkpoint { id, name, kind, created_at, description, changes, .. } = checkpoint;
    json!({"id": id, "name": name, "kind": kind, "created_at": created_at, "description": description,
           "session": checkpoint.session, "turn": checkpoint.turn,
           "git_action": checkpoint.git_action, "git_operation": checkpoint.git_operation,
           "files_changed": checkpoint.files_changed, "changes": changes, "skipped": checkpoint.skipped.len()})
}
