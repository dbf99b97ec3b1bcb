//! The table `learning_queue`.

use anyhow::Result;
use habitus_store::Db;

/// Changes whenever a queued task is tried, and when one that was tried leaves the queue.
pub fn fingerprint(db: &Db) -> Result<String> {
    let sql = "SELECT CAST(total(attempts) AS TEXT) FROM learning_queue";
    db.read(|connection| Ok(connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?))
}
