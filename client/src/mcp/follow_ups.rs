//! The tools for gaps and trackers. Each that writes to a tracker takes a second call, after the user has agreed.

use std::path::PathBuf;

use ckpt_api::*;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{schemars, tool, tool_router};
use serde_json::{Value, json};

use super::Server;
use crate::context::Context;
use crate::follow_ups::WorkContext;
use crate::follow_ups::filing::{self, ShownTable};
use crate::follow_ups::review::{Table, review};
use crate::follow_ups::selection::Selection;
use crate::follow_ups::sync::sync;
use crate::follow_ups::updates::{Purpose, update};

arguments! {
    struct Work {
        /// A session's id. The session at work, unless given.
        session: Option<String>,
        /// Instead, everything since this checkpoint, such as `@09:00`.
        since: Option<String>,
    }

    struct File {
        /// The `table` value of the gaps that the user was shown.
        table: String,
        /// The user's own answer: `yes`, numbers such as `1,3,5`, or `no`.
        selection: String,
        /// These two as they were for `gaps_list`.
        session: Option<String>,
        since: Option<String>,
    }

    struct Update {
        /// Such as `#12` or `CK-7`. For comments, those that the work touched, unless given.
        #[serde(default)]
        tickets: Vec<String>,
        /// Instead of the summary of the work.
        message: Option<String>,
        /// The `confirm` value of the plan that the user has agreed to. Without it nothing is sent.
        confirm: Option<String>,
        session: Option<String>,
        since: Option<String>,
    }
}

fn open_work(
    context: &Context,
    session: Option<String>,
    since: Option<String>,
) -> Result<WorkContext<'_>> {
    WorkContext::open(context, WorkQuery { session, since, caller: None })
}

/// Without what only the matching needs.
fn brief(table: &Table) -> Value {
    let mut reply = json!(table);
    for gap in reply["gaps"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        gap.retain(|name, value| {
            !value.is_null() && !["key", "keywords", "themes", "detected"].contains(&name.as_str())
        });
    }
    reply
}

impl Server {
    async fn update_tickets(&self, purpose: Purpose, arguments: Update) -> CallToolResult {
        let Update { tickets, message, confirm, session, since, dir } = arguments;
        self.answer(dir, move |context| {
            let consent = Consent { dry_run: confirm.is_none(), approved: confirm };
            let plan = update(&open_work(context, session, since)?, purpose, &tickets, message.as_deref(), &consent)?;
            let confirm = consent.dry_run.then_some(&plan.id);
            Ok(json!({"applied": plan.applied, "confirm": confirm, "tracker": plan.tracker, "updates": plan.updates}))
        })
        .await
    }
}

#[tool_router(router = follow_up_tools, vis = "pub(super)")]
impl Server {
    #[tool(
        description = "List the follow-ups that this session's work left behind, each checked against the open tickets. \
            Show the user every one that is not surely tracked, as a numbered table, and ask: yes, numbers, or no.",
        annotations(read_only_hint = true)
    )]
    async fn gaps_list(
        &self,
        Parameters(Work { session, since, dir }): Parameters<Work>,
    ) -> CallToolResult {
        self.answer(dir, |context| Ok(brief(&review(&open_work(context, session, since)?, true)?)))
            .await
    }

    #[tool(
        description = "File the gaps that the user chose from `gaps_list`, and list the tickets in the note. \
            Call it only with the user's explicit answer; never choose for them. A retry files nothing twice.",
        annotations(destructive_hint = false, idempotent_hint = true, open_world_hint = true)
    )]
    async fn gaps_file(
        &self,
        Parameters(File { table, selection, session, since, dir }): Parameters<File>,
    ) -> CallToolResult {
        self.answer(dir, move |context| {
            let (selection, cx) = (Selection::parse(&selection)?, open_work(context, session, since)?);
            let mut now = review(&cx, false)?;
            let shown = ShownTable { table, query: WorkQuery::default(), offered: now.offered() };
            filing::file(&cx, &mut now, &shown, &selection).map_err(|error| match error.code {
                Code::PlanChanged => Error { hint: "Call `gaps_list`, and ask the user again.".into(), ..error },
                _ => error,
            })?;
            match now.error {
                Some(error) => Err(Error {
                    hint: "Nothing is lost. When the tracker is back, call again with the same arguments.".into(),
                    ..error.within(format_args!("filed so far: {}; then", json!(now.filed)))
                }),
                None => Ok(json!({"filed": now.filed, "warnings": now.warnings})),
            }
        })
        .await
    }

    #[tool(
        description = "List the open tickets that this session's work touched, and the work that matches none.",
        annotations(read_only_hint = true)
    )]
    async fn tracker_sync(
        &self,
        Parameters(Work { session, since, dir }): Parameters<Work>,
    ) -> CallToolResult {
        self.answer(dir, |context| {
            let cx = open_work(context, session, since)?;
            Ok(json!(sync(cx.connection()?, &cx.work)))
        })
        .await
    }

    #[tool(
        description = "Comment on tickets with the progress made. The first call only returns the comments: show them to the user. \
            Once they agree, call again with the `confirm` that it gives.",
        annotations(destructive_hint = false, open_world_hint = true)
    )]
    async fn tracker_comment(&self, Parameters(arguments): Parameters<Update>) -> CallToolResult {
        self.update_tickets(Purpose::Comment, arguments).await
    }

    #[tool(
        description = "Close finished tickets. It needs a passing run of the whole test suite on the files as they are. \
            The first call only returns the plan: once the user agrees, call again with the `confirm` that it gives.",
        annotations(destructive_hint = true, open_world_hint = true)
    )]
    async fn tracker_close(&self, Parameters(arguments): Parameters<Update>) -> CallToolResult {
        self.update_tickets(Purpose::Close, arguments).await
    }
}
