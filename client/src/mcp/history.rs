//! The tools with which an agent finds lost work, and where a line came from.

use std::path::PathBuf;

use ckpt_api::redact::head;
use ckpt_api::*;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{schemars, tool, tool_router};
use serde_json::{Value, json};

use super::checkpoints::{MAX_ITEMS, MAX_PATCH};
use super::server::{Server, arguments};

const DEFAULT_MATCHES: u32 = 50;
const MAX_PROMPT: usize = 300;
const MAX_PATHS_PER_TURN: usize = 20;

arguments! {
    struct Search {
        /// The text to find, within one line.
        text: String,
        #[serde(default)]
        ignore_case: bool,
        /// Read `text` as a regular expression.
        #[serde(default)]
        regex: bool,
        /// Search only the files that have changed since a time, such as `2h` or `yesterday`.
        since: Option<String>,
        #[serde(default)]
        paths: Vec<PathBuf>,
        /// How many matches. Default: 50.
        limit: Option<u32>,
    }
    struct Blame {
        path: PathBuf,
        first_line: Option<u64>,
        last_line: Option<u64>,
        /// A checkpoint. Default: the file as it is now.
        #[serde(rename = "ref")]
        reference: Option<String>,
    }
    struct Turns {
        /// A session's id, or the start of it. Default: the newest agent session.
        session: Option<String>,
    }
    struct Deleted {
        #[serde(default)]
        paths: Vec<PathBuf>,
    }
}

#[tool_router(router = history_tools, vis = "pub(super)")]
impl Server {
    #[tool(
        description = "Find lines in any saved version of any file, committed or not. Lines that are gone now come first. \
            `last` is the last checkpoint that has the line: pass it to checkpoint_diff or checkpoint_restore.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn checkpoint_search(&self, Parameters(args): Parameters<Search>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let request = SearchRequest {
                place: context.place(),
                text: args.text,
                ignore_case: args.ignore_case,
                regex: args.regex,
                since: args.since,
                paths: context.wire_paths(&args.paths),
                limit: Some(args.limit.unwrap_or(DEFAULT_MATCHES).min(MAX_ITEMS as u32)),
            };
            let mut matches = Vec::new();
            let end = context.search(&request, |event| {
                if let SearchEvent::Match(found) = event {
                    matches.push(json!(found));
                }
            })?;
            let has_more = drop_excess(&mut matches) || end.truncated;
            Ok(json!({"matches": matches, "has_more": has_more, "warnings": end.warnings}))
        })
        .await
    }

    #[tool(
        description = "Name the checkpoint, session, turn and prompt behind the lines of a file, committed or not. \
            Neighbouring lines with one origin are given together.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn checkpoint_blame(&self, Parameters(args): Parameters<Blame>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let request = BlameRequest {
                place: context.place(),
                file: context.wire_path(&args.path),
                at: args.reference,
                first_line: args.first_line,
                last_line: args.last_line,
            };
            let lines = context.send(endpoints::BLAME, &request)?.lines;
            let mut ranges =
                lines.chunk_by(|a, b| a.checkpoint == b.checkpoint).map(range_json).collect();
            let has_more = drop_excess(&mut ranges);
            Ok(json!({"ranges": ranges, "has_more": has_more}))
        })
        .await
    }

    #[tool(
        description = "List a session's turns, newest first: each prompt, and the files that it changed. \
            Pass a turn's number to checkpoint_diff or checkpoint_revert.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn checkpoint_turns(&self, Parameters(args): Parameters<Turns>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let reply = context.query(endpoints::TURNS, TurnsQuery { session: args.session })?;
            let mut turns = reply.turns.iter().rev().map(turn_json).collect();
            let has_more = drop_excess(&mut turns);
            Ok(json!({"session": reply.session, "agent": reply.agent, "turns": turns, "has_more": has_more}))
        })
        .await
    }

    #[tool(
        description = "List the files that are gone, the last one first, each with the last checkpoint that holds it.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn checkpoint_deleted(&self, Parameters(args): Parameters<Deleted>) -> CallToolResult {
        self.run(args.dir, move |context| {
            let paths = context.wire_paths(&args.paths);
            let request =
                DeletedRequest { place: context.place(), paths, limit: Some(MAX_ITEMS as u32) };
            Ok(json!(context.send(endpoints::DELETED, &request)?))
        })
        .await
    }
}

/// Drops the items that would take a result over [`MAX_PATCH`]. Returns whether there were any.
fn drop_excess(items: &mut Vec<Value>) -> bool {
    let count = items.len();
    let mut bytes = 0;
    items.retain(|item| {
        bytes += item.to_string().len();
        bytes <= MAX_PATCH
    });
    items.len() < count
}

fn range_json(lines: &[BlameLine]) -> Value {
    let BlameLine { line, text, checkpoint, agent, session, turn, prompt, doubt, .. } = &lines[0];
    json!({"first_line": line, "last_line": line + lines.len() as u64 - 1, "starts_with": head(text, MAX_PROMPT),
           "ref": checkpoint, "agent": agent, "session": session, "turn": turn,
           "prompt": prompt.as_ref().map(|prompt| head(prompt, MAX_PROMPT)), "doubt": doubt})
}

fn turn_json(turn: &Turn) -> Value {
    let Turn { number, prompt, started_at, before, after, changes, taken_back, .. } = turn;
    json!({"turn": number, "prompt": head(prompt, MAX_PROMPT), "time": started_at, "before": before, "after": after,
           "paths_changed": changes.len(), "changes": changes[..changes.len().min(MAX_PATHS_PER_TURN)], "taken_back": taken_back})
}
