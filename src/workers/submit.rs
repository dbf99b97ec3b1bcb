//! The home's side: submitting an assignment, and fetching its result.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::claim::CONSUMER;
use super::queue::{Payload, SHUTDOWN_WAIT, StoredMessage, Stream};
use super::{Assignment, Queue, Tarball, TaskResult, Ticket, on_blocking_thread};

/// How often a result is looked for although no worker has sent word of it.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

/// A result stays on the server until its receipt is given to [`Queue::confirm`].
pub struct Receipt {
    ticket: Ticket,
    /// Its name in the object store, if it was too long for a message.
    object: Option<String>,
}

impl Queue {
    /// Has a worker do the work in a copy of `folder`, which then takes its place. Called again with the same ticket, as
    /// after a crash, it waits for the same result. `None` if the work was withdrawn: by `stop`, or earlier.
    pub async fn run(
        &self,
        ticket: &Ticket,
        assignment: &Assignment,
        folder: &Path,
        stop: &CancellationToken,
    ) -> Result<Option<(TaskResult, Receipt)>> {
        if let Some(outcome) = stop.run_until_cancelled(self.await_result(ticket, assignment, folder)).await {
            return outcome;
        }
        // A result that is there already stays, for whoever comes back with this ticket.
        let closed = StoredMessage::CLOSED;
        let _ = tokio::time::timeout(SHUTDOWN_WAIT, self.publish_once(Stream::Results, ticket, &closed)).await;
        Ok(None)
    }

    async fn await_result(
        &self,
        ticket: &Ticket,
        assignment: &Assignment,
        folder: &Path,
    ) -> Result<Option<(TaskResult, Receipt)>> {
        let mut notifications = self.client.subscribe(self.notification_subject(ticket)).await?;
        let mut was_notified = false;
        loop {
            let reconnected = self.reconnected();
            // A task leaves its stream only after its result is in the other, so in this order one of them is seen.
            let is_queued =
                was_notified || self.with_retries(|| self.message_for(Stream::Tasks, ticket)).await?.is_some();
            match self.with_retries(|| self.message_for(Stream::Results, ticket)).await? {
                Some(stored) if stored.is_closed() => return Ok(None),
                Some(stored) => {
                    let receipt = Receipt { ticket: ticket.clone(), object: stored.object_name() };
                    return Ok(Some((self.receive_result(&stored, folder).await?, receipt)));
                }
                None if is_queued => {}
                None => self.submit(ticket, assignment, folder).await?,
            }
            was_notified = tokio::select! {
                Some(_) = notifications.next() => true,
                () = reconnected => false,
                () = tokio::time::sleep(LOOK_AGAIN) => false,
            };
        }
    }

    async fn submit(&self, ticket: &Ticket, assignment: &Assignment, folder: &Path) -> Result<()> {
        let _permit = self.transfers.acquire().await?;
        let folder = folder.to_owned();
        let files = on_blocking_thread(move || Tarball::of_folder(&folder)).await?;
        let stored = self.encode(assignment, files).await?;
        self.with_retries(|| self.publish_once(Stream::Tasks, ticket, &stored)).await
    }

    async fn receive_result(&self, stored: &StoredMessage, folder: &Path) -> Result<TaskResult> {
        let _permit = self.transfers.acquire().await?;
        let Payload::<TaskResult> { content: mut result, folder: files, .. } = self.decode(stored).await?;
        let turn_ran = result.exit.is_some();
        if turn_ran && result.files_lost.is_none() {
            let folder = folder.to_owned();
            if let Err(error) = on_blocking_thread(move || replace_folder(&folder, files)).await {
                result.files_lost = Some(format!("{error:#}"));
            }
        }
        Ok(result)
    }

    /// Says that the result has been recorded, so that the server can drop it.
    pub async fn confirm(&self, Receipt { ticket, object }: Receipt) {
        if self.is_connected() && self.close_ticket(&ticket).await.is_ok() {
            self.delete_object(object).await;
        }
    }

    /// Whether any worker is waiting for a task or working on one.
    pub async fn has_workers(&self) -> bool {
        let Ok(stream) = self.jetstream.get_stream_no_info(self.stream_name(Stream::Tasks)).await else { return false };
        stream.consumer_info(CONSUMER).await.is_ok_and(|info| info.num_waiting + info.num_ack_pending > 0)
    }
}

/// The old files go only once the new ones are whole.
fn replace_folder(folder: &Path, files: Option<Tarball>) -> Result<()> {
    if files.is_none() && folder.read_dir()?.next().is_none() {
        return Ok(());
    }
    let parent = folder.parent().context("it has no parent")?;
    let scratch = tempfile::Builder::new().prefix(".habitus-").tempdir_in(parent)?;
    let new = scratch.path().join("new");
    fs::create_dir(&new)?;
    if let Some(files) = files {
        files.unpack(&new)?;
    }
    fs::rename(folder, scratch.path().join("old"))?;
    Ok(fs::rename(new, folder)?)
}
