//! The table `strangers`: who wrote lately and was turned away.

use anyhow::Result;
use habitus_config::clock;
use habitus_store::Db;
use jiff::Timestamp;
use rusqlite::{Connection, params};

const HOUR_MS: i64 = 3_600_000;
/// A stranger is told once in this time that they are one.
const TOLD_FOR_MS: i64 = 24 * HOUR_MS;
const MOST_TOLD_IN_AN_HOUR: u32 = 20;
const MOST_KEPT: u32 = 200;

pub struct Stranger {
    pub gateway: String,
    pub sender: String,
    pub name: String,
    pub seen: Timestamp,
}

pub fn note_seen(connection: &Connection, gateway: &str, sender: &str, name: &str) -> Result<()> {
    let now = clock::now_ms();
    let sql = "INSERT INTO strangers (gateway, sender, name, seen) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO UPDATE SET name = ?3, seen = ?4";
    connection.execute(sql, params![gateway, sender, name, now])?;
    // Those who were told in the last hour stay, since they are what the limit counts.
    let sql = "DELETE FROM strangers WHERE gateway = ?1 AND told < ?3 AND sender IN
               (SELECT sender FROM strangers WHERE gateway = ?1 ORDER BY seen DESC LIMIT -1 OFFSET ?2)";
    connection.execute(sql, params![gateway, MOST_KEPT, now - HOUR_MS])?;
    Ok(())
}

/// Marks them as told, unless they have been lately or too many others have. Says whether it did.
pub fn mark_told(connection: &Connection, gateway: &str, sender: &str) -> Result<bool> {
    let now = clock::now_ms();
    let sql = "UPDATE strangers SET told = ?3 WHERE gateway = ?1 AND sender = ?2 AND told < ?4
               AND (SELECT count(*) FROM strangers WHERE gateway = ?1 AND told > ?5) < ?6";
    let values = params![gateway, sender, now, now - TOLD_FOR_MS, now - HOUR_MS, MOST_TOLD_IN_AN_HOUR];
    Ok(connection.execute(sql, values)? > 0)
}

pub fn remove(connection: &Connection, gateway: &str, sender: &str) -> Result<()> {
    connection.execute("DELETE FROM strangers WHERE gateway = ? AND sender = ?", [gateway, sender])?;
    Ok(())
}

/// The one seen last comes first.
pub fn all(db: &Db) -> Result<Vec<Stranger>> {
    db.read(|connection| {
        let mut query = connection.prepare("SELECT gateway, sender, name, seen FROM strangers ORDER BY seen DESC")?;
        let strangers = query.query_map([], |row| {
            let seen = clock::from_ms(row.get(3)?);
            Ok(Stranger { gateway: row.get(0)?, sender: row.get(1)?, name: row.get(2)?, seen })
        })?;
        Ok(strangers.collect::<Result<_, _>>()?)
    })
}
