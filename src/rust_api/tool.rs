//! A tool of the caller's own.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use habitus_memory::ToolSpec;
use serde_json::Value;

use crate::agent::{self, Effect, ForSmallModels, ToolOutput, Traits, TurnContext};
use crate::protocol::Activity;

const LONGEST_NAME: usize = 64;

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Function = dyn Fn(&str) -> Result<String, Failure> + Send + Sync;

/// A function that the model can call. It runs in your process, outside the sandbox, and needs no approval.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    name: String,
    description: String,
    schema: String,
    function: Arc<Function>,
    read_only: bool,
    untrusted: bool,
}

impl Tool {
    /// `schema` is the JSON Schema of an object, and `function` gets such an object as JSON text, unchecked.
    /// The model reads what it returns, an error included.
    ///
    /// It may block. If the turn is stopped, it runs to its end and its result is dropped.
    pub fn new(
        name: &str,
        description: &str,
        schema: &str,
        function: impl Fn(&str) -> Result<String, Box<dyn std::error::Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        let name = name.to_owned();
        let description = description.to_owned();
        let schema = schema.to_owned();
        Self { name, description, schema, function: Arc::new(function), read_only: false, untrusted: false }
    }

    /// Says that it changes nothing, so that it may run beside other such calls.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Says that strangers may have written what it returns. Like a web page, that then cannot plant a memory.
    pub fn untrusted(self) -> Self {
        Self { untrusted: true, ..self }
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Tool").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A tool whose name and schema every provider will take.
#[derive(Clone)]
pub(super) struct CheckedTool {
    tool: Tool,
    parameters: Arc<Value>,
}

impl TryFrom<Tool> for CheckedTool {
    type Error = anyhow::Error;

    fn try_from(tool: Tool) -> Result<Self> {
        let name = &tool.name;
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        ensure!(
            is_plain && (1..=LONGEST_NAME).contains(&name.len()),
            "`{name}` cannot name a tool: use 1 to {LONGEST_NAME} ASCII letters, digits, `_` and `-`"
        );
        let schema: Value = tool.schema.parse().with_context(|| format!("the schema of `{name}` is not JSON"))?;
        ensure!(schema["type"] == "object", "the schema of `{name}` must have \"type\": \"object\"");
        Ok(Self { tool, parameters: Arc::new(schema) })
    }
}

#[async_trait]
impl agent::Tool for CheckedTool {
    fn spec(&self) -> ToolSpec {
        let Tool { name, description, .. } = self.tool.clone();
        ToolSpec { name, description, parameters: self.parameters.clone() }
    }

    fn traits(&self) -> Traits {
        Traits { for_small_models: ForSmallModels::Unchanged, ..Traits::new(Activity::Other) }
    }

    fn effect(&self, _: &Value) -> Effect {
        if self.tool.read_only { Effect::Read } else { Effect::Write }
    }

    async fn call(&self, arguments: Value, _: &TurnContext) -> Result<ToolOutput> {
        let function = self.tool.function.clone();
        let returned = tokio::task::spawn_blocking(move || function(&arguments.to_string())).await;
        let output = match returned.map_err(|_| anyhow!("the tool crashed"))? {
            Ok(text) => ToolOutput::text(text),
            Err(failure) => ToolOutput::failure(format!("{:#}", anyhow!(failure))),
        };
        Ok(ToolOutput { outside: self.tool.untrusted, ..output })
    }
}
