//! `skill run` and `skill approve`.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use habitus_memory::OWNER;
use habitus_memory::journal::{Kind, Session};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::SkillContext;
use crate::cli::Global;
use crate::habits::{Habit, RunContext, RunOutcome, parse_parameters};
use crate::runtime::Host;

pub(super) async fn run(context: &SkillContext, name: &str, parameters: &[String], global: Global) -> Result<ExitCode> {
    let skill = context.usable_skill(name)?;
    let host = Host::new(context.home.clone(), global.offline);
    let place = Session::stand_in(Kind::Conversation, OWNER, std::env::current_dir()?);
    let cancel = CancellationToken::new();
    let setting = RunContext::new(&host.home, &host.meter, &place, &cancel);
    match Habit::run_by_name(&skill.name, parse_parameters(parameters), setting).await? {
        RunOutcome::Done { answer, usage, .. } => context
            .output
            .print(&json!({"answer": answer, "ok": true, "by": "habit", "usage": usage}), || answer.clone()),
        RunOutcome::Failed { fault, .. } => bail!("{fault}\nThe agent can take over: habitus run /{}", skill.name),
        RunOutcome::NotTried => bail!("{} cannot run without the agent now", skill.name),
    }
}

pub(super) fn approve(context: &SkillContext, name: &str) -> Result<ExitCode> {
    let skill = context.exact_skill(name)?;
    Habit::approve_skill(&context.home, &skill, context.workdir.clone().context("cannot read the working folder")?)?;
    context.print_result(&skill, format!("{} now runs as a habit, until its files change.", skill.name))
}
