//! Messages waiting to be delivered. Each is stored first, and retried without redoing the work that made it.

mod chat;
mod courier;
mod directory;
mod line;
mod markers;
mod media;
mod target;
mod webhook;

use anyhow::Result;
pub use chat::{Framing, Sent};
pub use courier::{deliver_due, retry_gateway, run, see_off};
pub use directory::{chat_of, owners_chats};
use habitus_config::clock;
use habitus_memory::journal::{LineageId, TurnId};
use habitus_store::Db;
use jiff::Timestamp;
pub use line::{Line, Lines, Values, local_fault};
pub use markers::{failure_in, is_silent};
pub use media::{Attachment, split_media, without_media};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
pub use target::Target;

use crate::faults::Fault;
use crate::home::OpenHome;

/// A chat that opens after a long time is shown only this many of the messages that waited for it.
const MOST_LOCAL_SHOWN: usize = 10;

pub struct Outgoing<'a> {
    /// Whose message it is.
    pub person: &'a str,
    /// The job that sends it. Empty for what a chat's own session says.
    pub sender: &'a str,
    pub run: Option<crate::protocol::RunId>,
    /// False for word of a failure.
    pub ok: bool,
    pub text: &'a str,
    pub files: &'a [Attachment],
}

#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
pub struct Delivery {
    /// Without the parts of its address that may be secret.
    pub target: String,
    #[schemars(with = "Option<clock::TimestampSchema>")]
    pub delivered: Option<Timestamp>,
    pub attempts: u32,
    pub error: Option<String>,
}

/// Adds a message within the caller's transaction, so that it exists exactly if the work was recorded.
pub fn enqueue(connection: &Connection, target: &Target, message: &Outgoing) -> Result<i64> {
    let Outgoing { person, sender, run, ok, text, files } = message;
    let key = uuid::Uuid::new_v4().to_string();
    let id = connection
        .prepare_cached(
            "INSERT INTO outbox (key, target, person, sender, run, ok, text, created, retry)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8)",
        )?
        .insert(params![key, String::from(target.clone()), person, sender, run, ok, text, clock::now_ms()])?;
    // Someone at this machine has the files already.
    for file in files.iter().filter(|_| *target != Target::Local) {
        connection.execute("INSERT INTO outbox_files VALUES (?, ?, ?)", params![id, file.name, file.data])?;
    }
    Ok(id)
}

/// Says how a message that was just added sits in its chat.
pub fn frame(connection: &Connection, id: i64, framing: &Framing) -> Result<()> {
    let mut update = connection.prepare_cached("UPDATE outbox SET framing = ? WHERE id = ?")?;
    Ok(update.execute(params![serde_json::to_value(framing)?, id]).map(drop)?)
}

/// Says which session a message comes from, with which it is deleted, and which turn a thumb on it is about.
pub fn credit(connection: &Connection, id: i64, lineage: LineageId, turn: Option<TurnId>) -> Result<()> {
    let mut update = connection.prepare_cached("UPDATE outbox SET root = ?, turn = ? WHERE id = ?")?;
    Ok(update.execute(params![lineage, turn, id]).map(drop)?)
}

pub fn is_waiting_for(db: &Db, target: &Target) -> Result<bool> {
    let sql = "SELECT 1 FROM outbox WHERE delivered IS NULL AND target = ?";
    let target = String::from(target.clone());
    db.read(|connection| Ok(connection.prepare_cached(sql)?.exists([target])?))
}

pub fn deliveries_of_run(connection: &Connection, run: crate::protocol::RunId) -> Result<Vec<Delivery>> {
    let mut query = connection.prepare_cached("SELECT target, delivered, attempts, error FROM outbox WHERE run = ?")?;
    let deliveries = query.query_and_then([run], |row| {
        Ok(Delivery {
            target: row.get::<_, String>(0)?.parse::<Target>()?.to_string(),
            delivered: row.get::<_, Option<i64>>(1)?.map(clock::from_ms),
            attempts: row.get(2)?,
            error: row.get(3)?,
        })
    })?;
    deliveries.collect()
}

/// The `local` messages that this person has not seen, which then count as delivered.
pub fn take_local(home: &OpenHome, person: &str) -> Result<Vec<String>> {
    let mut unread: Vec<(i64, String, String)> = home.db.write(|transaction| {
        let mut take = transaction.prepare_cached(
            "UPDATE outbox SET delivered = ? WHERE target = 'local' AND delivered IS NULL AND person = ?
             RETURNING created, sender, text",
        )?;
        Ok(take.query_map(params![clock::now_ms(), person], |row| row.try_into())?.collect::<Result<_, _>>()?)
    })?;
    unread.sort();
    let older = unread.len().saturating_sub(MOST_LOCAL_SHOWN);
    let skipped = (older > 0).then(|| format!("{older} older job results are in `habitus job history`."));
    let shown = unread
        .drain(older..)
        .map(|(at, job, text)| format!("{job}, {}: {text}", home.config.local_time(clock::from_ms(at))));
    Ok(skipped.into_iter().chain(shown).collect())
}

pub fn unread_count(db: &Db) -> Result<u32> {
    let sql = "SELECT count(*) FROM outbox WHERE target = 'local' AND delivered IS NULL";
    db.read(|connection| Ok(connection.query_row(sql, [], |row| row.get(0))?))
}

/// One for each target that has refused a message that is still undelivered.
pub fn faults(db: &Db) -> Result<Vec<Fault>> {
    db.read(|connection| {
        let mut query = connection.prepare(
            "SELECT target, count(*), min(created), max(error) FROM outbox WHERE delivered IS NULL
             GROUP BY target HAVING count(error) > 0",
        )?;
        let faults = query.query_and_then([], |row| {
            let (target, count, since, error): (String, u32, i64, String) = row.try_into()?;
            let subject = format!("delivery to {}", target.parse::<Target>()?);
            Ok(Fault { subject, message: format!("{count} undelivered: {error}"), since: Some(clock::from_ms(since)) })
        })?;
        faults.collect()
    })
}

/// Drops what a removed job has not delivered yet.
pub fn cancel_from(connection: &Connection, sender: &str) -> Result<()> {
    Ok(connection.execute("DELETE FROM outbox WHERE sender = ?", [sender]).map(drop)?)
}
