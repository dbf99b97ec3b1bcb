//! Delivers what is due: each target's messages in order, and targets side by side.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::stream::{FuturesUnordered, StreamExt};
use habitus_config::atomic::Lock;
use habitus_config::clock;
use habitus_gateways::Fault;
use habitus_net as net;
use habitus_store::Db;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};
use tokio::sync::watch;

use super::{Attachment, Framing, Line, Lines, Target, chat, webhook};
use crate::home::OpenHome;
use crate::{alarm, faults};

const FIRST_WAIT: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// A receiver may ask for a longer wait than ours, up to this.
const LONGEST_REQUESTED_WAIT: Duration = Duration::from_secs(6 * 3600);
/// A message that has failed this often stops holding up those behind it.
const ATTEMPTS_IN_ORDER: u32 = 20;
/// A message that a platform will not take is tried again this often, until it has waited `GIVE_UP_MS`.
const WAIT_AFTER_REJECTION: Duration = Duration::from_secs(3600);
const GIVE_UP_MS: i64 = 7 * 24 * 3_600_000;
/// How long a sender waits to hear that the daemon has delivered.
const SEEING_OFF: Duration = Duration::from_secs(30);
const TARGETS_AT_ONCE: usize = 32;

pub struct Parcel {
    pub id: i64,
    attempts: u32,
    pub key: String,
    pub sender: String,
    pub run: Option<crate::protocol::RunId>,
    pub ok: bool,
    pub text: String,
    pub created: Timestamp,
    pub files: Vec<Attachment>,
    pub framing: Framing,
    pub pieces_sent: usize,
}

#[derive(Clone)]
pub enum Refusal {
    /// The cause, and how long the receiver asked us to wait.
    Failed(String, Option<Duration>),
    /// Nothing is wrong but the rate.
    Pause(Duration),
    /// This message will not be taken, though others may be.
    Rejected(String),
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::RateLimited(wait) => Self::Pause(wait),
            Fault::Refused(cause) => Self::Rejected(cause),
            Fault::Passing(cause) | Fault::Setup(cause) => Self::Failed(cause, None),
        }
    }
}

/// Delivers for as long as the daemon runs. `homes` changes with the settings, and when there may be new mail.
pub async fn run(mut homes: watch::Receiver<OpenHome>, lines: Lines) {
    let mut rounds = FuturesUnordered::new();
    let mut busy = HashSet::new();
    loop {
        let home = homes.borrow_and_update().clone();
        let mut wake: Option<Timestamp> = None;
        let waiting = faults::track(&home, "outbox", waiting_targets(&home.db));
        for (target, due) in waiting.iter().flatten().cloned() {
            if due > clock::now() {
                wake = Some(wake.map_or(due, |earliest| earliest.min(due)));
            } else if has_room(&busy, &target) && busy.insert(target.clone()) {
                let home = home.clone();
                let lines = lines.clone();
                rounds.push(async move {
                    // After trouble, or with another process on this target, do not come straight back.
                    if faults::track(&home, "delivery", deliver_to(&home, &lines, &target).await) != Some(true) {
                        tokio::time::sleep(FIRST_WAIT).await;
                    }
                    target
                });
            }
        }
        tokio::select! {
            Some(target) = rounds.next() => drop(busy.remove(&target)),
            () = alarm::until(wake) => {}
            () = tokio::time::sleep(FIRST_WAIT), if waiting.is_none() => {}
            changed = homes.changed() => if changed.is_err() { return },
        }
    }
}

/// The limit is for each gateway, so that one that hangs cannot hold up another.
fn has_room(busy: &HashSet<String>, target: &str) -> bool {
    let is_alike = |other: &&String| other.split(':').next() == target.split(':').next();
    busy.iter().filter(is_alike).count() < TARGETS_AT_ONCE
}

/// Tries everything that is due, once. For when there is no daemon.
pub async fn deliver_due(home: &OpenHome) -> Result<()> {
    for (target, _) in waiting_targets(&home.db)? {
        deliver_to(home, &Lines::default(), &target).await?;
    }
    Ok(())
}

