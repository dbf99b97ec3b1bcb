//! What the writer's connection and the readers' have in common.

use std::time::Duration;

use anyhow::Result;
use rusqlite::Connection;

/// How long a write waits for another process's. Erasing from a very large home is the longest that we do ourselves.
pub const LOCK_WAIT: Duration = Duration::from_secs(300);

pub fn configure(connection: &Connection) -> Result<()> {
    connection.busy_timeout(LOCK_WAIT)?;
    connection.set_prepared_statement_cache_capacity(96);
    Ok(())
}
