//! The work of a job's prompt: by its habit if it has one, and by the agent if not or if that fails.

use anyhow::{Result, bail};
use habitus_config::clock;

use super::runner::Attempt;
use super::runs::{By, Trigger};
use super::{Sessions, agent_run, brief};
use crate::habits::{self, Attempted, Commission, Setting};

/// Counting a schedule's times stops here; more would not change whether learning pays.
const MOST_COUNTED: usize = 400;

/// Gives the answer.
pub async fn run(attempt: &mut Attempt<'_>, sessions: &dyn Sessions, script_output: Option<String>) -> Result<String> {
    let commission = commission(attempt, script_output.clone())?;
    let mut material = brief::material(attempt, script_output)?;
    let mut outage = None;
    // A run that has a session was the agent's before it was cut off.
    if attempt.run.session.is_none() {
        let setting = Setting::new(&attempt.home, &attempt.meter, &attempt.place, &attempt.stop);
        let setting = Setting { link: attempt.link().0, timeout: attempt.job.spec.time_limit() / 2, ..setting };
        let attempted = habits::perform(&commission, setting).await?;
        let result = &mut attempt.run.result;
        match attempted {
            Attempted::NotTried => {}
            Attempted::Done { answer, state, sends, usage, saved, session } => {
                result.by = By::Habit;
                result.saved_tokens = saved;
                attempt.carry_over.state = state;
                result.usage.add(&usage);
                attempt.run.session = session;
                attempt.sends.extend(sends);
                return Ok(answer);
            }
            // The agent has looked at this outage once already, and need not be paid to look every hour.
            Attempted::Failed { fault, outage: true, .. } if attempt.run.trigger == Trigger::Retry => {
                result.by = By::Habit;
                result.passing = true;
                bail!(fault);
            }
            Attempted::Failed { fault, handover, outage: is_outage, usage } => {
                result.usage.add(&usage);
                outage = is_outage.then(|| fault.clone());
                result.habit_fault = Some(fault);
                material = [material, handover].join("\n\n").trim().to_owned();
            }
        }
    }
    let answer = agent_run::run(attempt, sessions, &commission, material).await?;
    if let Some(outage) = outage
        && !habits::judge_takeover(&attempt.home, &commission, &attempt.place, &answer).await?
    {
        attempt.run.result.passing = true;
        attempt.run.result.gave_up = true;
        bail!("{outage}, so there is no whole result to send");
    }
    Ok(answer)
}

fn commission(attempt: &Attempt, script_output: Option<String>) -> Result<Commission> {
    let job = attempt.job;
    let spec = &attempt.job.spec;
    let now = clock::now();
    let within_a_year = |times: Vec<jiff::Timestamp>| {
        times.iter().filter(|at| now.duration_until(**at).as_hours() < 366 * 24).count() as u32
    };
    let times =
        (attempt.run.trigger == Trigger::Schedule).then(|| spec.upcoming(&attempt.home.config, now, MOST_COUNTED));
    Ok(Commission {
        subject: job.subject(),
        name: job.name.clone(),
        prompt: spec.prompt.clone(),
        terms: serde_json::json!([spec.script, spec.role, spec.context_from]).to_string(),
        workdir: attempt.place.workdir.clone(),
        recipients: spec.deliver.clone(),
        grants: spec.grants.clone(),
        skills: spec.skills.clone(),
        runs_a_year: times.transpose()?.map(within_a_year),
        inputs: brief::inputs(attempt, script_output)?,
    })
}
