//! Working through the queue, within the outer loop's own budget.

use anyhow::Result;
use habitus_config::{Config, clip, clock};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::budget::OverBudget;
use super::queue::{self, Claim, Queued, Task};
use super::{Curator, HabitFormation, Sweep, review, snapshot};
use crate::agent::Meter;
use crate::home::OpenHome;
use crate::link::Link;
use crate::protocol::Event;

/// Reviews that other processes left, done at one go. A long backlog must not keep `run` from exiting.
const MOST_INHERITED: usize = 3;
const BUDGET_RECHECK_MS: i64 = 3_600_000;
const LONGEST_NEWS: usize = 600;

/// Says what was learned, in one line.
pub fn tell(config: &Config, link: &Link, mut news: Vec<String>) {
    news.retain(|item| !item.is_empty());
    if !news.is_empty() {
        let mut text = clip::line(&config.secrets.mask(&news.join("; ")), LONGEST_NEWS);
        if let Some(first) = text.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        tracing::info!("learning: {text}");
        link.emit(Event::Learned { text });
    }
}

/// Does the learning that is due, and tells `link` what came of it with `Event::Learned`.
/// With nothing due it makes no model call. What `cancel` cuts short stays queued.
pub async fn work_due(
    home: &OpenHome,
    meter: &Meter,
    habits: &dyn HabitFormation,
    link: &Link,
    cancel: &CancellationToken,
) -> Result<()> {
    if !home.config.settings.learning.enabled {
        return Ok(());
    }
    let mut inherited = 0;
    let is_optional = |task: &Queued| matches!(task.task, Task::Review { .. }) && !task.is_ours();
    while let Some(claim) = queue::claim(home, |task| inherited < MOST_INHERITED || !is_optional(task))? {
        inherited += usize::from(is_optional(&claim.queued));
        match cancel.run_until_cancelled(perform(home, meter, habits, &claim.queued, cancel)).await {
            Some(outcome) if !cancel.is_cancelled() => conclude(home, link, claim, outcome)?,
            _ => return claim.put_off(home, 0, "it was interrupted"),
        }
    }
    if snapshot::any_kept(&home.config) {
        block_in_place(|| snapshot::clear_old(home))?;
    }
    let curator = Curator::new(home, None);
    if curator.sweep_is_due()?
        && let Some(report) = cancel.run_until_cancelled(curator.sweep(meter, Sweep::Weekly)).await
    {
        tell(&home.config, link, report?.and_then(|report| report.headline()).into_iter().collect());
    }
    Ok(())
}

async fn perform(
    home: &OpenHome,
    meter: &Meter,
    habits: &dyn HabitFormation,
    queued: &Queued,
    cancel: &CancellationToken,
) -> Result<Vec<String>> {
    let session = home.journal.newest_in_lineage(queued.lineage)?;
    match &queued.task {
        Task::Check => Curator::of(home, &session).check_turn(&session, queued.turn).await,
        Task::Habit => habits.advance(home, meter, &session, queued.turn, cancel).await,
        Task::Review { trigger, note } => {
            review::run(home, meter, &session, review::Cause { turn: queued.turn, trigger: *trigger, note }, cancel)
                .await
        }
    }
}

fn conclude(home: &OpenHome, link: &Link, claim: Claim, outcome: Result<Vec<String>>) -> Result<()> {
    let error = match outcome {
        Ok(news) => {
            claim.finish(&home.db)?;
            tell(&home.config, link, news);
            return Ok(());
        }
        Err(error) => error,
    };
    let reason = home.config.secrets.mask(&format!("{error:#}")).into_owned();
    let what = if matches!(claim.queued.task, Task::Check) { "A skill's check" } else { "The review" };
    tracing::warn!(session = claim.queued.session, "{what} did not finish: {reason}");
    if error.is::<OverBudget>() {
        if claim.queued.error.is_none() {
            link.notice(format!("{what} is put off: {reason}"));
        }
        return claim.put_off(home, clock::now_ms() + BUDGET_RECHECK_MS, &reason);
    }
    let fate = if claim.fail(home, &reason)? { "will be tried again later" } else { "was given up" };
    link.notice(format!("{what} {fate}: {reason}"));
    Ok(())
}
