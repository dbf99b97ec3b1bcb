//! Working through a batch's unfinished runs, here or on workers.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use habitus_config::Secrets;
use habitus_memory::journal::{Exit, Usage};
use serde::Serialize;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::run::Run;
use super::turn::catching_panics;
use super::{Batch, Counts, Planned, TaskHomes, TotalBudget, task_folder};
use crate::workers::{Assignment, Limits, Outcome, Queue, Receipt, TaskResult, Ticket, on_blocking_thread};

/// More errors in a row than this are an outage, or a wrong key, and would use up the whole file.
const ERRORS_IN_A_ROW: u32 = 10;
/// When no run has ended for this long, the runner looks for the cause.
const LONGEST_QUIET: Duration = Duration::from_secs(3);

/// Who does the runs.
pub enum Executor {
    ThisProcess(TaskHomes),
    Workers(Box<Queue>),
}

pub struct Runner {
    pub batch: Batch,
    pub planned: Planned,
    pub executor: Executor,
    pub parallel: usize,
    /// For each run.
    pub limits: Limits,
    pub budget: TotalBudget,
    pub secrets: Arc<Secrets>,
    pub stop: CancellationToken,
}

/// Why a batch stopped with runs still to do.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Budget,
    /// The budget is in dollars, and the model's price is unknown.
    Unpriced,
    Errors,
    Interrupted,
}

pub enum Progress<'a> {
    Finished { line: u32, name: &'a str, result: &'a TaskResult, counts: &'a Counts },
    Waiting(Awaited),
}

/// Nothing can happen until this is there.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    Server,
    Worker,
}

struct Attempt {
    run: Run,
    usage: Usage,
    /// `None` if it was cut short, and is still to do.
    result: Option<TaskResult>,
}

struct Performed {
    result: TaskResult,
    /// If a worker did it.
    receipt: Option<Receipt>,
}

impl Runner {
    /// `None` once every run has a result.
    pub async fn run(self: &Arc<Self>, mut show: impl FnMut(Progress)) -> Result<Option<StopReason>> {
        let mut counts = self.batch.counts()?;
        let mut spent = self.batch.spent()?;
        let mut running = JoinSet::new();
        let mut position = 0;
        let mut errors_in_a_row = 0;
        let mut stop_reason = None;
        let mut last_awaited = None;
        loop {
            while stop_reason.is_none()
                && !self.stop.is_cancelled()
                && running.len() < self.parallel
                && self.budget.has_room(&spent, running.len())
                && let Some(run) = self.batch.next_pending(position)?
            {
                position = run.position;
                running.spawn(self.clone().attempt(run, self.budget.left(&spent)));
            }
            let Ok(joined) = tokio::time::timeout(LONGEST_QUIET, running.join_next()).await else {
                let awaited = self.awaited().await;
                if awaited != last_awaited
                    && let Some(awaited) = awaited
                {
                    show(Progress::Waiting(awaited));
                }
                last_awaited = awaited;
                continue;
            };
            let Some(attempt) = joined else { break };
            let Attempt { run, usage, result } = attempt??;
            spent.add(&usage);
            if self.budget.usd.is_some() && usage.usd.is_none() {
                stop_reason = Some(StopReason::Unpriced);
            }
            let Some(result) = result else { continue };
            counts.finish_one(result.outcome);
            show(Progress::Finished { line: run.line, name: &run.folder_name, result: &result, counts: &counts });
            errors_in_a_row = if result.outcome == Outcome::Error { errors_in_a_row + 1 } else { 0 };
            if errors_in_a_row >= ERRORS_IN_A_ROW && stop_reason.is_none() {
                stop_reason = Some(StopReason::Errors);
            }
        }
        if let Executor::Workers(queue) = &self.executor {
            queue.flush().await;
        }
        Ok(if counts.pending == 0 {
            None
        } else if self.stop.is_cancelled() {
            Some(StopReason::Interrupted)
        } else {
            Some(stop_reason.unwrap_or(StopReason::Budget))
        })
    }

    async fn awaited(&self) -> Option<Awaited> {
        match &self.executor {
            Executor::Workers(queue) if !queue.is_connected() => Some(Awaited::Server),
            Executor::Workers(queue) if !queue.has_workers().await => Some(Awaited::Worker),
            _ => None,
        }
    }

    /// An error means that a result could not be recorded.
    async fn attempt(self: Arc<Self>, mut run: Run, left: TotalBudget) -> Result<Attempt> {
        let Performed { mut result, receipt } = match catching_panics(self.perform(&mut run, left)).await {
            Ok(Some(performed)) => performed,
            Err(error) if !self.stop.is_cancelled() => Performed { result: TaskResult::error(&error), receipt: None },
            // It keeps its ticket, since a result may have come just too late.
            _ => return Ok(Attempt { run, usage: Usage::default(), result: None }),
        };
        let usage = result.usage;
        let trajectory = result.trajectory.take();
        result.reason = result.reason.map(|reason| self.secrets.mask(&reason).into_owned());
        let result = if was_cut_short(&result, left) {
            self.batch.record_cut_short(&run, &usage)?;
            None
        } else {
            self.batch.record_finished(&run, &result, trajectory)?;
            Some(result)
        };
        if let (Executor::Workers(queue), Some(receipt)) = (&self.executor, receipt) {
            self.stop.run_until_cancelled(queue.confirm(receipt)).await;
        }
        Ok(Attempt { run, usage, result })
    }

    /// `None` if it was withdrawn from the workers.
    async fn perform(&self, run: &mut Run, left: TotalBudget) -> Result<Option<Performed>> {
        let folder = self.batch.folder.join(run.relative_folder());
        let limits = Limits { tokens: left.tokens, usd: left.usd, ..self.limits };
        let assignment = Assignment { limits, ..self.planned.assignment(&run.task, run.arm) };
        // The task's files may be large, so they are not kept once they have been written.
        let task = std::mem::take(&mut run.task);
        let to_prepare = folder.clone();
        on_blocking_thread(move || task_folder::prepare(&to_prepare, &task)).await?;
        match &self.executor {
            Executor::ThisProcess(homes) => {
                let home = homes.with_skills(&assignment.skills).await?;
                let result = home.perform(&assignment, &folder, &self.stop).await?;
                Ok(Some(Performed { result, receipt: None }))
            }
            Executor::Workers(queue) => self.submit(queue, run, &assignment, &folder).await,
        }
    }

    /// The ticket is on record before the task is sent, so that after a kill the same result is waited for.
    async fn submit(
        &self,
        queue: &Queue,
        run: &Run,
        assignment: &Assignment,
        folder: &Path,
    ) -> Result<Option<Performed>> {
        let mut ticket = run.ticket.clone().unwrap_or_else(Ticket::random);
        while !self.stop.is_cancelled() {
            self.batch.set_ticket(run, &ticket)?;
            if let Some((result, receipt)) = queue.run(&ticket, assignment, folder, &self.stop).await? {
                return Ok(Some(Performed { result, receipt: Some(receipt) }));
            }
            // A ticket that was withdrawn cannot be used again.
            ticket = Ticket::random();
        }
        Ok(None)
    }
}

/// Whether a stop, or the end of the batch's budget, kept the run from succeeding. That is no fault of the task's.
fn was_cut_short(result: &TaskResult, left: TotalBudget) -> bool {
    match result.exit {
        _ if result.outcome == Outcome::Success => false,
        Some(Exit::Interrupted) => true,
        Some(Exit::Limit) => left.is_reached(result.usage.tokens(), result.usage.usd.unwrap_or(0.0)),
        _ => false,
    }
}
