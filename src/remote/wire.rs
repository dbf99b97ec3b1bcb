//! What the two ends say, one JSON value to a WebSocket message. It is private, so their versions must be equal.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::query::Query;
use crate::protocol::{Command, Event, SessionOptions, SlashCommand};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const VERSION_HEADER: &str = "x-habitus-version";

/// Above the largest piped input, escaped as JSON.
const LARGEST_MESSAGE: usize = 160 << 20;
/// Reverse proxies close a connection that is silent for a minute.
const HEARTBEAT: Duration = Duration::from_secs(25);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const QUEUED: usize = 16;
const CHUNK_BYTES: usize = 64 << 10;

/// To the daemon. A connection starts with one of the first three.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToDaemon {
    /// An empty `workdir` means the daemon's workspace.
    Attach(Box<SessionOptions>),
    Ask(Query),
    /// A command line, without the program's name.
    Run(Vec<String>),
    Command(Command),
    Stdin(Chunk),
    /// No more commands or input will come.
    End,
}

/// From the daemon.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FromDaemon {
    Answer(serde_json::Value),
    Declined(String),
    /// Sent when a session opens, and whenever they change.
    SlashCommands(Vec<SlashCommand>),
    Event(Event),
    Stdout(Chunk),
    Stderr(Chunk),
    /// A command's exit status, or 0 when a session closes in good order.
    Ended(u8),
}

/// Bytes, in base64.
#[derive(Deserialize, Serialize)]
pub struct Chunk(String);

impl Chunk {
    pub fn of(bytes: &[u8]) -> Self {
        Self(BASE64_STANDARD.encode(bytes))
    }

    pub fn bytes(&self) -> anyhow::Result<Vec<u8>> {
        Ok(BASE64_STANDARD.decode(&self.0)?)
    }
}

/// Sends all that `source` gives, until either side ends.
pub async fn forward<T>(mut source: impl AsyncRead + Unpin, wrap: fn(Chunk) -> T, sink: &mpsc::Sender<T>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    while let Ok(count @ 1..) = source.read(&mut buffer).await {
        if sink.send(wrap(Chunk::of(&buffer[..count]))).await.is_err() {
            break;
        }
    }
}

pub struct Connection<Out, In> {
    /// Dropping it closes the connection, once all that was sent has been read.
    pub outgoing: mpsc::Sender<Out>,
    pub incoming: mpsc::Receiver<In>,
}

/// Takes over an upgraded connection.
pub async fn open<Out, In>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    role: Role,
) -> Connection<Out, In>
where
    Out: Serialize + Send + 'static,
    In: DeserializeOwned + Send + 'static,
{
    let limits =
        WebSocketConfig::default().max_message_size(Some(LARGEST_MESSAGE)).max_frame_size(Some(LARGEST_MESSAGE));
    let (mut sink, mut source) = WebSocketStream::from_raw_socket(stream, role, Some(limits)).await.split();
    let (sender, mut outgoing) = mpsc::channel::<Out>(QUEUED);
    let (incoming, receiver) = mpsc::channel(QUEUED);
    let write = async move {
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        loop {
            let message = tokio::select! {
                next = outgoing.recv() => match next {
                    Some(value) => Message::text(serde_json::to_string(&value)?),
                    None => break,
                },
                _ = heartbeat.tick() => Message::Ping(Default::default()),
            };
            sink.send(message).await?;
        }
        anyhow::Ok(sink.close().await?)
    };
    let read = async move {
        while let Some(message) = timeout(LONGEST_SILENCE, source.next()).await? {
            if let Message::Text(text) = message? {
                let value: In = serde_json::from_str(&text)?;
                // Whoever has stopped listening still waits for the other end to close.
                let _ = incoming.send(value).await;
            }
        }
        anyhow::Ok(())
    };
    tokio::spawn(async move {
        // A failed write, such as a ping after the other end has closed, must not lose what is still to be read.
        let write = async {
            if let Err(error) = write.await {
                tracing::debug!("remote connection: {error:#}");
            }
            std::future::pending().await
        };
        let outcome: anyhow::Result<()> = tokio::select! { outcome = read => outcome, never = write => never };
        if let Err(error) = outcome {
            tracing::debug!("remote connection: {error:#}");
        }
    });
    Connection { outgoing: sender, incoming: receiver }
}
