//! `clarify`: a question for the person.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use habitus_memory::ToolSpec;
use serde::Deserialize;
use serde_json::Value;

use crate::agent::{Effect, ForScripts, Tool, ToolOutput, Traits, TurnContext, arguments, spec_from_markdown};
use crate::protocol::Activity;

const MOST_CHOICES: usize = 9;

pub struct Clarify;

#[derive(Deserialize)]
struct Arguments {
    question: String,
    #[serde(default)]
    choices: Vec<String>,
}

#[async_trait]
impl Tool for Clarify {
    fn spec(&self) -> ToolSpec {
        spec_from_markdown("clarify", include_str!("prompts/clarify.md"))
    }

    fn traits(&self) -> Traits {
        Traits {
            for_subagents: false,
            for_scripts: ForScripts::No,
            for_batches: false,
            asks_the_person: true,
            ..Traits::new(Activity::Other)
        }
    }

    fn effect(&self, _: &Value) -> Effect {
        Effect::Internal
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let Arguments { question, choices } = arguments(given)?;
        ensure!(choices.len() <= MOST_CHOICES, "offer at most {MOST_CHOICES} choices");
        let answer = turn.cancel.run_until_cancelled(turn.link.ask(question, choices.clone())).await.flatten();
        let answer = answer.filter(|answer| !answer.trim().is_empty());
        let answer = answer.context("the user did not answer; make the safest assumption and say what it was")?;
        // A number picks a choice, unless it is one itself.
        let position =
            answer.trim().parse::<usize>().ok().filter(|_| !choices.iter().any(|choice| choice == answer.trim()));
        let picked = position.and_then(|number| choices.get(number.checked_sub(1)?));
        Ok(ToolOutput::text(picked.unwrap_or(&answer)))
    }
}
