//! The tables `sweeps` and `tried_merges`.

use anyhow::Result;
use habitus_config::clock;
use habitus_skills::RevisionId;
use habitus_store::Db;

/// When the last sweep began, in milliseconds.
pub fn last(db: &Db) -> Result<Option<i64>> {
    db.read(|connection| Ok(connection.query_row("SELECT max(at) FROM sweeps", [], |row| row.get(0))?))
}

pub fn set_last_to_now(db: &Db) -> Result<()> {
    db.write(|transaction| {
        transaction.execute("DELETE FROM sweeps", [])?;
        transaction.execute("INSERT INTO sweeps VALUES (?)", [clock::now_ms()])?;
        Ok(())
    })
}

pub fn was_merge_tried(db: &Db, keeper: RevisionId, absorbed: RevisionId) -> Result<bool> {
    let sql = "SELECT 1 FROM tried_merges WHERE keeper = ? AND absorbed = ?";
    db.read(|connection| Ok(connection.prepare_cached(sql)?.exists([keeper, absorbed])?))
}

pub fn mark_merge_tried(db: &Db, keeper: RevisionId, absorbed: RevisionId) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO tried_merges VALUES (?, ?)";
    db.write(|transaction| Ok(transaction.execute(sql, [keeper, absorbed])?))?;
    Ok(())
}
