//! `habitus worker`: doing what the queue hands out, with this machine's model, keys and sandbox.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use habitus_sandbox as sandbox;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Workshop;
use super::bench::Bench;
use crate::home::OpenHome;
use crate::workers::{Claim, Inbox, Outcome, TaskResult, blocking};

pub struct Worker {
    pub home: OpenHome,
    pub name: String,
    pub workshop: Workshop,
    pub inbox: Inbox,
    /// It takes no more tasks.
    pub closing: CancellationToken,
    /// It gives back those that it has.
    pub stop: CancellationToken,
    pub tell: fn(String),
}

/// A task's folder on this machine. It keeps the bench that it lies in.
struct Desk {
    folder: PathBuf,
    bench: Arc<Bench>,
}

impl Drop for Desk {
    fn drop(&mut self) {
        sandbox::remove_folder(&self.folder);
    }
}

/// 1, 2, 4… seconds, and at most about a minute.
fn back_off(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(6))
}

impl Worker {
    /// Works until it is told to close, and gives the number of results that it handed in.
    pub async fn serve(self, parallel: usize) -> Result<u64> {
        let worker = Arc::new(self);
        let slots: JoinSet<_> = (0..parallel).map(|_| worker.clone().slot()).collect();
        slots.join_all().await.into_iter().sum()
    }

    async fn slot(self: Arc<Self>) -> Result<u64> {
        let _others_follow = self.closing.clone().drop_guard();
        let mut handed_in = 0;
        let mut errors = 0;
        while let Some(claim) = self.closing.run_until_cancelled(self.inbox.next()).await.transpose()? {
            let unwanted = CancellationToken::new();
            let handled = tokio::select! {
                biased;
                () = self.stop.cancelled() => {
                    claim.give_back(Duration::ZERO).await;
                    break;
                }
                handled = self.handle(&claim, &unwanted) => handled,
                never = claim.keep(|| unwanted.cancel()) => match never {},
            };
            match handled {
                Ok(was_needed) => {
                    handed_in = handed_in + u64::from(was_needed);
                    errors = 0;
                }
                // The fault may be this worker's, such as a wrong key, so it leaves the queue to the others for a while.
                Err(error) => {
                    (self.tell)(
                        self.home.config.secrets.mask(&format!("Task {} failed: {error:#}", claim.ticket)).into_owned(),
                    );
                    errors += 1;
                    self.closing.run_until_cancelled(tokio::time::sleep(back_off(errors))).await;
                }
            }
        }
        Ok(handed_in)
    }

    /// Says whether it handed a result in.
    async fn handle(&self, claim: &Claim, unwanted: &CancellationToken) -> Result<bool> {
        let attempts = u32::from(self.home.config.settings.workers.attempts.get());
        if !claim.is_wanted().await? {
            claim.finish().await;
            return Ok(false);
        }
        let outcome = match claim.attempt > attempts {
            true => Err(anyhow!("its worker died, left or fell silent")),
            false => AssertUnwindSafe(self.perform(claim, unwanted))
                .catch_unwind()
                .await
                .unwrap_or_else(|_| Err(anyhow!("the task crashed, which is a bug"))),
        };
        if unwanted.is_cancelled() {
            claim.finish().await;
            return Ok(false);
        }
        let (mut done, desk) =
            outcome.map_or_else(|error| (TaskResult::error(&error), None), |(done, desk)| (done, Some(desk)));
        done.worker = Some(self.name.clone());
        if done.outcome != Outcome::Error {
            return claim.hand_in(done, desk.as_ref().map(|desk| &*desk.folder)).await.map(|()| true);
        }
        let reason = self.home.config.secrets.mask(&done.reason.take().unwrap_or_default()).into_owned();
        if claim.attempt < attempts {
            claim.give_back(back_off(claim.attempt)).await;
        } else {
            done.reason = Some(format!("set aside after attempt {attempts}: {reason}"));
            claim.hand_in(done, desk.as_ref().map(|desk| &*desk.folder)).await?;
        }
        Err(anyhow!(reason))
    }

    async fn perform(&self, claim: &Claim, stop: &CancellationToken) -> Result<(TaskResult, Desk)> {
        let (work, files) = claim.open().await?;
        let bench = self.workshop.bench(&work.skills).await?;
        let desk = Desk { folder: bench.private_folder(), bench };
        std::fs::create_dir_all(&desk.folder)?;
        if let Some(files) = files {
            let folder = desk.folder.clone();
            blocking(move || files.unpack(&folder)).await?;
        }
        let mut done = desk.bench.perform(&work, &desk.folder, stop).await?;
        // At home the folder is somewhere else, and an attachment must still be found.
        done.answer = done.answer.replace(&format!("{}/", desk.folder.display()), "");
        Ok((done, desk))
    }
}
