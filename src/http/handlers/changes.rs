//! A stream that says which parts of the home have changed.
//!
//! Other processes write to the database too, and SQLite tells nobody, so it is polled while someone listens.

use std::time::Duration;

use axum::extract::State;
use axum::response::sse;
use futures_util::stream;
use habitus_store::blocking;
use serde_json::json;

use crate::daemon::Daemon;
use crate::http::failure::Result;
use crate::http::respond::EventStream;
use crate::runtime::services::changes::{ChangeWatcher, Topic};

const POLLING_PERIOD: Duration = Duration::from_millis(500);

/// The first event names every topic, so a listener that comes back misses nothing.
pub async fn follow(State(daemon): State<Daemon>) -> Result<EventStream> {
    let listener = Listener { daemon, watcher: ChangeWatcher::default(), has_polled: false };
    Ok(EventStream::new(stream::unfold(listener, |mut listener| async move {
        let topics = listener.next_change().await?;
        let data = json!({"type": "changed", "topics": topics});
        Some((sse::Event::default().event("changed").data(data.to_string()), listener))
    })))
}

struct Listener {
    daemon: Daemon,
    watcher: ChangeWatcher,
    has_polled: bool,
}

impl Listener {
    /// `None` ends the stream.
    async fn next_change(&mut self) -> Option<Vec<Topic>> {
        loop {
            if self.has_polled {
                self.daemon.stopping.run_until_cancelled(tokio::time::sleep(POLLING_PERIOD)).await?;
            }
            self.has_polled = true;
            match blocking(|| self.watcher.poll(&self.daemon.server.home(), &self.daemon.hub)) {
                Ok(topics) if topics.is_empty() => {}
                Ok(topics) => return Some(topics),
                Err(error) => {
                    tracing::warn!("cannot look for changes: {error:#}");
                    return None;
                }
            }
        }
    }
}
