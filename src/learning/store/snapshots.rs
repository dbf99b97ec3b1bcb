//! The table `snapshots`: a row for each turn that wrote to its folder, which stays when the copy has gone.

use std::path::Path;

use anyhow::Result;
use habitus_config::clock;
use habitus_memory::journal::TurnId;
use habitus_store::Db;
use rusqlite::{OptionalExtension, Params, params};

/// Gives `false` if the turn has a row already.
pub fn begin(db: &Db, turn: TurnId, workdir: &Path) -> Result<bool> {
    let sql = "INSERT OR IGNORE INTO snapshots (turn, workdir, taken, whole) VALUES (?, ?, ?, 0)";
    let values = params![turn, workdir.to_string_lossy(), clock::now_ms()];
    db.write(|transaction| Ok(transaction.execute(sql, values)? > 0))
}

pub fn mark_whole(db: &Db, turn: TurnId) -> Result<()> {
    db.write(|transaction| Ok(transaction.execute("UPDATE snapshots SET whole = 1 WHERE turn = ?", [turn])?))?;
    Ok(())
}

/// Whether the turn's copy was completed. `None` if none was begun.
pub fn is_whole(db: &Db, turn: TurnId) -> Result<Option<bool>> {
    let sql = "SELECT whole FROM snapshots WHERE turn = ?";
    db.read(|connection| Ok(connection.query_row(sql, [turn], |row| row.get(0)).optional()?))
}

pub fn newest_whole(db: &Db, workdir: &Path) -> Result<Option<TurnId>> {
    let sql = "SELECT max(turn) FROM snapshots WHERE workdir = ? AND whole";
    db.read(|connection| Ok(connection.query_row(sql, [workdir.to_string_lossy()], |row| row.get(0))?))
}

/// Whether a later turn may have changed the folder.
pub fn written_since(db: &Db, turn: TurnId, workdir: &Path) -> Result<bool> {
    let sql = "SELECT 1 FROM snapshots WHERE workdir = ? AND turn > ?";
    db.read(|connection| Ok(connection.prepare_cached(sql)?.exists(params![workdir.to_string_lossy(), turn])?))
}

pub fn newest(db: &Db, count: u32) -> Result<Vec<TurnId>> {
    select_turns(db, "SELECT turn FROM snapshots ORDER BY turn DESC LIMIT ?", [count])
}

pub fn taken_after(db: &Db, ms: i64) -> Result<Vec<TurnId>> {
    select_turns(db, "SELECT turn FROM snapshots WHERE taken > ?", [ms])
}

fn select_turns(db: &Db, sql: &str, values: impl Params) -> Result<Vec<TurnId>> {
    db.read(|connection| {
        let mut query = connection.prepare_cached(sql)?;
        Ok(query.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?)
    })
}
