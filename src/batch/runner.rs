//! Working through a batch's unfinished tasks, here or on workers.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use habitus_memory::journal::{Exit, Usage};
use serde::Serialize;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::store::Row;
use super::{Batch, Counts, Planned, Total, Workshop, folder};
use crate::workers::{Assignment, Limits, Outcome, Queue, Receipt, TaskResult, blocking};

/// More errors in a row than this are an outage, or a wrong key, and would use up the whole file.
const ERRORS_IN_A_ROW: u32 = 10;
const QUIET: Duration = Duration::from_secs(3);

pub enum Site {
    Here(Box<Workshop>),
    Workers(Box<Queue>),
}

pub struct Runner {
    pub batch: Batch,
    pub planned: Planned,
    pub site: Site,
    pub parallel: usize,
    /// For each task.
    pub limits: Limits,
    pub total: Total,
    pub stop: CancellationToken,
}

/// Why a batch stopped with tasks still to do.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    Budget,
    /// The budget is in dollars, and the model's price is unknown.
    Unpriced,
    Errors,
    Interrupted,
}

pub enum Progress<'a> {
    Finished {
        line: u32,
        name: &'a str,
        done: &'a TaskResult,
        counts: &'a Counts,
    },
    /// Nothing can happen until this comes.
    Waiting(&'static str),
}

struct Ran {
    row: Row,
    usage: Usage,
    /// `None` if it was cut short, and is still to do.
    done: Option<TaskResult>,
}

impl Runner {
    pub async fn run(self: &Arc<Self>, mut tell: impl FnMut(Progress)) -> Result<Option<Halt>> {
        let mut counts = self.batch.counts()?;
        let mut spent = self.batch.spent()?;
        let mut running = JoinSet::new();
        let mut position = 0;
        let mut errors = 0;
        let mut halt = None;
        let mut awaited = None;
        loop {
            while halt.is_none()
                && !self.stop.is_cancelled()
                && running.len() < self.parallel
                && self.total.admits(&spent, running.len())
                && let Some(row) = self.batch.next(position, false)?
            {
                position = row.position;
                running.spawn(self.clone().attempt(row, self.total.left(&spent)));
            }
            let Ran { row, usage, done } = match tokio::time::timeout(QUIET, running.join_next()).await {
                Ok(Some(ran)) => ran??,
                Ok(None) => break,
                Err(_) => {
                    let before = std::mem::replace(&mut awaited, self.missing().await);
                    awaited.filter(|_| awaited != before).into_iter().for_each(|what| tell(Progress::Waiting(what)));
                    continue;
                }
            };
            spent.add(&usage);
            if self.total.usd.is_some() && usage.usd.is_none() {
                halt = Some(Halt::Unpriced);
            }
            let Some(done) = done else { continue };
            counts.pending -= 1;
            *counts.of(Some(done.outcome)) += 1;
            tell(Progress::Finished { line: row.line, name: &row.name, done: &done, counts: &counts });
            errors = if done.outcome == Outcome::Error { errors + 1 } else { 0 };
            halt = halt.or((errors >= ERRORS_IN_A_ROW).then_some(Halt::Errors));
        }
        if let Site::Workers(queue) = &self.site {
            queue.flush().await;
        }
        let halt = if self.stop.is_cancelled() { Halt::Interrupted } else { halt.unwrap_or(Halt::Budget) };
        Ok((counts.pending > 0).then_some(halt))
    }

    async fn missing(&self) -> Option<&'static str> {
        match &self.site {
            Site::Workers(queue) if !queue.is_connected() => Some("the NATS server"),
            Site::Workers(queue) if !queue.has_workers().await => Some("a worker; start one with `habitus worker`"),
            _ => None,
        }
    }

    /// An error means that a result could not be recorded.
    async fn attempt(self: Arc<Self>, mut row: Row, left: Total) -> Result<Ran> {
        let outcome = AssertUnwindSafe(self.perform(&mut row, left)).catch_unwind().await;
        let (mut done, receipt) = match outcome.unwrap_or_else(|_| Err(anyhow!("the task crashed, which is a bug"))) {
            Ok(Some(returned)) => returned,
            Err(error) if !self.stop.is_cancelled() => (TaskResult::error(&error), None),
            // It keeps its ticket, since a result may have come just too late.
            _ => return Ok(Ran { row, usage: Usage::default(), done: None }),
        };
        let usage = done.usage;
        let trajectory = done.trajectory.take();
        done.reason = done.reason.map(|reason| self.batch.home.config.secrets.mask(&reason).into_owned());
        let ran_dry = done.exit == Some(Exit::Limit) && left.is_reached(usage.tokens(), usage.usd.unwrap_or(0.0));
        let was_cut = done.outcome != Outcome::Success && (ran_dry || done.exit == Some(Exit::Interrupted));
        let done = (!was_cut).then_some(done);
        self.batch.record(&row, &usage, done.as_ref().map(|done| (done, trajectory)))?;
        if let (Site::Workers(queue), Some(receipt)) = (&self.site, receipt) {
            self.stop.run_until_cancelled(queue.close(receipt)).await;
        }
        Ok(Ran { row, usage, done })
    }

    async fn perform(&self, row: &mut Row, left: Total) -> Result<Option<(TaskResult, Option<Receipt>)>> {
        let folder = self.batch.folder_of(row);
        let task = std::mem::take(&mut row.task);
        let place = folder.clone();
        let task = blocking(move || folder::prepare(&place, &task).map(|()| task)).await?;
        let limits = Limits { tokens: left.tokens, usd: left.usd, ..self.limits };
        let work = Assignment { limits, ..self.planned.work(task, row.arm == Some(true)) };
        match &self.site {
            Site::Here(workshop) => {
                let bench = workshop.bench(&work.skills).await?;
                Ok(Some((bench.perform(&work, &folder, &self.stop).await?, None)))
            }
            Site::Workers(queue) => self.send(queue, row, &work, &folder).await,
        }
    }

    /// The ticket is on record before the task is sent, so that after a kill the same result is waited for.
    async fn send(
        &self,
        queue: &Queue,
        row: &Row,
        work: &Assignment,
        folder: &Path,
    ) -> Result<Option<(TaskResult, Option<Receipt>)>> {
        let mut earlier = row.ticket.clone();
        while !self.stop.is_cancelled() {
            let ticket = earlier.take().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
            self.batch.set_ticket(row, &ticket)?;
            if let Some((done, receipt)) = queue.run(&ticket, work, folder, &self.stop).await? {
                return Ok(Some((done, Some(receipt))));
            }
        }
        Ok(None)
    }
}
