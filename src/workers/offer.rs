//! The home's side: offering work, and fetching its result.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::claim::CONSUMER;
use super::queue::{Envelope, Lane, PARTING, Parcel};
use super::{Assignment, Pack, Queue, TaskResult, blocking};

/// How often a result is looked for although no bell has rung.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

/// A result stays on the server until its receipt is handed in.
pub struct Receipt {
    ticket: String,
    object: Option<String>,
}

impl Queue {
    /// Has a worker do the work in a copy of `folder`, which then takes its place. Called again with the same ticket, as
    /// after a crash, it waits for the same result. `None` if the work was withdrawn: by `stop`, or earlier.
    pub async fn run(
        &self,
        ticket: &str,
        work: &Assignment,
        folder: &Path,
        stop: &CancellationToken,
    ) -> Result<Option<(TaskResult, Receipt)>> {
        if let Some(outcome) = stop.run_until_cancelled(self.await_result(ticket, work, folder)).await {
            return outcome;
        }
        // A result that is there already stays, for whoever comes back with this ticket.
        let _ = tokio::time::timeout(PARTING, self.put_first(Lane::Results, ticket, &Envelope(Vec::new()))).await;
        Ok(None)
    }

    async fn await_result(
        &self,
        ticket: &str,
        work: &Assignment,
        folder: &Path,
    ) -> Result<Option<(TaskResult, Receipt)>> {
        let mut bell = self.client.subscribe(self.bell(ticket)).await?;
        let mut has_rung = false;
        loop {
            let reconnected = self.reconnected();
            // A task leaves its stream only after its result is in the other, so in this order one of them is seen.
            let is_queued = has_rung || self.patiently(|| self.look(Lane::Tasks, ticket)).await?.is_some();
            match self.patiently(|| self.look(Lane::Results, ticket)).await? {
                Some(closed) if closed.0.is_empty() => return Ok(None),
                Some(result) => {
                    let receipt = Receipt { ticket: ticket.to_owned(), object: result.object() };
                    return Ok(Some((self.bring_home(&result, folder).await?, receipt)));
                }
                None if is_queued => {}
                None => self.submit(ticket, work, folder).await?,
            }
            has_rung = tokio::select! {
                Some(_) = bell.next() => true,
                () = reconnected => false,
                () = tokio::time::sleep(LOOK_AGAIN) => false,
            };
        }
    }

    async fn submit(&self, ticket: &str, work: &Assignment, folder: &Path) -> Result<()> {
        let _hand = self.hands.acquire().await?;
        let folder = folder.to_owned();
        let envelope = self.seal(work, blocking(move || Pack::of_folder(&folder)).await?).await?;
        self.patiently(|| self.put_first(Lane::Tasks, ticket, &envelope)).await
    }

    async fn bring_home(&self, result: &Envelope, folder: &Path) -> Result<TaskResult> {
        let _hand = self.hands.acquire().await?;
        let Parcel::<TaskResult> { content: mut done, folder: pack, .. } = self.unseal(result).await?;
        if done.exit.is_some() && done.files_lost.is_none() {
            let folder = folder.to_owned();
            done.files_lost = blocking(move || replace(&folder, pack)).await.err().map(|error| format!("{error:#}"));
        }
        Ok(done)
    }

    /// Says that the result has been recorded.
    pub async fn close(&self, Receipt { ticket, object }: Receipt) {
        if self.is_connected() && self.blank(&ticket).await.is_ok() {
            self.discard(object).await;
        }
    }

    /// Whether any worker is waiting for a task or working on one.
    pub async fn has_workers(&self) -> bool {
        let Ok(stream) = self.jetstream.get_stream_no_info(self.stream(Lane::Tasks)).await else { return false };
        stream.consumer_info(CONSUMER).await.is_ok_and(|info| info.num_waiting + info.num_ack_pending > 0)
    }
}

/// The old files go only once the new ones are whole.
fn replace(folder: &Path, pack: Option<Pack>) -> Result<()> {
    if pack.is_none() && folder.read_dir()?.next().is_none() {
        return Ok(());
    }
    let scratch =
        tempfile::Builder::new().prefix(".habitus-").tempdir_in(folder.parent().context("it has no parent")?)?;
    let new = scratch.path().join("new");
    fs::create_dir(&new)?;
    pack.map_or(Ok(()), |pack| pack.unpack(&new))?;
    fs::rename(folder, scratch.path().join("old"))?;
    Ok(fs::rename(new, folder)?)
}
