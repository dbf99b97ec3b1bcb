//! The Chrome DevTools Protocol: numbered calls and unasked events, over a pipe or a WebSocket.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use futures_util::{Sink, SinkExt, Stream, StreamExt, future};
use serde_json::{Value, json};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_util::codec::{AnyDelimiterCodec, Framed};

/// The WebSocket's own limit, for the pipe too.
const MESSAGE_LIMIT: usize = 64 << 20;
/// The session of the browser itself, as against one of its tabs or frames.
pub const BROWSER: &str = "";

/// The unanswered calls by id, each with its session; `None` once the connection has closed.
type Waiting = Option<HashMap<u64, (String, oneshot::Sender<Value>)>>;
pub type Events = mpsc::UnboundedReceiver<Value>;

/// Cheap to clone. The connection lasts as long as the tasks that it was given to run in.
#[derive(Clone)]
pub struct Cdp {
    outgoing: mpsc::UnboundedSender<String>,
    waiting: Arc<Mutex<Waiting>>,
    last_id: Arc<AtomicU64>,
}

impl Cdp {
    pub fn over_pipe(pipe: UnixStream, tasks: &mut JoinSet<()>) -> (Self, Events) {
        let codec = AnyDelimiterCodec::new_with_max_length(vec![0], vec![0], MESSAGE_LIMIT);
        let (sink, stream) = Framed::new(pipe, codec).split::<String>();
        Self::start(sink, stream.map(Result::ok), tasks)
    }

    pub async fn over_websocket(url: &str, tasks: &mut JoinSet<()>) -> Result<(Self, Events)> {
        let (sink, stream) = tokio_tungstenite::connect_async(url).await?.0.split();
        let sink = sink.with(|text: String| future::ok::<_, tungstenite::Error>(Message::text(text)));
        Ok(Self::start(sink, stream.map(|message| message.ok().map(Message::into_data)), tasks))
    }

    fn start(
        mut sink: impl Sink<String> + Send + Unpin + 'static,
        mut stream: impl Stream<Item = Option<impl AsRef<[u8]> + Send>> + Send + Unpin + 'static,
        tasks: &mut JoinSet<()>,
    ) -> (Self, Events) {
        let (outgoing, mut to_send) = mpsc::unbounded_channel();
        let (emit, events) = mpsc::unbounded_channel();
        let cdp = Self { outgoing, waiting: Arc::new(Mutex::new(Some(HashMap::new()))), last_id: Arc::default() };
        tasks.spawn(async move {
            while let Some(text) = to_send.recv().await {
                if sink.send(text).await.is_err() {
                    break;
                }
            }
        });
        let reader = cdp.clone();
        tasks.spawn(async move {
            while let Some(Some(bytes)) = stream.next().await {
                let Some(message) = parse(bytes.as_ref()) else { continue };
                match message["id"].as_u64() {
                    Some(id) => {
                        drop(reader.waiting(|calls| calls.as_mut()?.remove(&id)).map(|call| call.1.send(message)))
                    }
                    None => drop(emit.send(message)),
                }
            }
            reader.waiting(Option::take);
        });
        (cdp, events)
    }

    fn waiting<T>(&self, use_them: impl FnOnce(&mut Waiting) -> T) -> T {
        use_them(&mut self.waiting.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn is_open(&self) -> bool {
        self.waiting(|calls| calls.is_some())
    }

    /// Fails the calls to a session that has gone, which the browser would never answer.
    pub fn abandon(&self, session: &str) {
        self.waiting(|calls| calls.iter_mut().for_each(|calls| calls.retain(|_, call| call.0 != session)));
    }

    /// Sends at once, so calls arrive in order whether or not their answers are awaited.
    fn send(&self, session: &str, method: &str, params: Value) -> oneshot::Receiver<Value> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let mut message = json!({"id": id, "method": method, "params": params});
        if session != BROWSER {
            message["sessionId"] = session.into();
        }
        let (answer, answered) = oneshot::channel();
        self.waiting(|calls| calls.as_mut().map(|calls| calls.insert(id, (session.to_owned(), answer))));
        self.outgoing.send(message.to_string()).ok();
        answered
    }

    /// Sends a call whose answer does not matter.
    pub fn tell(&self, session: &str, method: &str, params: Value) {
        drop(self.send(session, method, params));
    }

    pub async fn call(&self, session: &str, method: &str, params: Value) -> Result<Value> {
        let mut answer =
            self.send(session, method, params).await.ok().context("the tab has closed; `navigate` opens a new one")?;
        if let Some(error) = answer["error"]["message"].as_str() {
            bail!("{error}");
        }
        Ok(answer["result"].take())
    }
}

/// A page's text can hold half a surrogate pair, which JSON allows and Rust does not; its answer must not be lost.
fn parse(bytes: &[u8]) -> Option<Value> {
    serde_json::from_slice(bytes).ok().or_else(|| {
        let escapes = regex::Regex::new(r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..").ok()?;
        let text = String::from_utf8_lossy(bytes);
        let repaired = escapes.replace_all(&text, "$1");
        serde_json::from_str(&repaired).ok()
    })
}
