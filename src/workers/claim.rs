//! A worker's side: claiming a task, keeping the claim, and handing in the result.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::{AckKind, Message};
use futures_util::StreamExt;

use super::queue::{Envelope, Lane};
use super::{Assignment, Pack, Queue, TaskResult, blocking};

pub(super) const CONSUMER: &str = "workers";
const LONGEST_PULL: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// Where a worker gets its tasks. Cheap to clone.
#[derive(Clone)]
pub struct Inbox {
    queue: Queue,
    consumer: PullConsumer,
}

pub struct Claim {
    queue: Queue,
    message: Message,
    pub ticket: String,
    /// 1 the first time that any worker is given it.
    pub attempt: u32,
}

impl Queue {
    fn claim_time(&self) -> Duration {
        Duration::from_secs(self.home.config.settings.workers.claim_seconds.get().into())
    }

    async fn join(&self) -> Result<PullConsumer> {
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
        Ok(self.jetstream.create_consumer_on_stream(config, self.stream(Lane::Tasks)).await?)
    }

    pub async fn inbox(&self) -> Result<Inbox> {
        Ok(Inbox { consumer: self.patiently(|| self.join()).await?, queue: self.clone() })
    }
}

impl Inbox {
    /// Waits for a task. It asks for just one, so that none is held while other workers are idle.
    pub async fn next(&self) -> Result<Claim> {
        let mut is_unsure = false;
        loop {
            if is_unsure || !self.queue.is_connected() {
                self.queue.patiently(|| self.queue.join()).await?;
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
                let ticket = message.subject.rsplit('.').next().unwrap_or_default().to_owned();
                let attempt = message.info().map_err(|error| anyhow!(error))?.delivered.try_into()?;
                return Ok(Claim { queue: self.queue.clone(), message, ticket, attempt });
            }
            if std::mem::replace(&mut is_unsure, true) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

impl Claim {
    fn envelope(&self) -> Envelope {
        Envelope(self.message.payload.to_vec())
    }

    /// False once it has a result or has been withdrawn.
    pub async fn is_wanted(&self) -> Result<bool> {
        Ok(self.queue.patiently(|| self.queue.look(Lane::Results, &self.ticket)).await?.is_none())
    }

    /// The work, and the files that it starts with.
    pub async fn open(&self) -> Result<(Assignment, Option<Pack>)> {
        let parcel = self.queue.unseal(&self.envelope()).await?;
        Ok((parcel.content, parcel.folder))
    }

    /// Reports progress for as long as it is polled, and calls `unwanted` if the work has become pointless.
    pub async fn keep(&self, unwanted: impl Fn()) -> std::convert::Infallible {
        let beat = (self.queue.claim_time() / 4).min(LONGEST_SILENCE);
        loop {
            tokio::select! {
                () = tokio::time::sleep(beat) => {}
                () = self.queue.reconnected() => {}
            }
            if self.queue.is_connected() {
                let _ = self.message.ack_with(AckKind::Progress).await;
                let result = tokio::time::timeout(beat, self.queue.look(Lane::Results, &self.ticket)).await;
                if matches!(result, Ok(Ok(Some(_)))) {
                    unwanted();
                }
            }
        }
    }

    /// Of two workers that hand one task in, the first counts.
    pub async fn hand_in(&self, mut done: TaskResult, folder: Option<&Path>) -> Result<()> {
        let queue = &self.queue;
        let folder = folder.map(Path::to_owned);
        let _hand = queue.hands.acquire().await?;
        let packed = blocking(move || folder.map_or(Ok(None), |folder| Pack::of_folder(&folder))).await;
        done.files_lost = packed.as_ref().err().map(|error| format!("{error:#}"));
        let result = queue.seal(&done, packed.ok().flatten()).await?;
        queue.patiently(|| queue.put_first(Lane::Results, &self.ticket, &result)).await?;
        queue.client.publish(queue.bell(&self.ticket), Vec::new().into()).await?;
        self.finish().await;
        Ok(())
    }

    /// Takes it off the queue. If this is lost, the next worker finds that it is not wanted.
    pub async fn finish(&self) {
        let _ = self.message.ack().await;
        self.queue.discard(self.envelope().object()).await;
    }

    /// Leaves it for any worker to try after `delay`.
    pub async fn give_back(&self, delay: Duration) {
        let _ = self.message.ack_with(AckKind::Nak(Some(delay).filter(|delay| !delay.is_zero()))).await;
    }
}
