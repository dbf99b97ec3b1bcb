//! The owner's own script, which runs before the agent or in its place.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use habitus_config::{clip, text};
use serde::{Deserialize, Serialize};

use super::job::CARRY_OVER_BYTES;
use super::runner::Attempt;
use super::{brief, runs, when};
use crate::sandbox::{Confined, Finished};

/// Statuses that mean the network, not the script: `EX_TEMPFAIL`, and curl's for failed look-ups and connections.
const PASSING_STATUSES: [i32; 7] = [75, 5, 6, 7, 28, 52, 56];

#[derive(Deserialize, Serialize)]
pub struct Output {
    pub text: String,
    /// There is nothing to do this time.
    pub skips_agent: bool,
    state: String,
}

/// Runs the script, unless it had finished before this run was cut off.
pub async fn run_first(attempt: &mut Attempt<'_>, command: &str) -> Result<Output> {
    let output: Output = match &attempt.run.script_output {
        Some(saved) => serde_json::from_str(saved)?,
        None => {
            let output = execute(attempt, command).await?;
            attempt.run.script_output = Some(serde_json::to_string(&output)?);
            runs::save_progress(&attempt.home, attempt.run)?;
            output
        }
    };
    attempt.carry_over.state = output.state.clone();
    Ok(output)
}

async fn execute(attempt: &mut Attempt<'_>, command: &str) -> Result<Output> {
    let exchange = Exchange::new(attempt)?;
    let script = Confined {
        arguments: vec!["-c".into(), command.into()],
        network: true,
        writable: [attempt.home.settings.sandbox.writable.clone(), vec![exchange.path().to_owned()]].concat(),
        ..exchange.confine("sh", attempt)?
    };
    let finished = attempt.stop.run_until_cancelled(attempt.sandbox.run(script)).await.context("it was stopped")??;
    attempt.run.result.passing = finished.status.is_some_and(|status| PASSING_STATUSES.contains(&status));
    let stdout = stdout_of("its script", finished)?;
    let last_line = stdout.trim_end().lines().last().unwrap_or_default();
    let wake = last_line.parse::<serde_json::Value>().ok().and_then(|signal| signal["wakeAgent"].as_bool());
    let text =
        stdout.trim_end().strip_suffix(last_line).filter(|_| wake.is_some()).unwrap_or(&stdout).trim().to_owned();
    Ok(Output { skips_agent: wake == Some(false) || text == "[SILENT]", text, state: exchange.state(attempt)? })
}

/// What a program printed, if it succeeded.
fn stdout_of(what: &str, finished: Finished) -> Result<String> {
    let said = if finished.stderr.trim().is_empty() { &finished.stdout } else { &finished.stderr };
    match finished.status {
        None => bail!("{what} ran out of time"),
        Some(0) => ensure!(!finished.cut, "{what} printed more than 1 MB; write a file, and attach it with MEDIA:"),
        Some(status) => bail!("{what} ended with status {status}: {}", clip::tail(said.trim(), 1_000)),
    }
    Ok(finished.stdout)
}

/// A folder through which a script gets its carry-over and other jobs' outputs, and leaves its own carry-over.
struct Exchange(tempfile::TempDir);

impl Exchange {
    fn new(attempt: &Attempt) -> Result<Self> {
        let exchange = Self(tempfile::Builder::new().prefix("habitus-run-").tempdir()?);
        std::fs::write(exchange.path().join("state"), &attempt.carry_over.state)?;
        std::fs::create_dir(exchange.path().join("outputs"))?;
        for (name, run) in brief::sources(attempt)? {
            std::fs::write(
                exchange.path().join("outputs").join(name),
                run.map(|run| run.result.answer).unwrap_or_default(),
            )?;
        }
        Ok(exchange)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    /// A program in the job's folder that is told of this run.
    fn confine(&self, program: &str, attempt: &Attempt) -> Result<Confined> {
        let job = attempt.job;
        let variables = [
            ("HABITUS_JOB", job.name.clone()),
            ("HABITUS_RUN_TIME", when::show(attempt.run.due, &job.spec.zone(&attempt.home)?)),
            ("HABITUS_FOCUS", job.carry_over.focus.replace('\0', "")),
            ("HABITUS_CARRY_OVER", self.path().join("state").display().to_string()),
            ("HABITUS_OUTPUTS", self.path().join("outputs").display().to_string()),
        ];
        Ok(Confined {
            variables: variables.map(|(name, value)| (name.to_owned(), value)).into(),
            stdin: attempt.run.payload.clone().unwrap_or_default().into(),
            timeout: job.spec.time_limit() * 2,
            ..Confined::new(program, job.workdir(&attempt.home))
        })
    }

    fn state(&self, attempt: &Attempt) -> Result<String> {
        let path = self.path().join("state");
        // It is read from outside the sandbox.
        ensure!(!path.is_symlink(), "the carry-over file must not be a link");
        let state = text::read_optional(&path, CARRY_OVER_BYTES as u64).context("the carry-over is not usable")?;
        Ok(attempt.home.secrets.mask(&state.unwrap_or_default()).into_owned())
    }
}
