//! `ckptctl mcp`: checkpoints, notes and follow-ups as tools, on stdio.

/// Declares tools' arguments. Each tool takes a `dir` too.
macro_rules! arguments {
    ($(struct $name:ident { $($fields:tt)* })*) => {$(
        #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        struct $name {
            $($fields)*
            /// A directory in the repo. The project's, unless given.
            dir: Option<PathBuf>,
        }
    )*};
}

mod checkpoints;
mod follow_ups;
mod notes;

use std::path::PathBuf;

use ckpt_api::{Code, Error, Problem, Result, VERSION};
use rmcp::model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, ServiceExt, tool_handler};
use serde_json::Value;

use crate::context::{Context, Global};

#[derive(Clone)]
struct Server {
    global: Global,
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

#[tool_handler(router = (Self::checkpoint_tools() + Self::note_tools() + Self::follow_up_tools()))]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ckpt", VERSION))
            .with_instructions(
                "ckpt keeps checkpoints of this repo's files and handoff notes between sessions, and finds follow-ups to file.",
            )
    }
}
