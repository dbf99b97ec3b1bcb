//! A stream that says which parts of the home have changed.
//!
//! Other processes write to the database too, and SQLite tells nobody, so it is looked at while someone listens.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use anyhow::Result;
use axum::response::{Response, sse};
use futures_util::stream;
use serde_json::json;

use super::call::Call;
use super::failure::Outcome;
use super::query::rows;
use super::sessions::event_stream;
use crate::daemon::Daemon;

const PERIOD: Duration = Duration::from_millis(500);

/// Each topic, and a query whose answer changes when that does. Merely reading a skill changes none of them.
const TOPICS: [(&str, &str); 6] = [
    (
        "skills",
        "SELECT count(*), sum(state_since), sum(pinned * id), sum(revision), sum(merit), sum(last_used),
                (SELECT max(id) FROM ledger), (SELECT max(id) FROM rehearsals) FROM skills",
    ),
    (
        "proposals",
        "SELECT (SELECT group_concat(id) FROM skill_proposals WHERE NOT rejected),
                (SELECT group_concat(id) FROM fact_proposals WHERE NOT rejected),
                (SELECT group_concat(standing ->> 'since') FROM habits)",
    ),
    ("memory", "SELECT max(id), count(*) FROM fact_revisions"),
    (
        "sessions",
        "SELECT (SELECT max(id) FROM messages), (SELECT max(id) FROM trace), (SELECT max(id) FROM spending),
                (SELECT max(updated) FROM sessions), (SELECT count(*) FROM sessions),
                (SELECT max(id) FROM index_changes WHERE item > 0)",
    ),
    (
        "jobs",
        "SELECT (SELECT group_concat(json_array(spec, paused, wake, failures)) FROM jobs), (SELECT max(id) FROM job_runs),
                (SELECT group_concat(json_array(id, started)) FROM job_runs WHERE ended IS NULL),
                (SELECT count(*) || ' ' || total(attempts) FROM outbox WHERE delivered IS NULL)",
    ),
    ("failures", "SELECT (SELECT group_concat(message) FROM faults), (SELECT total(attempts) FROM learning_queue)"),
];

struct Watch {
    daemon: Daemon,
    writes: Option<habitus_store::ChangeMark>,
    /// A digest for each topic, and one more for the approvals.
    digests: [u64; TOPICS.len() + 1],
}

impl Watch {
    /// The topics that have changed since the last look.
    fn look(&mut self) -> Result<Vec<&'static str>> {
        let home = self.daemon.host().home;
        let mut changed = Vec::new();
        let mut compare = |place: usize, topic, state: String| {
            let mut hasher = DefaultHasher::new();
            state.hash(&mut hasher);
            if std::mem::replace(&mut self.digests[place], hasher.finish()) != hasher.finish() {
                changed.push(topic);
            }
        };
        let writes = Some(home.db.change_mark()?);
        if writes != self.writes {
            for (place, (topic, sql)) in TOPICS.into_iter().enumerate() {
                compare(place, topic, json!(rows(&home.db, sql, [])?).to_string());
            }
            self.writes = writes;
        }
        compare(TOPICS.len(), "approvals", json!(self.daemon.hub.pending()).to_string());
        Ok(changed)
    }
}

/// The first event names every topic, so a listener that comes back misses nothing.
pub async fn follow(call: Call) -> Outcome<Response> {
    let watch = Watch { daemon: call.api.daemon.clone(), writes: None, digests: Default::default() };
    Ok(event_stream(stream::unfold(watch, |mut watch| async move {
        loop {
            if watch.writes.is_some() {
                watch.daemon.stopping.run_until_cancelled(tokio::time::sleep(PERIOD)).await?;
            }
            let looked = tokio::task::spawn_blocking(move || (watch.look(), watch)).await.ok()?;
            let topics = looked.0.inspect_err(|error| tracing::warn!("cannot look for changes: {error:#}")).ok()?;
            watch = looked.1;
            if !topics.is_empty() {
                let data = json!({"type": "changed", "topics": topics}).to_string();
                return Some((sse::Event::default().event("changed").data(data), watch));
            }
        }
    })))
}
