//! What the owner's home has learned, served to other agents over MCP.
//!
//! It is a front end: it reads arguments and shapes answers. It holds no SQL, and runs no turn.

mod memory;
mod skills;
mod tools;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use habitus_config::template::section;
use habitus_config::{Secrets, clip};
use habitus_memory::search::Search;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use self::tools::Allow;
use self::tools::{Operation, ServedTool, TOOLS, WORDING};
use crate::agent::arguments;
use crate::runtime::Host;

const LONGEST_REQUEST: usize = 4 << 20;

#[derive(Clone)]
struct Server {
    host: Host,
    allowed: Vec<Allow>,
    /// Its project's skills are served too, and habits run in it.
    workdir: PathBuf,
    search: Arc<Search>,
}

/// Serves one client on stdin and stdout, until it leaves.
pub async fn serve(host: Host, allowed: Vec<Allow>) -> Result<()> {
    let workdir = std::env::current_dir().context("cannot read the working folder; change to one that exists")?;
    let search = Arc::new(crate::tools::memory::search_index(&host.home));
    let transport =
        AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout()).with_max_line_length(LONGEST_REQUEST);
    let server = Server { host, allowed, workdir, search };
    match server.serve(transport).await {
        Ok(service) => {
            service.waiting().await?;
            Ok(())
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("the client did not start an MCP session"),
    }
}

impl Server {
    /// What the owner would have to allow before the tool is offered.
    fn missing_for(&self, tool: &ServedTool) -> Option<Allow> {
        tool.needs.filter(|needed| !self.allowed.contains(needed))
    }

    fn find_tool(&self, name: &str) -> Result<&'static ServedTool, ErrorData> {
        let refusal = |message: String| ErrorData::invalid_params(message, None);
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == name) else {
            return Err(refusal(format!("there is no tool `{}`", clip::line(name, 80))));
        };
        match self.missing_for(tool) {
            Some(missing) => Err(refusal(format!("`{name}` needs `habitus mcp --allow {}`", missing.option_value()))),
            None => Ok(tool),
        }
    }

    async fn perform(&self, operation: Operation, given: Value, cancel: &CancellationToken) -> Result<Value> {
        match operation {
            Operation::ListSkills => self.on_blocking_thread(|server| server.list_skills(arguments(given)?)).await,
            Operation::ViewSkill => self.on_blocking_thread(|server| server.view_skill(arguments(given)?)).await,
            Operation::ListHabits => self.on_blocking_thread(Self::list_habits).await,
            Operation::ShowMemory => self.on_blocking_thread(Self::show_memory).await,
            Operation::SearchSessions => {
                self.on_blocking_thread(|server| server.search_sessions(arguments(given)?)).await
            }
            Operation::WriteMemory => {
                let answer = self.on_blocking_thread(|server| server.write_memory(arguments(given)?)).await?;
                self.tell_provider().await;
                Ok(answer)
            }
            Operation::RunHabit => Ok(serde_json::to_value(self.run_habit(arguments(given)?, cancel).await?)?),
        }
    }

    async fn on_blocking_thread<T: Serialize>(
        &self,
        answer: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<Value> {
        let server = self.clone();
        tokio::task::spawn_blocking(move || Ok(serde_json::to_value(answer(&server)?)?)).await?
    }

    /// They are read again, since a key may have been added while this server was running.
    fn current_secrets(&self) -> Arc<Secrets> {
        match self.host.home.reload() {
            Ok(home) => home.config.secrets,
            Err(_) => self.host.home.config.secrets.clone(),
        }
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
        let offered = TOOLS.iter().filter(|tool| self.missing_for(tool).is_none());
        Ok(ListToolsResult::with_all_items(offered.map(ServedTool::describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.find_tool(&request.name)?;
        let outcome = self.perform(tool.operation, request.arguments.unwrap_or_default().into(), &context.ct).await;
        let secrets = self.current_secrets();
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
