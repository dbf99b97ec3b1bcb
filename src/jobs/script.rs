//! The owner's own script, which runs before the agent or in its place.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::runner::Attempt;
use super::{brief, runs};
use crate::outbox::Target;
use crate::protocol::Event;
use crate::scripts::{Desk, Program, Reach, Script};

/// Statuses that mean the network, not the script: `EX_TEMPFAIL`, and curl's for failed look-ups and connections.
const PASSING_STATUSES: [i32; 7] = [75, 5, 6, 7, 28, 52, 56];

#[derive(Deserialize, Serialize)]
pub struct Output {
    pub text: String,
    /// There is nothing to do this time.
    pub skips_agent: bool,
    state: String,
    sends: Vec<(Target, String)>,
}

/// Runs the script, unless it had finished before this run was cut off.
pub async fn run_first(attempt: &mut Attempt<'_>, command: &str) -> Result<Output> {
    let output: Output = match &attempt.run.script_output {
        Some(saved) => serde_json::from_str(saved)?,
        None => {
            let output = execute(attempt, command).await?;
            attempt.run.script_output = Some(serde_json::to_string(&output)?);
            runs::save_progress(&attempt.home.db, attempt.run)?;
            output
        }
    };
    attempt.carry_over.state = output.state.clone();
    attempt.sends = output.sends.clone();
    Ok(output)
}

async fn execute(attempt: &mut Attempt<'_>, command: &str) -> Result<Output> {
    let spec = &attempt.job.spec;
    let inputs = brief::inputs(attempt, None)?;
    // The command may name a bundled skill's helper, in a home where nothing has needed one yet.
    crate::tools::skills::library(&attempt.home, None).unpack_bundled();
    let mut desk = Desk::new(
        &attempt.home,
        &attempt.meter,
        &attempt.place,
        format!("Script of {}", attempt.job.name),
        &attempt.stop,
    );
    let mut events;
    (desk.link, events) = attempt.link();
    desk.reach = Reach { recipients: Some(spec.deliver.clone()), effects: true, ..Reach::default() };
    let script =
        Script { program: Program::Shell(command), inputs: &inputs, network: true, timeout: spec.time_limit() * 2 };
    let performance = script.run(desk).await?;
    while let Ok(event) = events.try_recv() {
        if let Event::Denied { grant } = event {
            attempt.note_denial(grant);
        }
    }
    let result = &mut attempt.run.result;
    result.usage = performance.log.usage;
    let stdout = performance.stdout().inspect_err(|_| {
        let status = performance.finished.status;
        result.passing =
            performance.log.outage.is_some() || status.is_some_and(|status| PASSING_STATUSES.contains(&status));
    })?;
    let last_line = stdout.trim_end().lines().last().unwrap_or_default();
    let wake = last_line.parse::<serde_json::Value>().ok().and_then(|signal| signal["wakeAgent"].as_bool());
    let text = stdout.trim_end().strip_suffix(last_line).filter(|_| wake.is_some()).unwrap_or(stdout).trim().to_owned();
    Ok(Output {
        skips_agent: wake == Some(false) || text == "[SILENT]",
        text,
        state: performance.state,
        sends: performance.log.sends,
    })
}
