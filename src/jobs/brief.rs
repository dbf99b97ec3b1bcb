//! What the agent is told of a run, besides the job's own prompt.

use anyhow::Result;
use async_trait::async_trait;
use habitus_config::clock;
use habitus_config::template::{fill, section};

use super::runner::Attempt;
use super::{runs, store, when};
use crate::agent::{Hook, TurnContext};
pub use crate::habits::CARRY_OVER;
use crate::scripts::Inputs;

/// The name under which a run's session keeps its brief.
pub const BRIEF: &str = "job_brief";

pub fn wording(name: &str, values: &[(&str, &str)]) -> String {
    fill(section(include_str!("prompts/brief.md"), name), values)
}

/// The runtime's own instructions, which are appended to the prompt.
pub fn instructions(attempt: &Attempt, role: &str) -> Result<String> {
    let job = attempt.job;
    let zone = attempt.job.spec.zone(&attempt.home.config)?;
    let mut parts = vec![wording("run", &[("name", &job.name), ("due", &when::show(attempt.run.due, &zone))])];
    if attempt.run.due.duration_until(clock::now()).as_mins() > 0 {
        parts.push(wording("late", &[("now", &when::show(clock::now(), &zone))]));
    }
    let given = [("role", role), ("state", &job.carry_over.state), ("focus", &job.carry_over.focus)];
    parts
        .extend(given.iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| wording(name, &[("text", text)])));
    Ok(parts.join("\n"))
}

/// The latest outputs of the jobs that this one names, by name.
pub fn sources(attempt: &Attempt) -> Result<Vec<(String, Option<runs::Run>)>> {
    let home = &attempt.home;
    let latest = |name: &String| Ok((name.clone(), runs::last_output(&home.db, &store::find(&home.db, name)?)?));
    attempt.job.spec.context_from.iter().map(latest).collect()
}

/// What a script is told of the run.
pub fn inputs(attempt: &Attempt, stdin: Option<String>) -> Result<Inputs> {
    let job = attempt.job;
    let output =
        |(name, run): (String, Option<runs::Run>)| (name, run.map(|run| run.result.answer).unwrap_or_default());
    Ok(Inputs {
        job: job.name.clone(),
        time: when::show(attempt.run.due, &job.spec.zone(&attempt.home.config)?),
        state: attempt.carry_over.state.clone(),
        focus: job.carry_over.focus.clone(),
        outputs: sources(attempt)?.into_iter().map(output).collect(),
        stdin: stdin.or(attempt.run.payload.clone()).unwrap_or_default(),
        ..Inputs::default()
    })
}

/// What comes with the prompt as outside text.
pub fn material(attempt: &Attempt, script_output: Option<String>) -> Result<String> {
    let sources = sources(attempt)?.into_iter().map(|(name, run)| match run {
        Some(run) => wording(
            "source",
            &[("name", &name), ("at", &attempt.home.config.local_time(run.due)), ("text", &run.result.answer)],
        ),
        None => wording("no source", &[("name", &name)]),
    });
    let script = script_output.map(|text| wording("script", &[("text", &text)]));
    let payload = attempt
        .run
        .payload
        .as_deref()
        .filter(|text| !text.is_empty())
        .map(|text| wording("payload", &[("text", text)]));
    Ok(script.into_iter().chain(sources).chain(payload).collect::<Vec<_>>().join("\n\n"))
}

/// Appends the brief to the job's prompt, so that the message itself stays the same from run to run.
pub struct Briefing;

#[async_trait]
impl Hook for Briefing {
    async fn on_message(&self, turn: &TurnContext) -> Result<Option<String>> {
        let journal = &turn.agent.home.journal;
        let is_first = journal.turns(&turn.session)?.len() == 1;
        Ok(journal.state(&turn.session, BRIEF)?.filter(|_| is_first))
    }
}
