//! Delivers what is due: each target's messages in order, and targets side by side.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use futures_util::stream::{FuturesUnordered, StreamExt};
use habitus_config::atomic::Lock;
use habitus_config::clock;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};
use tokio::sync::watch;

use super::{Attachment, Target, webhook};
use crate::home::OpenHome;
use crate::{alarm, faults, net};

const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// A receiver may ask for a longer wait than ours, up to this.
const LONGEST_REQUESTED_WAIT: Duration = Duration::from_secs(6 * 3600);
/// A message that has failed this often stops holding up those behind it.
const ATTEMPTS_IN_ORDER: u32 = 20;
const TARGETS_AT_ONCE: usize = 32;

pub struct Parcel {
    id: i64,
    attempts: u32,
    pub key: String,
    pub sender: String,
    pub run: Option<i64>,
    pub ok: bool,
    pub text: String,
    pub created: Timestamp,
    pub files: Vec<Attachment>,
}

pub struct Refusal {
    pub cause: String,
    /// How long the receiver asked us to wait.
    pub wait: Option<Duration>,
}

/// Delivers for as long as the daemon runs. `homes` changes with the settings, and when there may be new mail.
pub async fn run(mut homes: watch::Receiver<OpenHome>) {
    let mut rounds = FuturesUnordered::new();
    let mut busy = HashSet::new();
    loop {
        let home = homes.borrow_and_update().clone();
        let mut wake: Option<Timestamp> = None;
        let waiting = faults::track(&home, "outbox", waiting_targets(&home));
        for (target, due) in waiting.iter().flatten().cloned() {
            if due > clock::now() {
                wake = Some(wake.map_or(due, |earliest| earliest.min(due)));
            } else if busy.len() < TARGETS_AT_ONCE && busy.insert(target.clone()) {
                let home = home.clone();
                rounds.push(async move {
                    // After trouble, or with another process on this target, do not come straight back.
                    if faults::track(&home, "delivery", deliver_to(&home, &target).await) != Some(true) {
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

/// Tries everything that is due, once.
pub async fn deliver_due(home: &OpenHome) -> Result<()> {
    for (target, _) in waiting_targets(home)? {
        deliver_to(home, &target).await?;
    }
    Ok(())
}

/// Keeps only the messages that no earlier one for the same target is holding up.
const UNBLOCKED: &str = "delivered IS NULL AND target != 'local' AND id <= coalesce((SELECT min(id) FROM outbox earlier
    WHERE earlier.target = outbox.target AND delivered IS NULL AND attempts < ?1), id)";

/// Each target with messages, and when the first of them may be tried.
fn waiting_targets(home: &OpenHome) -> Result<Vec<(String, Timestamp)>> {
    home.db.read(|connection| {
        let mut query = connection.prepare_cached(&format!(
            "SELECT target, min(retry) FROM outbox INDEXED BY undelivered WHERE {UNBLOCKED} GROUP BY 1"
        ))?;
        let targets = query.query_map([ATTEMPTS_IN_ORDER], |row| Ok((row.get(0)?, clock::from_ms(row.get(1)?))))?;
        Ok(targets.collect::<Result<_, _>>()?)
    })
}

/// Sends a target's due messages until one is refused. False if another process is already doing so.
async fn deliver_to(home: &OpenHome, target: &str) -> Result<bool> {
    let Target::Webhook(url) = target.parse()? else { return Ok(true) };
    let name = habitus_config::hex(&<sha2::Sha256 as sha2::Digest>::digest(target)[..8]);
    let Some(_lock) = Lock::try_acquire(&home.paths.locks().join(format!("outbox-{name}")))? else { return Ok(false) };
    let client = net::client_for(&url, net::Proxies::new(home, None)?.for_url(&url))?;
    while let Some(parcel) = next_parcel(home, target)? {
        match webhook::post(&client, &url, &parcel).await {
            Ok(()) => mark_delivered(home, &parcel)?,
            Err(refusal) => return put_off(home, &parcel, &refusal).map(|()| true),
        }
    }
    Ok(true)
}

fn next_parcel(home: &OpenHome, target: &str) -> Result<Option<Parcel>> {
    home.db.read(|connection| {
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
                })
            });
        Ok(parcel.optional()?)
    })
}

fn mark_delivered(home: &OpenHome, parcel: &Parcel) -> Result<()> {
    home.db.write_synced(|transaction| {
        let sql = "UPDATE outbox SET delivered = ?, attempts = attempts + 1, error = NULL WHERE id = ?";
        transaction.execute(sql, [clock::now_ms(), parcel.id])?;
        Ok(transaction.execute("DELETE FROM outbox_files WHERE message = ?", [parcel.id]).map(drop)?)
    })
}

fn put_off(home: &OpenHome, parcel: &Parcel, refusal: &Refusal) -> Result<()> {
    let backoff = (FIRST_WAIT * 2u32.pow(parcel.attempts.min(16))).min(LONGEST_WAIT);
    let wait = backoff.max(refusal.wait.unwrap_or_default().min(LONGEST_REQUESTED_WAIT));
    let cause = home.secrets.mask(&refusal.cause);
    tracing::warn!(job = parcel.sender, "a delivery failed: {cause}");
    home.db.write(|transaction| {
        let sql = "UPDATE outbox SET attempts = attempts + 1, retry = ?, error = ? WHERE id = ?";
        Ok(transaction
            .execute(sql, params![clock::now_ms() + wait.as_millis() as i64, &*cause, parcel.id])
            .map(drop)?)
    })
}