/// Has a new message delivered, by the daemon if there is one. Gives the reason if it is still waiting.
pub async fn see_off(home: &OpenHome, id: i64) -> Result<Option<String>> {
    let standing = || -> Result<Option<(String, Option<String>)>> {
        let sql = "SELECT target, (SELECT max(error) FROM outbox earlier
                       WHERE earlier.target = outbox.target AND delivered IS NULL AND (attempts < ?2 OR id = ?1))
                   FROM outbox WHERE id = ?1 AND delivered IS NULL AND target != 'local'";
        let values = params![id, ATTEMPTS_IN_ORDER];
        home.db.read(|connection| {
            Ok(connection.prepare_cached(sql)?.query_row(values, |row| row.try_into()).optional()?)
        })
    };
    // Asking also wakes it.
    let patience = if home.daemon_is_up() { SEEING_OFF } else { Duration::ZERO };
    if let Some((target, _)) = standing()?.filter(|_| patience.is_zero()) {
        deliver_to(home, &Lines::default(), &target).await?;
    }
    let started = tokio::time::Instant::now();
    loop {
        match standing()? {
            None => return Ok(None),
            Some((_, Some(error))) => return Ok(Some(error)),
            Some(_) if started.elapsed() >= patience => return Ok(Some("it is still on its way".to_owned())),
            Some(_) => tokio::time::sleep(Duration::from_millis(25)).await,
        }
    }
}

/// A gateway has connected, so what failed there need not sit out its back-off.
pub fn retry_gateway(db: &Db, gateway: &str) -> Result<()> {
    let sql = "UPDATE outbox INDEXED BY undelivered SET retry = ?2
               WHERE delivered IS NULL AND attempts > 0 AND (target = ?1 OR target GLOB ?1 || ':*')";
    db.write(|transaction| Ok(transaction.execute(sql, params![gateway, clock::now_ms()]).map(drop)?))
}

/// Keeps only the messages that no earlier one for the same target is holding up.
const UNBLOCKED: &str = "delivered IS NULL AND target != 'local' AND id <= coalesce((SELECT min(id) FROM outbox earlier
    WHERE earlier.target = outbox.target AND delivered IS NULL AND attempts < ?1), id)";

/// Each target with messages, and when the first of them may be tried.
fn waiting_targets(db: &Db) -> Result<Vec<(String, Timestamp)>> {
    db.read(|connection| {
        let mut query = connection.prepare_cached(&format!(
            "SELECT target, min(retry) FROM outbox INDEXED BY undelivered WHERE {UNBLOCKED} GROUP BY 1"
        ))?;
        let targets = query.query_map([ATTEMPTS_IN_ORDER], |row| Ok((row.get(0)?, clock::from_ms(row.get(1)?))))?;
        Ok(targets.collect::<Result<_, _>>()?)
    })
}

/// Sends a target's due messages until one is refused. False if another process is already doing so.
async fn deliver_to(home: &OpenHome, lines: &Lines, target: &str) -> Result<bool> {
    let name = habitus_config::hex(&<sha2::Sha256 as sha2::Digest>::digest(target)[..8]);
    let Some(_lock) = Lock::try_acquire(&home.config.paths.locks().join(format!("outbox-{name}")))? else {
        return Ok(false);
    };
    let carrier = match target.parse()? {
        Target::Local => return Ok(true),
        Target::Webhook(url) => {
            Carrier::Webhook(net::client_for(&url, net::Proxies::new(&home.config, None)?.for_url(&url))?, url)
        }
        Target::Chat { gateway, place } => Carrier::Chat(lines.get(home, &gateway), place),
    };
    while let Some(parcel) = next_parcel(&home.db, target)? {
        match carrier.post(home, &parcel).await {
            Ok(()) => insist(|| mark_delivered(&home.db, &parcel)).await?,
            Err(refusal) => return insist(|| put_off(home, &parcel, refusal.clone())).await.map(|()| true),
        }
    }
    Ok(true)
}

/// Waits out a full disk to record an attempt, which would otherwise be made again and again.
pub(super) async fn insist(record: impl Fn() -> Result<()>) -> Result<()> {
    loop {
        match record() {
            Err(error) if faults::is_of_the_disk(&error) => tokio::time::sleep(FIRST_WAIT).await,
            outcome => return outcome,
        }
    }
}

