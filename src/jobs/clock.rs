//! The jobs' clock: it sleeps until the next due time, turns due times into runs, and starts them.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use habitus_config::clock;
use jiff::Timestamp;
use rusqlite::params;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::runs::{self, Trigger};
use super::{Sessions, runner, store};
use crate::home::OpenHome;
use crate::{alarm, faults};

const RUNS_AT_ONCE: usize = 64;
/// After a smaller step back, no time that has already run is run again. A larger one is a wrong clock being put right.
const CORRECTION_MS: i64 = 3 * 3600 * 1000;
const PAUSE_AFTER_TROUBLE: Duration = Duration::from_secs(5);
const IDLE: &str = "id NOT IN (SELECT job FROM job_runs INDEXED BY open_runs WHERE ended IS NULL)";

/// Runs jobs until `stopping`, then waits for the runs in progress. Dropping it cuts them off, to be resumed at the
/// next start. `homes` changes with the settings, and whenever jobs may have changed.
pub async fn run(mut homes: watch::Receiver<OpenHome>, sessions: Arc<dyn Sessions>, stopping: CancellationToken) {
    let mut running = JoinSet::new();
    let mut busy = HashSet::new();
    // Unknown at the start, since the clock may have been put back while we were down.
    let mut last_look = i64::MAX;
    while !stopping.is_cancelled() {
        let home = homes.borrow_and_update().clone();
        let went_back = std::mem::replace(&mut last_look, clock::now_ms()) > last_look.saturating_add(CORRECTION_MS);
        let plan = faults::track(&home, "the jobs' clock", plan(&home, went_back));
        for (job, run) in plan.iter().flat_map(|plan| plan.open.clone()) {
            if busy.len() < RUNS_AT_ONCE && busy.insert(job) {
                running.spawn(work(home.clone(), sessions.clone(), run).map(move |()| job));
            }
        }
        tokio::select! {
            Some(Ok(job)) = running.join_next() => drop(busy.remove(&job)),
            () = alarm::until(plan.as_ref().and_then(|plan| plan.wake)) => {}
            () = tokio::time::sleep(PAUSE_AFTER_TROUBLE), if plan.is_none() => {}
            Ok(()) = homes.changed() => {}
            () = stopping.cancelled() => {}
        }
    }
    running.join_all().await;
}

async fn work(home: OpenHome, sessions: Arc<dyn Sessions>, run: i64) {
    let outcome =
        AssertUnwindSafe(runner::perform(&home, &*sessions, run, &CancellationToken::new())).catch_unwind().await;
    let outcome = outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("a run crashed, which is a bug")));
    // The run is still open, as after a full disk, and will be tried again.
    if faults::track(&home, "recording a job's run", outcome).is_none() {
        tokio::time::sleep(PAUSE_AFTER_TROUBLE).await;
    }
}

struct Plan {
    /// `(job, run)`
    open: Vec<(i64, i64)>,
    wake: Option<Timestamp>,
}

fn plan(home: &OpenHome, clock_went_back: bool) -> Result<Plan> {
    if clock_went_back {
        replan_from_the_future(home)?;
    }
    let wake = || {
        let sql = format!("SELECT min(wake) FROM jobs WHERE wake IS NOT NULL AND {IDLE}");
        home.db.read(|connection| {
            Ok(connection.prepare_cached(&sql)?.query_row([], |row| row.get::<_, Option<i64>>(0))?)
        })
    };
    if wake()?.is_some_and(|wake| wake <= clock::now_ms()) {
        claim_due(home)?;
    }
    Ok(Plan { wake: wake()?.map(clock::from_ms), open: runs::open(&home.db)? })
}

/// Gives each due job one run, however many of its times have passed, and moves it on to its next time.
/// A job that is still running waits, so its runs never overlap.
fn claim_due(home: &OpenHome) -> Result<()> {
    let now = clock::now();
    home.db.write_synced(|transaction| {
        for job in store::select(transaction, &format!("wake <= ? AND {IDLE} ORDER BY wake"), [now.as_millisecond()])? {
            let scheduled = job.next.filter(|next| *next <= now);
            let next = match job.spec.upcoming(&home.config, now, 1) {
                Ok(mut next) => next.pop().map(Timestamp::as_millisecond),
                Err(error) => {
                    let sql = "UPDATE jobs SET paused = ?, failures = failures + 1 WHERE id = ?";
                    transaction.execute(sql, params![format!("{error:#}"), job.id])?;
                    continue;
                }
            };
            let sql = "UPDATE jobs SET next = ?, planned = ?, retry = NULL WHERE id = ?";
            transaction.prepare_cached(sql)?.execute(params![next, now.as_millisecond(), job.id])?;
            match (scheduled, runs::last_ended(transaction, job.id)?) {
                (None, Some(failed)) => {
                    let retry = runs::insert(transaction, job.id, Trigger::Retry, failed.due)?;
                    let sql = "UPDATE job_runs SET payload = ?, script_output = ?, session = ? WHERE id = ?";
                    let (output, session) =
                        if failed.result.gave_up { (None, None) } else { (failed.script_output, failed.session) };
                    transaction.execute(sql, params![failed.payload, output, session, retry])?;
                }
                (due, _) => drop(runs::insert(transaction, job.id, Trigger::Schedule, due.unwrap_or(now))?),
            }
        }
        Ok(())
    })
}

/// Times that were worked out while the clock was far ahead would leave their jobs waiting just as long.
fn replan_from_the_future(home: &OpenHome) -> Result<()> {
    let now = clock::now();
    home.db.write(|transaction| {
        for mut job in
            store::select(transaction, "planned > ? AND next IS NOT NULL", [now.as_millisecond() + CORRECTION_MS])?
        {
            job.spec.scheduled = job.spec.scheduled.min(now);
            let next = job.spec.upcoming(&home.config, now, 1).ok().and_then(|mut next| next.pop()).or(job.next);
            let values = params![
                serde_json::to_string(&job.spec)?,
                next.map(Timestamp::as_millisecond),
                now.as_millisecond(),
                job.id
            ];
            transaction
                .execute("UPDATE jobs SET spec = ?, next = ?, planned = ?, retry = NULL WHERE id = ?", values)?;
        }
        Ok(())
    })
}
