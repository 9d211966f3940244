//! What the tools have in common: their arguments, and how they are run.

use std::path::PathBuf;

use ckpt_api::{Consent, Error, Problem, Result};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::Value;

use crate::context::{Context, Global};

/// Declares the arguments of tools, and adds `dir` to each.
macro_rules! arguments {
    ($(struct $name:ident { $($fields:tt)* })*) => {$(
        #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        struct $name {
            $($fields)*
            /// A directory in the repo. Default: the project's directory.
            dir: Option<std::path::PathBuf>,
        }
    )*};
}
pub(super) use arguments;

#[derive(Clone)]
pub struct Server {
    pub global: Global,
}

impl Server {
    /// Runs a tool's blocking work. An error is returned as a result, so that the model sees it.
    pub async fn run(
        &self,
        dir: Option<PathBuf>,
        work: impl FnOnce(&Context) -> Result<Value> + Send + 'static,
    ) -> CallToolResult {
        let project = std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from);
        let global =
            Global { dir: dir.or(self.global.dir.clone()).or(project), ..self.global.clone() };
        let task = tokio::task::spawn_blocking(|| work(&Context::new(global)?));
        let content = |text: String| vec![ContentBlock::text(text)];
        match task.await.unwrap_or_else(|cause| Err(Error::internal(cause))) {
            Ok(Value::String(text)) => CallToolResult::success(content(text)),
            Ok(value) => CallToolResult::success(content(value.to_string())),
            Err(error) => CallToolResult::error(content(Problem::from(error).to_string())),
        }
    }
}

/// A call without `confirm` is a dry run. A call with it runs the plan that has that id.
pub fn consent(confirm: Option<String>) -> Consent {
    Consent { dry_run: confirm.is_none(), approved: confirm }
}
