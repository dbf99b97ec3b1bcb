//! The streams, and the steps on them that homes and workers share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::connection::State;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{Config, LastRawMessageErrorKind, RetentionPolicy};
use async_nats::{Client, jetstream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::sync::{Semaphore, watch};

use super::{Pack, blocking, connect};
use crate::home::OpenHome;

/// Of the messages. It changes when an older Habitus would misread one.
const FORMAT: u32 = 1;
/// How long the server keeps what nobody fetches.
const KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
/// A longer message goes to the object store.
const LONGEST_INLINE: usize = 256 << 10;
const LONGEST_MESSAGE: usize = 256 << 20;
/// Messages with their files in memory at one time.
const HANDLED_AT_ONCE: usize = 8;
/// Tries of one step on a server that is there.
const TRIES: u32 = 8;
/// How long a process that is leaving waits for the server.
pub(super) const PARTING: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub(super) enum Lane {
    Tasks,
    /// An empty message here says that the ticket is closed.
    Results,
}

impl Lane {
    fn name(self) -> &'static str {
        ["tasks", "results"][self as usize]
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Parcel<T> {
    format: u32,
    pub content: T,
    pub folder: Option<Pack>,
}

/// A message as a stream holds it: a parcel's JSON, or the name of an object that has that.
pub(super) struct Envelope(pub Vec<u8>);

impl Envelope {
    pub fn object(&self) -> Option<String> {
        self.0.starts_with(b"\"").then(|| serde_json::from_slice(&self.0).ok())?
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Queue {
    pub(super) home: OpenHome,
    pub(super) client: Client,
    pub(super) jetstream: jetstream::Context,
    connections: watch::Receiver<()>,
    pub(super) hands: Arc<Semaphore>,
}

impl Queue {
    /// Connects, and makes the streams if they are not there.
    pub async fn open(home: &OpenHome) -> Result<Self> {
        let (client, connections) = connect::connect(&home.config).await?;
        ensure!(client.server_info().jetstream, "the NATS server has JetStream off; start it with `nats-server -js`");
        let jetstream = jetstream::new(client.clone());
        let hands = Arc::new(Semaphore::new(HANDLED_AT_ONCE));
        let queue = Self { home: home.clone(), client, jetstream, connections, hands };
        queue.declare().await.map_err(|error| {
            anyhow!(
                "cannot make the queue in NATS ({error}); check that this user may use JetStream, and workers.replicas"
            )
        })?;
        Ok(queue)
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// Sends what is still on its way out, unless the server is gone.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(PARTING, self.client.flush()).await;
    }

    /// The name of a stream or a bucket.
    pub(super) fn named(&self, what: &str) -> String {
        format!("{}_{what}", self.home.config.settings.workers.queue.0)
    }

    pub(super) fn stream(&self, lane: Lane) -> String {
        self.named(lane.name())
    }

    fn subject(&self, part: &str, ticket: &str) -> String {
        format!("{}.{part}.{ticket}", self.home.config.settings.workers.queue.0)
    }

    /// Where a worker says that a result is there. Nothing depends on its being heard.
    pub(super) fn bell(&self, ticket: &str) -> String {
        self.subject("done", ticket)
    }

    async fn declare(&self) -> Result<()> {
        let num_replicas = self.home.config.settings.workers.replicas.get().into();
        for (lane, retention, max_messages_per_subject) in
            [(Lane::Tasks, RetentionPolicy::WorkQueue, -1), (Lane::Results, RetentionPolicy::Limits, 1)]
        {
            let name = self.stream(lane);
            let subjects = vec![self.subject(lane.name(), "*")];
            let config = Config {
                name,
                subjects,
                retention,
                max_messages_per_subject,
                max_age: KEPT,
                num_replicas,
                ..Config::default()
            };
            self.jetstream.get_or_create_stream(config).await?;
        }
        let bucket = self.named("files");
        if self.jetstream.get_object_store(&bucket).await.is_err() {
            let config = jetstream::object_store::Config { bucket, max_age: KEPT, num_replicas, ..Default::default() };
            self.jetstream.create_object_store(config).await?;
        }
        Ok(())
    }

    /// Ends when the connection has next been made anew, counting from this call.
    pub(super) fn reconnected(&self) -> impl Future<Output = ()> + use<> {
        let mut connections = self.connections.clone();
        connections.mark_unchanged();
        async move {
            if connections.changed().await.is_err() {
                std::future::pending().await
            }
        }
    }

    /// Takes a step that is safe to repeat. It outwaits a server that is away, and gives up on one that refuses.
    pub(super) async fn patiently<T, F: Future<Output = Result<T>>>(&self, step: impl Fn() -> F) -> Result<T> {
        let mut failures = 0;
        loop {
            while !self.is_connected() {
                tokio::time::sleep(PAUSE).await;
            }
            let error = tokio::select! {
                () = self.reconnected() => continue,
                outcome = step() => match outcome {
                    Ok(value) => return Ok(value),
                    Err(error) => error,
                },
            };
            if self.is_connected() {
                failures += 1;
                ensure!(failures < TRIES, "the NATS server keeps refusing: {error}");
                tokio::time::sleep(PAUSE * failures).await;
                // It may have come back without its data.
                let _ = self.declare().await;
            }
        }
    }

    pub(super) async fn look(&self, lane: Lane, ticket: &str) -> Result<Option<Envelope>> {
        let stream = self.jetstream.get_stream_no_info(self.stream(lane)).await?;
        match stream.get_last_raw_message_by_subject(&self.subject(lane.name(), ticket)).await {
            Ok(message) => Ok(Some(Envelope(message.payload.into()))),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Does nothing if the ticket's place is taken.
    pub(super) async fn put_first(&self, lane: Lane, ticket: &str, envelope: &Envelope) -> Result<()> {
        let message = PublishMessage::build().payload(envelope.0.clone().into()).expected_last_subject_sequence(0);
        match self.jetstream.send_publish(self.subject(lane.name(), ticket), message).await?.await {
            Err(error) if error.kind() != PublishErrorKind::WrongLastSequence => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Takes a result's place, which frees its room and still tells workers that the task is done.
    pub(super) async fn blank(&self, ticket: &str) -> Result<()> {
        let subject = self.subject(Lane::Results.name(), ticket);
        Ok(self.jetstream.publish(subject, Vec::new().into()).await?.await.map(drop)?)
    }

    pub(super) async fn seal(&self, content: &impl Serialize, folder: Option<Pack>) -> Result<Envelope> {
        let json = serde_json::to_string(&Parcel { format: FORMAT, content, folder })?;
        if json.len() <= LONGEST_INLINE.min(self.client.max_payload() / 2) {
            return Ok(Envelope(json.into()));
        }
        ensure!(json.len() <= LONGEST_MESSAGE, "a task or its result holds at most {} MiB", LONGEST_MESSAGE >> 20);
        let name = uuid::Uuid::new_v4().simple().to_string();
        let store = || async {
            let objects = self.jetstream.get_object_store(self.named("files")).await?;
            let chunk_size = Some((self.client.max_payload() / 2).min(128 << 10));
            let object =
                jetstream::object_store::ObjectMetadata { name: name.clone(), chunk_size, ..Default::default() };
            Ok(objects.put(object, &mut json.as_bytes()).await?)
        };
        self.patiently(store).await?;
        Ok(Envelope(serde_json::to_vec(&name)?))
    }

    /// What this home knows to be secret is masked, since the sender may not have known.
    pub(super) async fn unseal<T: DeserializeOwned + Send + 'static>(&self, envelope: &Envelope) -> Result<Parcel<T>> {
        let json = match envelope.object() {
            Some(name) => self.patiently(|| self.fetch(&name)).await?,
            None => envelope.0.clone(),
        };
        let secrets = self.home.config.secrets.clone();
        let read = move || anyhow::Ok(serde_json::from_str::<Parcel<T>>(&secrets.mask(str::from_utf8(&json)?))?);
        let misfit = "cannot read the message; run the same version of Habitus at home and on the workers";
        let parcel = blocking(read).await.context(misfit)?;
        ensure!(parcel.format == FORMAT, misfit);
        Ok(parcel)
    }

    async fn fetch(&self, name: &str) -> Result<Vec<u8>> {
        let object = self.jetstream.get_object_store(self.named("files")).await?.get(name).await?;
        let mut object = object.take(LONGEST_MESSAGE as u64);
        let mut bytes = Vec::new();
        // An object that is removed while it is read just stops coming.
        while tokio::time::timeout(Duration::from_secs(30), object.read_buf(&mut bytes)).await?? > 0 {}
        Ok(bytes)
    }

    /// Removes a message's object. One that is missed expires.
    pub(super) async fn discard(&self, object: Option<String>) {
        if let Some(name) = object.filter(|_| self.is_connected())
            && let Ok(objects) = self.jetstream.get_object_store(self.named("files")).await
        {
            let _ = objects.delete(name).await;
        }
    }
}