enum Carrier {
    Webhook(reqwest::Client, url::Url),
    Chat(Result<Arc<Line>, Fault>, Option<String>),
}

impl Carrier {
    async fn post(&self, home: &OpenHome, parcel: &Parcel) -> Result<(), Refusal> {
        match self {
            Self::Webhook(client, url) => webhook::post(client, url, parcel).await,
            Self::Chat(line, place) => Ok(chat::post(home, &*line.clone()?, place.as_deref(), parcel).await?),
        }
    }
}

fn next_parcel(db: &Db, target: &str) -> Result<Option<Parcel>> {
    db.read(|connection| {
        let sql = format!("SELECT * FROM outbox WHERE {UNBLOCKED} AND target = ?2 AND retry <= ?3 ORDER BY id LIMIT 1");
        let mut files =
            connection.prepare_cached("SELECT name, data FROM outbox_files WHERE message = ? ORDER BY rowid")?;
        let parcel =
            connection.prepare_cached(&sql)?.query_row(params![ATTEMPTS_IN_ORDER, target, clock::now_ms()], |row| {
                let id = row.get("id")?;
                let files = files.query_map([id], |file| Ok(Attachment { name: file.get(0)?, data: file.get(1)? }))?;
                Ok(Parcel {
                    id,
                    attempts: row.get("attempts")?,
                    key: row.get("key")?,
                    sender: row.get("sender")?,
                    run: row.get("run")?,
                    ok: row.get("ok")?,
                    text: row.get("text")?,
                    created: clock::from_ms(row.get("created")?),
                    files: files.collect::<Result<_, _>>()?,
                    framing: serde_json::from_value(row.get("framing")?).unwrap_or_default(),
                    pieces_sent: row.get::<_, u32>("pieces_sent")? as usize,
                })
            });
        Ok(parcel.optional()?)
    })
}

fn mark_delivered(db: &Db, parcel: &Parcel) -> Result<()> {
    db.write_synced(|transaction| {
        let sql = "UPDATE outbox SET delivered = ?, attempts = attempts + 1, error = NULL WHERE id = ?";
        transaction.execute(sql, [clock::now_ms(), parcel.id])?;
        Ok(transaction.execute("DELETE FROM outbox_files WHERE message = ?", [parcel.id]).map(drop)?)
    })
}

fn put_off(home: &OpenHome, parcel: &Parcel, refusal: Refusal) -> Result<()> {
    let backoff = (FIRST_WAIT * 2u32.pow(parcel.attempts.min(16))).min(LONGEST_WAIT);
    let (cause, wait, attempts) = match refusal {
        Refusal::Failed(cause, wait) => {
            (cause, backoff.max(wait.unwrap_or_default().min(LONGEST_REQUESTED_WAIT)), parcel.attempts + 1)
        }
        Refusal::Pause(wait) => (Fault::RateLimited(wait).to_string(), wait.max(SHORTEST_PAUSE), 0),
        Refusal::Rejected(cause) if clock::now_ms() - parcel.created.as_millisecond() > GIVE_UP_MS => {
            tracing::warn!(job = parcel.sender, "a delivery was given up: {}", home.config.secrets.mask(&cause));
            let sql = "DELETE FROM outbox WHERE id = ?";
            return home.db.write(|transaction| Ok(transaction.execute(sql, [parcel.id]).map(drop)?));
        }
        Refusal::Rejected(cause) => (cause, WAIT_AFTER_REJECTION, ATTEMPTS_IN_ORDER.max(parcel.attempts + 1)),
    };
    let cause = home.config.secrets.mask(&cause);
    tracing::warn!(job = parcel.sender, "a delivery failed: {cause}");
    home.db.write(|transaction| {
        let sql = "UPDATE outbox SET attempts = ?, retry = ?, error = ? WHERE id = ?";
        let retry = clock::now_ms() + wait.as_millis() as i64 + 1;
        Ok(transaction.execute(sql, params![attempts, retry, &*cause, parcel.id]).map(drop)?)
    })
}
