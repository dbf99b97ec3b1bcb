//! `index_changes`: the messages and facts that the index must read again. Triggers fill it.

use anyhow::Result;
use habitus_store::Db;

/// Differs from an earlier one if a message was undone, scrubbed or deleted.
pub fn fingerprint(db: &Db) -> Result<String> {
    let sql = "SELECT json_array(max(id)) FROM index_changes WHERE item > 0";
    db.read(|connection| Ok(connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?))
}
