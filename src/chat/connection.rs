//! Keeps one gateway connected: back-off after a failure, and a new connection when one goes silent.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use futures_util::FutureExt;
use habitus_config::clock;
use habitus_gateways::{Fault, Incoming, Outcome, Post};
use habitus_store::Db;
use rusqlite::params;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Switchboard, fault_subject};
use crate::faults;
use crate::home::OpenHome;
use crate::outbox::{self, Line, Values, local_fault};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Platforms lock out a bot that keeps trying a bad token.
const WAIT_FOR_THE_OWNER: Duration = Duration::from_secs(300);
/// After a connection that lasted this long, the back-off starts afresh.
const SOUND_AFTER: Duration = Duration::from_secs(30);

pub struct Connection {
    pub line: Arc<Line>,
    desk: Arc<Desk>,
}

/// What the adapter talks to.
struct Desk {
    board: Arc<Switchboard>,
    name: String,
    values: Values,
    line: OnceLock<Weak<Line>>,
    /// The present connection's last sign of life.
    pulse: watch::Sender<Option<Instant>>,
}

impl Connection {
    pub fn open(board: &Arc<Switchboard>, home: &OpenHome, name: &str) -> Outcome<Self> {
        let values = Values::of(home, name);
        let pulse = watch::Sender::new(None);
        let desk = Arc::new(Desk { board: board.clone(), name: name.to_owned(), values, line: OnceLock::new(), pulse });
        let line = Arc::new(Line::open(home, name, desk.clone())?);
        let _ = desk.line.set(Arc::downgrade(&line));
        Ok(Self { line, desk })
    }

    /// Never returns.
    pub async fn keep_up(self) {
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let outcome = tokio::select! {
                outcome = AssertUnwindSafe(self.line.adapter.listen()).catch_unwind() => {
                    outcome.unwrap_or_else(|_| Err(Fault::Passing("the adapter crashed, which is a bug".to_owned())))
                }
                limit = self.silence(started) => {
                    Err(Fault::Passing(format!("the connection was silent for {} s", limit.as_secs())))
                }
            };
            self.line.set_listening(false);
            let last_sign = self.desk.pulse.send_replace(None);
            failures = if last_sign.is_some_and(|at| at - started >= SOUND_AFTER) { 0 } else { failures + 1 };
            let backoff = (FIRST_WAIT * 2u32.pow(failures.min(10)) / 2).min(LONGEST_WAIT);
            let wait = match &outcome {
                Err(Fault::RateLimited(wait)) => backoff.max(*wait),
                Err(Fault::Setup(_)) => WAIT_FOR_THE_OWNER,
                _ => backoff,
            };
            let home = self.desk.board.home();
            let outcome = record(&home.db, &self.line.name, false).and(outcome.map_err(|fault| match fault {
                Fault::Setup(cause) => anyhow!(cause),
                other => anyhow!("{other}; it is being connected again"),
            }));
            faults::track(&home, &fault_subject(&self.line.name), outcome);
            tokio::time::sleep(wait.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
        }
    }

    /// Returns once the connection has shown no sign of life for its limit, which it gives.
    async fn silence(&self, started: Instant) -> Duration {
        let mut pulse = self.desk.pulse.subscribe();
        let settings = self.desk.board.home().config.settings;
        let set = settings.gateways.get(&self.line.name).and_then(|gateway| gateway.silence);
        loop {
            let last = pulse.borrow_and_update().unwrap_or(started);
            let own = self.line.adapter.abilities().silence;
            let limit = own.map(|own| set.map_or(own, |seconds| Duration::from_secs(seconds.max(1).into())));
            tokio::select! {
                biased;
                _ = pulse.changed() => {}
                () = tokio::time::sleep_until(last + limit.unwrap_or_default()), if limit.is_some() => {
                    return limit.unwrap_or_default();
                }
            }
        }
    }
}

fn record(db: &Db, gateway: &str, connected: bool) -> Result<()> {
    db.write(|transaction| {
        transaction.execute("DELETE FROM gateway_connections WHERE gateway = ?", [gateway])?;
        if connected {
            transaction.execute("INSERT INTO gateway_connections VALUES (?, ?)", params![gateway, clock::now_ms()])?;
        }
        Ok(())
    })
}

/// Takes a gateway that is being closed out of `status`, with its warnings.
pub fn forget(db: &Db, gateway: &str) -> Result<()> {
    record(db, gateway, false)?;
    let sql = "DELETE FROM faults WHERE subject = ?1 OR subject GLOB ?1 || ', *'";
    db.write(|transaction| Ok(transaction.execute(sql, [fault_subject(gateway)]).map(drop)?))
}

impl Desk {
    fn line(&self) -> Option<Arc<Line>> {
        self.line.get()?.upgrade()
    }
}

#[async_trait]
impl Post for Desk {
    async fn receive(&self, incoming: Incoming) -> Outcome<()> {
        let line = self.line().ok_or_else(|| Fault::Passing("the gateway is closed".to_owned()))?;
        let board = self.board.clone();
        // This runs to its end even if the connection is dropped, so what is stored is also passed on.
        let taken = tokio::task::spawn_blocking(move || board.receive(&line, incoming)).await;
        taken.map_err(anyhow::Error::from).flatten().map_err(local_fault)
    }

    fn alive(&self) {
        if self.pulse.send_replace(Some(Instant::now())).is_some() {
            return;
        }
        let home = self.board.home();
        self.line().inspect(|line| line.set_listening(true));
        tracing::info!(gateway = self.name, "connected");
        let recorded = record(&home.db, &self.name, true).and_then(|()| outbox::retry_gateway(&home.db, &self.name));
        faults::track(&home, &fault_subject(&self.name), recorded);
        self.board.daemon.look_again();
    }

    fn warn(&self, subject: &str, message: Option<&str>) {
        let subject = format!("{}, {subject}", fault_subject(&self.name));
        faults::track(&self.board.home(), &subject, message.map_or(Ok(()), |message| Err(anyhow!("{message}"))));
    }

    async fn keep(&self, key: &str, value: &str) -> Outcome<()> {
        self.values.keep(key, value).await
    }

    async fn recall(&self, key: &str) -> Outcome<Option<String>> {
        self.values.recall(key).await
    }
}
