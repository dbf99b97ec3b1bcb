//! `process`: following, feeding and ending background commands.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use habitus_memory::ToolSpec;
use habitus_sandbox::{self as sandbox, Mode, Sandbox};
use serde::Deserialize;
use serde_json::Value;

use super::job::{Job, Jobs};
use super::read::Window;
use super::terminal::{patience, refuse_placeholders};
use crate::agent::{Effect, ForScripts, Tool, ToolOutput, Traits, TurnContext, arguments, spec_from_markdown};
use crate::protocol::Activity;

const LONGEST_INPUT: usize = 60_000;

pub struct Process {
    pub sandbox: Arc<Sandbox>,
    pub jobs: Arc<Jobs>,
}

#[derive(Deserialize)]
struct Arguments {
    action: Action,
    session_id: Option<String>,
    #[serde(default)]
    data: String,
    timeout: Option<u64>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Poll,
    Log,
    Wait,
    Kill,
    Write,
    Submit,
    Close,
}

#[async_trait]
impl Tool for Process {
    fn spec(&self) -> ToolSpec {
        spec_from_markdown("process", include_str!("prompts/process.md"))
    }

    fn traits(&self) -> Traits {
        Traits { for_scripts: ForScripts::No, ..Traits::new(Activity::Execute) }
    }

    fn effect(&self, arguments: &Value) -> Effect {
        match arguments["action"].as_str() {
            Some("list" | "poll" | "log") => Effect::Read,
            // Calls after a wait expect it to be over, so it must not run beside them.
            Some("wait") => Effect::Internal,
            _ => Effect::Write,
        }
    }

    fn summary(&self, arguments: &Value) -> String {
        ["action", "session_id"].iter().filter_map(|name| arguments[name].as_str()).collect::<Vec<_>>().join(" ")
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let Arguments { action, session_id, data, timeout, window } = arguments(given)?;
        if action == Action::List {
            let lines: Vec<_> = self.jobs.all().iter().map(|(id, job)| job.line(id)).collect();
            return Ok(ToolOutput::text(if lines.is_empty() {
                "No background commands.".to_owned()
            } else {
                lines.join("\n")
            }));
        }
        let (id, job) = self.jobs.find(session_id.as_deref().filter(|id| !id.is_empty()))?;
        match action {
            Action::List | Action::Poll | Action::Log => {}
            Action::Wait => {
                let ended = turn.cancel.run_until_cancelled(job.until(|state| state.gone));
                let _ = tokio::time::timeout(Duration::from_secs(patience(timeout, turn).0), ended).await;
            }
            Action::Kill if job.is_running() => job.kill().await,
            Action::Kill => {}
            Action::Write => self.feed(&job, data, turn).await?,
            Action::Submit => self.feed(&job, data + "\n", turn).await?,
            Action::Close => job.send(None).await?,
        }
        // Read before the output, so that a job reported as ended has no more to show.
        let state = job.state();
        let standing = job.standing();
        let text = match action {
            Action::Log => window.show(&job.output().whole(), turn.output_limit)?,
            _ => job.news(turn.output_limit),
        };
        let is_watching = matches!(action, Action::Poll | Action::Wait);
        let failed = is_watching && state.gone && state.status != Some(0) && standing != "killed";
        let blocked = if job.confined { self.sandbox.explain(&text, failed, turn)? } else { None };
        let parts = [Some(text.trim_end_matches('\n').to_owned()), Some(format!("[{id}: {standing}]")), blocked];
        let text = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
        let outside = job.state().used_network;
        Ok(ToolOutput { failed, outside, waiting: is_watching && !state.gone, ..ToolOutput::text(text) })
    }
}

impl Process {
    async fn feed(&self, job: &Job, data: String, turn: &TurnContext) -> Result<()> {
        ensure!(job.is_running(), "it has ended, so it takes no input");
        ensure!(data.len() <= LONGEST_INPUT, "send at most {LONGEST_INPUT} bytes at a time");
        refuse_placeholders(&data, turn)?;
        if job.approved {
            // Otherwise one approved shell would run any number of commands unasked.
            let what = format!("type into `{}`: {}", job.command, data.trim_end());
            let rule = "that command runs with no sandbox".to_owned();
            self.sandbox.permit(sandbox::Action { needs: Mode::Full, key: what.clone(), what, rule }, turn).await?;
        }
        job.send(Some(&data)).await
    }
}
