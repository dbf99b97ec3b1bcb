//! Standing failures: each shows in `status`, with its cause, until that cause goes.

use anyhow::Result;
use habitus_config::clock;
use habitus_store::Db;
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::home::OpenHome;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Fault {
    pub subject: String,
    pub message: String,
    pub since: Option<Timestamp>,
}

/// Records the failure of `subject`, or clears it if `outcome` is a success.
pub fn track<T>(home: &OpenHome, subject: &str, outcome: Result<T>) -> Option<T> {
    let message = outcome.as_ref().err().map(|error| home.config.secrets.mask(&format!("{error:#}")).into_owned());
    let recorded = home.db.write(|transaction| {
        Ok(match &message {
            None => transaction.prepare_cached("DELETE FROM faults WHERE subject = ?")?.execute([subject])?,
            Some(message) => transaction.execute(
                "INSERT INTO faults VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET message = ?2",
                params![subject, message, clock::now_ms()],
            )?,
        })
    });
    if let Some(message) = message {
        tracing::warn!("{subject}: {message}");
    }
    if let Err(error) = recorded {
        tracing::error!("cannot record the state of {subject}: {error:#}");
    }
    outcome.ok()
}

/// Whether the cause is a disk that cannot be written just now. It goes by the words, since an error that has passed
/// through a session's events has nothing else left.
pub fn is_of_the_disk(error: &anyhow::Error) -> bool {
    let signs =
        ["disk is full", "disk I/O error", "database is locked", "No space left", "Disk quota", "File too large"];
    let text = format!("{error:#}");
    signs.iter().any(|sign| text.contains(sign))
}

pub fn standing(db: &Db) -> Result<Vec<Fault>> {
    db.read(|connection| {
        let mut query = connection.prepare("SELECT subject, message, since FROM faults ORDER BY since")?;
        let faults = query.query_map([], |row| {
            Ok(Fault { subject: row.get(0)?, message: row.get(1)?, since: Some(clock::from_ms(row.get(2)?)) })
        })?;
        Ok(faults.collect::<Result<_, _>>()?)
    })
}

/// A daemon that starts finds out for itself what is still wrong.
pub fn clear_all(db: &Db) -> Result<()> {
    db.write(|transaction| Ok(transaction.execute("DELETE FROM faults", []).map(drop)?))
}
