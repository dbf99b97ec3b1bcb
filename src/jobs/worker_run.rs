//! The agent's part of a run, done by a worker. No habit is drawn from it, since the work is not here to rehearse.

use anyhow::{Result, bail};
use serde_json::json;

use super::brief;
use super::runner::Attempt;
use super::runs::{self, By};
use crate::outbox;
use crate::tools::roles;
use crate::workers::job::{self, JobTask};
use crate::workers::{self, Assignment, Limits, Outcome};

/// A worker chooses its own model, so offline the run stays here.
pub fn applies(attempt: &Attempt) -> bool {
    attempt.job.spec.worker && workers::is_configured(&attempt.home.config) && !attempt.meter.models.is_offline()
}

/// Gives the agent's answer.
pub async fn run(attempt: &mut Attempt<'_>, script_output: Option<String>) -> Result<String> {
    attempt.run.result.by = By::Agent;
    let home = &attempt.home;
    let spec = &attempt.job.spec;
    let role =
        spec.role.as_ref().map(|role| roles::find(home, None, role, &spec.skills)).transpose()?.unwrap_or_default();
    let state = [
        (brief::BRIEF, json!(brief::instructions(attempt, &role.prompt)?)),
        (brief::CARRY_OVER, json!(attempt.carry_over)),
    ];
    let seconds = Some(spec.time_limit().as_secs());
    let work = Assignment {
        prompt: spec.prompt.clone(),
        context: brief::material(attempt, script_output)?,
        model: spec.model.clone().or(role.model),
        tools: role.tools,
        limits: Limits { steps: spec.max_steps, tokens: spec.max_tokens, usd: spec.max_usd, seconds },
        state: state.map(|(name, value)| (name.to_owned(), value)).into(),
        ..Assignment::default()
    };
    let run = json!([attempt.run.id, attempt.run.due]).to_string();
    let title = format!("Job {}", attempt.job.name);
    let task = JobTask { run, title, workdir: &attempt.place.workdir, skills: spec.skills.clone(), assignment: work };

    // Whatever keeps it from reaching a worker may pass.
    attempt.run.result.passing = true;
    let job::Returned { result: mut done, session } = job::run(home, task, &attempt.stop).await?;
    attempt.run.session = session;
    runs::save_progress(&home.db, attempt.run)?;
    let result = &mut attempt.run.result;
    result.usage.add(&done.usage);
    result.passing = done.outcome == Outcome::Error;
    result.answer = done.answer.clone();
    if let Some(reason) = done.reason.or(done.files_lost.map(|why| format!("its files did not come back: {why}"))) {
        bail!(reason);
    }
    if let Some(reason) = outbox::failure_in(&done.answer) {
        result.gave_up = true;
        result.passing = true;
        bail!("{reason}");
    }
    if let Some(carry_over) = done.state.remove(brief::CARRY_OVER) {
        attempt.carry_over = serde_json::from_value(carry_over)?;
    }
    Ok(done.answer)
}
