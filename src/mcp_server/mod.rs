//! What the owner's home has learned, served to other agents over MCP.

mod memory;
mod skills;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use habitus_config::template::section;
use habitus_config::{Secrets, clip};
use habitus_memory::search::Search;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::agent::spec_from_markdown;
use crate::runtime::Host;

const WORDING: &str = include_str!("tools.md");
const READING: [&str; 5] = ["skills_list", "skill_view", "habits_list", "memory_show", "session_search"];
const LONGEST_REQUEST: usize = 4 << 20;

/// What the other agent may do besides reading.
#[derive(Clone, Copy)]
pub struct Allowed {
    pub memory: bool,
    pub habits: bool,
}

#[derive(Clone)]
struct Server {
    host: Host,
    allowed: Allowed,
    /// Its project's skills are served too, and habits run in it.
    workdir: PathBuf,
    search: Arc<Search>,
}

/// Serves one client on stdin and stdout, until it leaves.
pub async fn serve(host: Host, allowed: Allowed) -> Result<()> {
    let workdir = std::env::current_dir().context("cannot read the working folder; change to one that exists")?;
    let search = Arc::new(crate::tools::memory::search_index(&host.home));
    let transport =
        AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout()).with_max_line_length(LONGEST_REQUEST);
    match (Server { host, allowed, workdir, search }).serve(transport).await {
        Ok(service) => Ok(service.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("the client did not start an MCP session"),
    }
}

impl Server {
    fn offered(&self) -> impl Iterator<Item = &'static str> {
        READING
            .into_iter()
            .chain(self.allowed.memory.then_some("memory"))
            .chain(self.allowed.habits.then_some("skill_run"))
    }

    async fn call(&self, name: &'static str, given: Value, cancel: &CancellationToken) -> Result<Value> {
        if name == "skill_run" {
            return self.run_habit(given, cancel).await;
        }
        let server = self.clone();
        let answer = tokio::task::spawn_blocking(move || match name {
            "skills_list" => server.list_skills(given),
            "skill_view" => server.view_skill(given),
            "habits_list" => server.list_habits(),
            "memory_show" => server.show_memory(),
            "session_search" => server.search_sessions(given),
            _ => server.write_memory(given),
        });
        let answer = answer.await??;
        if name == "memory" {
            self.tell_provider().await;
        }
        Ok(answer)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("habitus", env!("CARGO_PKG_VERSION")))
            .with_instructions(section(WORDING, "instructions"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |name: &'static str| {
            let spec = spec_from_markdown(name, section(WORDING, name));
            let hints = ToolAnnotations::new().read_only(READING.contains(&name)).open_world(name == "skill_run");
            Tool::new(name, spec.description, spec.parameters.as_object().cloned().unwrap_or_default()).annotate(hints)
        };
        Ok(ListToolsResult::with_all_items(self.offered().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(name) = self.offered().find(|name| *name == request.name) else {
            let message = match &*request.name {
                "memory" => "`memory` needs `habitus mcp --allow memory`".to_owned(),
                "skill_run" => "`skill_run` needs `habitus mcp --allow habits`".to_owned(),
                other => format!("there is no tool `{}`", clip::line(other, 80)),
            };
            return Err(ErrorData::invalid_params(message, None));
        };
        let outcome = self.call(name, request.arguments.unwrap_or_default().into(), &context.ct).await;
        // Read again, since a key may have been added while this server was running.
        let secrets =
            self.host.home.reload().map_or_else(|_| self.host.home.config.secrets.clone(), |home| home.config.secrets);
        let result = match outcome {
            Ok(mut answer) => {
                mask(&mut answer, &secrets);
                CallToolResult::structured(answer)
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(secrets.mask(&format!("{error:#}")))]),
        };
        Ok(result.into())
    }
}

fn mask(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = secrets.mask(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        Value::Object(map) => map.values_mut().for_each(|item| mask(item, secrets)),
        _ => {}
    }
}
