//! The end of a run: its record, its messages and the job's next step, all in one transaction.

use anyhow::Result;
use habitus_config::clock;
use rusqlite::params;

use super::job::{CarryOver, Job};
use super::runs::{self, Run, Trigger};
use super::store;
use crate::home::OpenHome;
use crate::outbox::{self, Attachment, Outgoing, Target};
use crate::protocol::Grant;

/// Failed runs in a row, passing failures aside, that pause a job.
const STRIKES: u32 = 3;
/// Minutes to wait after each passing failure in a row. The last repeats.
const BACK_OFF_MINUTES: [i64; 5] = [1, 5, 15, 30, 60];

/// What a successful run leaves behind.
#[derive(Default)]
pub struct Products {
    /// Empty, with no files, if nothing is to be sent.
    pub text: String,
    pub files: Vec<Attachment>,
    pub carry_over: CarryOver,
    /// Messages that a script asked for, held until now.
    pub sends: Vec<(Target, String, Vec<Attachment>)>,
}

pub fn offer(job: &Job, denied: &[Grant]) -> Option<String> {
    let wanted: Vec<_> = denied.iter().filter(|grant| !job.spec.grants.contains(grant)).map(Grant::to_string).collect();
    let name = shlex::try_quote(&job.name).ok().filter(|_| !wanted.is_empty())?;
    Some(format!(
        "It was denied {}. To allow that for this job and run again: habitus job allow {name}",
        wanted.join(", ")
    ))
}

pub fn conclude(home: &OpenHome, run: &Run, products: &Products) -> Result<()> {
    home.db.write_synced(|transaction| {
        // It may have been edited, paused or removed while it ran.
        let Some(job) = store::select(transaction, "id = ?", [run.job])?.pop() else { return Ok(()) };
        let denied_before = runs::last_ended(transaction, job.id)?.map(|last| last.result.denied).unwrap_or_default();
        let offer = offer(&job, &run.result.denied).filter(|_| run.result.denied != denied_before);
        runs::close(transaction, run)?;
        let said = match run.result.ok {
            true => record_success(transaction, &job, products)?,
            false => record_failure(transaction, &job, run)?,
        };
        for (target, text, files) in &products.sends {
            let message = Outgoing { person: &job.person, sender: &job.name, run: Some(run.id), ok: true, text, files };
            outbox::enqueue(transaction, target, &message)?;
        }
        let text = said.into_iter().chain(offer).collect::<Vec<_>>().join("\n\n");
        if text.is_empty() && products.files.is_empty() {
            return Ok(());
        }
        let message = Outgoing {
            person: &job.person,
            sender: &job.name,
            run: Some(run.id),
            ok: run.result.ok,
            text: &text,
            files: &products.files,
        };
        // Whoever ran it by hand has the result in front of them.
        let mut targets =
            job.spec.deliver.iter().filter(|target| run.trigger != Trigger::Manual || **target != Target::Local);
        targets.try_for_each(|target| outbox::enqueue(transaction, target, &message).map(drop))
    })?;
    home.wake_daemon();
    Ok(())
}

fn record_success(connection: &rusqlite::Connection, job: &Job, products: &Products) -> Result<Option<String>> {
    let sql = "UPDATE jobs SET failures = 0, strikes = 0, retry = NULL, carry_over = ? WHERE id = ?";
    connection.prepare_cached(sql)?.execute(params![serde_json::to_string(&products.carry_over)?, job.id])?;
    Ok(Some(products.text.clone()).filter(|text| !text.is_empty()))
}

/// Gives what the owner is told: the first failure of a series, and a pause.
fn record_failure(connection: &rusqlite::Connection, job: &Job, run: &Run) -> Result<Option<String>> {
    let passing = run.result.passing;
    let unattended = run.trigger != Trigger::Manual;
    let strikes = job.strikes + u32::from(!passing);
    let minutes = BACK_OFF_MINUTES[(job.failures as usize).min(BACK_OFF_MINUTES.len() - 1)];
    let retry = (passing && unattended).then(|| clock::now_ms() + minutes * 60_000);
    let pause = (strikes >= STRIKES && job.paused.is_none()).then(|| format!("after {STRIKES} failures in a row"));
    let sql = "UPDATE jobs SET failures = failures + 1, strikes = ?, retry = coalesce(?, retry), paused = coalesce(paused, ?) WHERE id = ?";
    connection.execute(sql, params![strikes, retry, pause, job.id])?;

    let failed = format!("Job {} failed: {}", job.name, run.result.error.as_deref().unwrap_or_default());
    Ok(match (pause, retry) {
        (Some(why), _) => Some(format!(
            "{failed}\nIt is paused {why}. Once that is fixed: habitus job resume {}",
            shlex::try_quote(&job.name)?
        )),
        _ if job.failures > 0 => None,
        (None, Some(_)) => Some(format!("{failed}\nIt will be tried again.")),
        (None, None) => Some(failed),
    })
}
