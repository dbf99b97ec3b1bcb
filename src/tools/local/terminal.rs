//! `terminal`: one shell command, waited for or left in the background.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use habitus_memory::ToolSpec;
use habitus_model::{BasicAction, BasicUse};
use habitus_sandbox::Shell;
use serde::Deserialize;
use serde_json::Value;

use super::job::{Job, Jobs};
use super::output::Output;
use super::wording;
use crate::agent::{ForScripts, ForSmallModels, Tool, ToolOutput, Traits, TurnContext, arguments, spec_from_markdown};
use crate::protocol::Activity;
use crate::tools::ToolContext;

/// Linux passes at most 128 KiB in one argument.
const LONGEST_COMMAND: usize = 100_000;
const LONGEST_WAIT: u64 = 600;

pub struct Terminal {
    pub context: ToolContext,
    pub jobs: Arc<Jobs>,
}

#[derive(Deserialize)]
struct Arguments {
    command: String,
    workdir: Option<String>,
    timeout: Option<u64>,
    #[serde(default)]
    background: bool,
    write_to: Option<String>,
    #[serde(default)]
    unsandboxed: bool,
}

/// The seconds to wait for a command, and the most that a call may ask for.
pub fn patience(asked: Option<u64>, turn: &TurnContext) -> (u64, u64) {
    let usual = u64::from(turn.agent.home.config.settings.terminal.timeout.get());
    let most = usual.max(LONGEST_WAIT);
    (asked.filter(|seconds| *seconds > 0).unwrap_or(usual).min(most), most)
}

pub fn refuse_placeholders(text: &str, turn: &TurnContext) -> Result<()> {
    match turn.agent.home.config.secrets.placeholder_in(text) {
        Some(placeholder) => bail!(
            "{placeholder} only stands for a secret, and is never filled in. A command gets a secret as a variable, \
             once the user lists it in sandbox.variables or sandbox.grants"
        ),
        None => Ok(()),
    }
}

#[async_trait]
impl Tool for Terminal {
    fn spec(&self) -> ToolSpec {
        spec_from_markdown("terminal", include_str!("prompts/terminal.md"))
    }

    fn traits(&self) -> Traits {
        Traits {
            for_scripts: ForScripts::InFolder,
            for_small_models: ForSmallModels::Shortened(include_str!("prompts/terminal.short.md")),
            basic_use: Some(BasicUse { action: BasicAction::RunCommand, argument: "command", fixed_arguments: &[] }),
            ..Traits::new(Activity::Execute)
        }
    }

    fn summary(&self, arguments: &Value) -> String {
        arguments["command"].as_str().unwrap_or_default().to_owned()
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let Arguments { command, workdir, timeout, background, write_to, unsandboxed } = arguments(given)?;
        ensure!(!command.trim().is_empty(), "the command is empty");
        ensure!(!command.contains('\0'), "a command cannot hold a zero byte");
        ensure!(command.len() <= LONGEST_COMMAND, "a command holds at most {LONGEST_COMMAND} bytes; use write_file");
        refuse_placeholders(&command, turn)?;
        if background {
            self.jobs.check_room()?;
        }
        let ToolContext { home, session, sandbox, .. } = &self.context;
        let workdir = workdir.as_deref().filter(|folder| !folder.is_empty());
        let started = sandbox
            .start(Shell { command: &command, workdir, write_to: write_to.as_deref(), unsandboxed }, turn)
            .await?;
        let job = Job::watch(
            &command,
            started,
            Output::new(home.config.secrets.clone(), session.files_folder(&home.config.paths)),
        )?;
        if background {
            return Ok(ToolOutput::text(wording("started", &[("id", &self.jobs.add(job))])));
        }
        job.send(None).await?;
        self.finish(job, timeout, turn).await
    }
}

impl Terminal {
    async fn finish(&self, job: Job, timeout: Option<u64>, turn: &TurnContext) -> Result<ToolOutput> {
        let (seconds, most) = patience(timeout, turn);
        let cut_short = tokio::select! {
            () = job.until(|state| state.gone || state.lingering) => None,
            () = tokio::time::sleep(Duration::from_secs(seconds)) => {
                Some(wording("timed out", &[("seconds", &seconds), ("most", &most)]))
            }
            () = turn.cancel.cancelled() => Some("[Stopped by the user.]".to_owned()),
        };
        let crowded = self.jobs.check_room().err().filter(|_| job.is_running());
        if cut_short.is_some() || crowded.is_some() {
            job.kill().await;
        }
        let state = job.state();
        if state.gone {
            job.output().name_by_content(turn.output_limit);
        }
        let text = job.news(turn.output_limit);
        let shortened = job.output().exceeds(turn.output_limit);
        let failed = cut_short.is_some() || state.status != Some(0);
        let exit = failed.then(|| cut_short.unwrap_or_else(|| format!("[Exit code {}]", state.status.unwrap_or(-1))));
        let blocked = if job.confined { self.context.sandbox.explain(&text, failed, turn)? } else { None };
        let left = match crowded {
            Some(error) => Some(format!("[What it left running was ended: {error}.]")),
            None => (!state.gone).then(|| wording("lingering", &[("id", &self.jobs.add(job))])),
        };
        let parts = [Some(text.trim_end_matches('\n').to_owned()), exit, blocked, left];
        let text = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
        Ok(ToolOutput { failed, shortened, outside: state.used_network, ..ToolOutput::text(text) })
    }
}
