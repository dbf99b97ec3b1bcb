//! A worker's side: claiming a task, keeping the claim, and handing in the result.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::{AckKind, Message};
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::queue::{StoredMessage, Stream};
use super::{Assignment, Queue, Tarball, TaskResult, Ticket, on_blocking_thread};

pub(super) const CONSUMER: &str = "workers";
const LONGEST_PULL: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// Where a worker gets its tasks. Cheap to clone.
#[derive(Clone)]
pub struct TaskConsumer {
    queue: Queue,
    consumer: PullConsumer,
}

/// A task that the server has given to this worker.
pub struct Claim {
    queue: Queue,
    message: Message,
    pub ticket: Ticket,
    /// 1 the first time that any worker is given it.
    pub attempt: u32,
}

impl Queue {
    fn claim_time(&self) -> Duration {
        Duration::from_secs(self.config.settings.workers.claim_seconds.get().into())
    }

    async fn create_consumer(&self) -> Result<PullConsumer> {
        // Workers count the attempts themselves, since the server would drop a task without a word.
        let config = pull::Config {
            durable_name: Some(CONSUMER.to_owned()),
            ack_policy: AckPolicy::Explicit,
            ack_wait: self.claim_time(),
            max_deliver: -1,
            max_ack_pending: -1,
            max_waiting: 100_000,
            ..pull::Config::default()
        };
        Ok(self.jetstream.create_consumer_on_stream(config, self.stream_name(Stream::Tasks)).await?)
    }

    pub async fn consume_tasks(&self) -> Result<TaskConsumer> {
        Ok(TaskConsumer { consumer: self.with_retries(|| self.create_consumer()).await?, queue: self.clone() })
    }
}

impl TaskConsumer {
    /// Waits for a task. It asks for just one, so that none is held while other workers are idle.
    pub async fn next(&self) -> Result<Claim> {
        // A pull that gives nothing may mean that the server has lost the consumer.
        let mut last_pull_was_empty = false;
        loop {
            if last_pull_was_empty || !self.queue.is_connected() {
                self.queue.with_retries(|| self.queue.create_consumer()).await?;
            }
            let pull = async {
                let mut messages = self.consumer.batch().max_messages(1).expires(LONGEST_PULL).messages().await.ok()?;
                messages.next().await?.ok()
            };
            let pulled = tokio::select! {
                biased;
                pulled = pull => pulled,
                () = self.queue.reconnected() => None,
            };
            if let Some(message) = pulled {
                let ticket = Ticket(message.subject.rsplit('.').next().unwrap_or_default().to_owned());
                let attempt = message.info().map_err(|error| anyhow!(error))?.delivered.try_into()?;
                return Ok(Claim { queue: self.queue.clone(), message, ticket, attempt });
            }
            if last_pull_was_empty {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            last_pull_was_empty = true;
        }
    }
}

impl Claim {
    fn stored(&self) -> StoredMessage {
        StoredMessage(self.message.payload.to_vec())
    }

    /// False once it has a result or has been withdrawn.
    pub async fn is_wanted(&self) -> Result<bool> {
        Ok(self.queue.with_retries(|| self.queue.message_for(Stream::Results, &self.ticket)).await?.is_none())
    }

    /// The work, and the files that it starts with.
    pub async fn open(&self) -> Result<(Assignment, Option<Tarball>)> {
        let payload = self.queue.decode(&self.stored()).await?;
        Ok((payload.content, payload.folder))
    }

    /// Reports progress for as long as it is polled, and cancels `unwanted` if the work has become pointless.
    pub async fn keep_alive(&self, unwanted: &CancellationToken) -> std::convert::Infallible {
        let interval = (self.queue.claim_time() / 4).min(LONGEST_SILENCE);
        loop {
            tokio::select! {
                () = tokio::time::sleep(interval) => {}
                () = self.queue.reconnected() => {}
            }
            if self.queue.is_connected() {
                let _ = self.message.ack_with(AckKind::Progress).await;
                let result =
                    tokio::time::timeout(interval, self.queue.message_for(Stream::Results, &self.ticket)).await;
                if matches!(result, Ok(Ok(Some(_)))) {
                    unwanted.cancel();
                }
            }
        }
    }

    /// Of two workers that hand one task in, the first counts.
    pub async fn hand_in(&self, mut result: TaskResult, folder: Option<&Path>) -> Result<()> {
        let queue = &self.queue;
        let _permit = queue.transfers.acquire().await?;
        let mut files = None;
        if let Some(folder) = folder.map(Path::to_owned) {
            match on_blocking_thread(move || Tarball::of_folder(&folder)).await {
                Ok(tarball) => files = tarball,
                Err(error) => result.files_lost = Some(format!("{error:#}")),
            }
        }
        let stored = queue.encode(&result, files).await?;
        queue.with_retries(|| queue.publish_once(Stream::Results, &self.ticket, &stored)).await?;
        queue.client.publish(queue.notification_subject(&self.ticket), Vec::new().into()).await?;
        self.finish().await;
        Ok(())
    }

    /// Takes it off the queue. If this is lost, the next worker finds that it is not wanted.
    pub async fn finish(&self) {
        let _ = self.message.ack().await;
        self.queue.delete_object(self.stored().object_name()).await;
    }

    /// Leaves it for any worker to try after `delay`.
    pub async fn give_back(&self, delay: Duration) {
        let _ = self.message.ack_with(AckKind::Nak(Some(delay).filter(|delay| !delay.is_zero()))).await;
    }
}
