//! `ckptctl mcp`: checkpoints, notes and follow-ups as tools, on stdio.

mod checkpoints;
mod follow_ups;
mod history;
mod notes;
mod server;

use ckpt_api::{Code, Error, Result, VERSION};
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, ServiceExt, tool_handler};

use self::server::Server;
use crate::context::Global;

pub fn serve(global: Global) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::internal)?;
    let outcome = runtime.block_on(async {
        let service =
            Server { global }.serve(rmcp::transport::stdio()).await.map_err(protocol_error)?;
        service.waiting().await.map(drop).map_err(protocol_error)
    });
    // Dropping the runtime would wait for a pending read of stdin.
    runtime.shutdown_background();
    outcome
}

fn protocol_error(cause: impl std::fmt::Display) -> Error {
    let hint = "This command is for agents to run. `ckptctl setup` configures them to.";
    Error::new(Code::BadRequest, format!("MCP: {cause}"), hint)
}

#[tool_handler(router = (Self::checkpoint_tools() + Self::history_tools() + Self::note_tools() + Self::follow_up_tools()))]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ckpt", VERSION))
            .with_instructions(
                "ckpt keeps checkpoints of this repo's files and handoff notes between sessions, and finds follow-ups to file.",
            )
    }
}
