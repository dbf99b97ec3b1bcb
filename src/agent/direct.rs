//! A turn that a script drives in place of a model. Its calls are budgeted and journalled like any others.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use habitus_config::clip;
use habitus_memory::journal::{Exit, Prompt, Session};
use habitus_memory::{Message, Role, ToolCall};
use habitus_model::{Model, ModelError, ModelInfo, Reply, Request};
use serde_json::Value;

use super::{Agent, Conversation, Meter, ToolOutput, Toolbox, TurnContext, TurnOptions};
use crate::home::OpenHome;

/// A script gets whole results, but the journal keeps only this much of each.
const JOURNALLED_BYTES: usize = 4_000;
const OUTPUT_LIMIT: usize = 32 << 20;

pub struct DirectTurn {
    pub context: TurnContext,
    conversation: Conversation,
    calls: u32,
}

/// Stands where the model would, so that none has to be configured.
struct NoModel(ModelInfo);

#[async_trait]
impl Model for NoModel {
    fn info(&self) -> &ModelInfo {
        &self.0
    }

    async fn complete(&self, _: &Request<'_>) -> Result<Reply, ModelError> {
        Err(ModelError::Failed("a script has no agent to hand work to".to_owned()))
    }
}

impl DirectTurn {
    pub fn begin(
        home: &OpenHome,
        meter: &Meter,
        tools: Toolbox,
        session: Session,
        title: &str,
        options: TurnOptions,
    ) -> Result<Self> {
        let model = Arc::new(NoModel(ModelInfo { context_length: u32::MAX, ..ModelInfo::default() }));
        let agent =
            Agent { home: home.clone(), meter: meter.clone(), model, purpose: "script", tools, hooks: Vec::new() };
        let mut conversation = Conversation::open(&home.journal, session.clone(), Prompt::default())?;
        let turn = conversation.begin_turn(Message::new(Role::Note, title))?;
        let TurnOptions { link, cancel, budget, .. } = options;
        let context = TurnContext {
            agent: Arc::new(agent),
            session,
            turn,
            top_turn: turn,
            depth: 0,
            request: title.into(),
            output_limit: OUTPUT_LIMIT,
            link,
            cancel,
            budget,
            // A script may pass on anything that it has read.
            saw_outside_text: Arc::new(true.into()),
        };
        Ok(Self { context, conversation, calls: 0 })
    }

    /// The arguments of a call as its tool would get them, or why there is no such call.
    pub fn checked(&self, name: &str, arguments: &Value) -> Result<Value> {
        let call = ToolCall { id: String::new(), name: name.to_owned(), arguments: arguments.to_string() };
        self.context.agent.resolve(&call).map(|(_, arguments)| arguments).map_err(|refusal| anyhow!(refusal))
    }

    /// Commits a call before anything is done about it. [`Self::answer`] must follow.
    pub fn announce(&mut self, name: &str, arguments: &Value) -> Result<()> {
        self.calls += 1;
        let arguments = self.context.agent.home.config.secrets.mask(&arguments.to_string()).into_owned();
        let arguments = if arguments.len() <= JOURNALLED_BYTES {
            arguments
        } else {
            serde_json::json!({"start": clip::head(&arguments, JOURNALLED_BYTES)}).to_string()
        };
        let calls = vec![ToolCall { id: format!("call_{}", self.calls), name: clip::line(name, 64), arguments }];
        self.conversation.push(self.context.turn, Message { calls, ..Message::new(Role::Assistant, "") })
    }

    pub fn answer(&mut self, output: &ToolOutput) -> Result<()> {
        let text = self.context.agent.home.config.secrets.mask(&output.text);
        for call in self.conversation.unanswered_calls() {
            let result =
                Message { outside: true, ..Message::result(&call, clip::head(&text, JOURNALLED_BYTES), output.failed) };
            self.conversation.push(self.context.turn, result)?;
        }
        Ok(())
    }

    /// Reserves one model call from the budget.
    pub fn take_step(&self) -> Result<()> {
        self.context.budget.take_step().map_err(|reason| anyhow!(reason))
    }
}

impl Drop for DirectTurn {
    fn drop(&mut self) {
        let exit = if self.context.cancel.is_cancelled() { Exit::Interrupted } else { Exit::Answered };
        let journal = self.context.agent.home.journal.clone();
        let closed = self.answer(&ToolOutput::failure("The script ended first."));
        if let Err(error) = closed.and_then(|()| journal.end_turn(&self.context.session, self.context.turn, exit, None))
        {
            tracing::warn!("cannot record the end of a script's turn: {error:#}");
        }
    }
}
