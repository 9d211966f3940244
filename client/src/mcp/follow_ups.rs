//! The tools for gaps and trackers. A tool writes to a tracker only on a second call, after the
//! user has agreed.

use ckpt_api::*;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{schemars, tool, tool_router};
use serde_json::{Value, json};

use super::server::{Server, arguments, consent};
use crate::context::Context;
use crate::follow_ups::filing::{self, ShownTable};
use crate::follow_ups::review::{Table, review};
use crate::follow_ups::selection::Selection;
use crate::follow_ups::sync::sync;
use crate::follow_ups::updates::{Purpose, update};
use crate::follow_ups::work::WorkContext;

arguments! {
    struct Work {
        /// A session's id. Default: the session that is running.
        session: Option<String>,
        /// Instead of a session, all the work since this checkpoint, such as `@09:00`.
        since: Option<String>,
    }

    struct File {
        /// The `table` value of the gaps that the user was shown.
        table: String,
        /// The user's own answer: `yes`, numbers such as `1,3,5`, or `no`.
        selection: String,
        /// Give the same `session` or `since` as to `gaps_list`.
        session: Option<String>,
        since: Option<String>,
    }

    struct Update {
        /// Such as `#12` or `CK-7`. Default, for comments: the tickets that the work touched.
        #[serde(default)]
        tickets: Vec<String>,
        /// Post this instead of the summary of the work.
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

/// The table, without null fields and those that are used only for matching.
fn table_json(table: &Table) -> Value {
    let mut reply = json!(table);
    for gap in reply["gaps"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        gap.retain(|name, value| {
            !value.is_null() && !["key", "keywords", "themes", "detected"].contains(&name.as_str())
        });
    }
    reply
}

fn file_gaps(context: &Context, args: File) -> Result<Value> {
    let selection = Selection::parse(&args.selection)?;
    let cx = open_work(context, args.session, args.since)?;
    let mut table = review(&cx, false)?;
    let shown =
        ShownTable { table: args.table, query: WorkQuery::default(), offered: table.offered() };
    if let Err(mut error) = filing::file(&cx, &mut table, &shown, &selection) {
        if error.code == Code::PlanChanged {
            error.hint = "Call `gaps_list`, and ask the user again.".into();
        }
        return Err(error);
    }
    if let Some(mut error) = table.error {
        error.hint =
            "Nothing is lost. When the tracker is back, call again with the same arguments.".into();
        return Err(error.within(format_args!("filed so far: {}; then", json!(table.filed))));
    }
    Ok(json!({"filed": table.filed, "warnings": table.warnings}))
}

impl Server {
    async fn update_tickets(&self, purpose: Purpose, arguments: Update) -> CallToolResult {
        let Update { tickets, message, confirm, session, since, dir } = arguments;
        self.run(dir, move |context| {
            let consent = consent(confirm);
            let work = open_work(context, session, since)?;
            let plan = update(&work, purpose, &tickets, message.as_deref(), &consent)?;
            Ok(json!({"applied": plan.applied, "confirm": consent.dry_run.then_some(&plan.id),
                      "tracker": plan.tracker, "updates": plan.updates}))
        })
        .await
    }
}

#[tool_router(router = follow_up_tools, vis = "pub(super)")]
impl Server {
    #[tool(
        description = "List the follow-ups that this session's work left behind, each checked against the open tickets. \
            Show the user every one that is not certain to have a ticket, as a numbered table, and ask: yes, numbers, or no.",
        annotations(read_only_hint = true)
    )]
    async fn gaps_list(&self, Parameters(args): Parameters<Work>) -> CallToolResult {
        self.run(args.dir, |context| {
            let cx = open_work(context, args.session, args.since)?;
            Ok(table_json(&review(&cx, true)?))
        })
        .await
    }

    #[tool(
        description = "File the gaps that the user chose from `gaps_list`, and list the tickets in the note. \
            Call it only with the user's explicit answer; never choose for them. A retry files nothing twice.",
        annotations(destructive_hint = false, idempotent_hint = true, open_world_hint = true)
    )]
    async fn gaps_file(&self, Parameters(args): Parameters<File>) -> CallToolResult {
        self.run(args.dir.clone(), |context| file_gaps(context, args)).await
    }

    #[tool(
        description = "List the open tickets that this session's work touched, and the work that matches none.",
        annotations(read_only_hint = true)
    )]
    async fn tracker_sync(&self, Parameters(args): Parameters<Work>) -> CallToolResult {
        self.run(args.dir, |context| {
            let cx = open_work(context, args.session, args.since)?;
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
