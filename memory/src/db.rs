//! Opening `state.db`, migrating it, and running transactions on it.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

/// The scripts of each format version, oldest first. A released version is never edited.
const MIGRATIONS: &[&[&str]] = &[
    &[
        include_str!("../migrations/1_journal.sql"),
        include_str!("../migrations/1_facts.sql"),
        include_str!("../migrations/1_sandbox.sql"),
        include_str!("../migrations/1_skills.sql"),
        include_str!("../migrations/1_learning.sql"),
        include_str!("../migrations/1_habits.sql"),
        include_str!("../migrations/1_daemon.sql"),
    ],
    &[
        include_str!("../migrations/2_gateways.sql"),
        include_str!("../migrations/2_dashboard.sql"),
        include_str!("../migrations/2_import.sql"),
        include_str!("../migrations/2_batch.sql"),
    ],
];

/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(30);

/// One connection, shared by a process. Do not call one method from inside another's closure.
#[derive(Clone)]
pub struct Db(Arc<Mutex<Connection>>);

impl Db {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            // SQLite gives its side files the permissions of this one. Closing a second handle on a database
            // that is already open would drop its locks, hence `create_new`.
            let _ = File::options().create_new(true).write(true).mode(0o600).open(path);
            Self::prepare(Connection::open(path)?, MIGRATIONS)
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn in_memory() -> Result<Self> {
        Self::prepare(Connection::open_in_memory()?, MIGRATIONS)
    }

    fn prepare(mut connection: Connection, migrations: &[&[&str]]) -> Result<Self> {
        connection.busy_timeout(PATIENCE)?;
        connection.set_prepared_statement_cache_capacity(96);
        // Until the format is known to be ours, not even closing may write to the file.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let version = known_version(&connection, migrations)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        use_write_ahead_log(&connection)?;
        connection.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
             PRAGMA journal_size_limit = 16777216;",
        )?;
        if version < migrations.len() {
            migrate(&mut connection, migrations)?;
        }
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        query(&self.connection())
    }

    /// A transaction that survives the death of the process.
    pub fn write<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        transact(&mut self.connection(), change)
    }

    /// A transaction that, with all before it, also survives a power cut.
    pub fn write_synced<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let mut connection = self.connection();
        connection.execute_batch("PRAGMA synchronous = FULL")?;
        let outcome = transact(&mut connection, change);
        connection.execute_batch("PRAGMA synchronous = NORMAL")?;
        outcome
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        // A panic rolls its transaction back, so the connection is still sound.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn transact<T>(connection: &mut Connection, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let value = change(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

fn known_version(connection: &Connection, migrations: &[&[&str]]) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        version as usize <= migrations.len(),
        "it was written by a newer Habitus (format {version}; this one reads up to {}) and was left untouched. \
         Upgrade Habitus, or set HABITUS_HOME to another folder",
        migrations.len()
    );
    Ok(version as usize)
}

/// SQLite does not wait for this one lock, which two first runs can both want.
fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => return Ok(outcome?),
        }
    }
}

/// One transaction, so an interrupted upgrade leaves the old format whole.
fn migrate(connection: &mut Connection, migrations: &[&[&str]]) -> Result<()> {
    transact(connection, |transaction| {
        let version = known_version(transaction, migrations)?;
        let tables: u32 = transaction.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
        ensure!(version > 0 || tables == 0, "it is another program's database; set HABITUS_HOME to another folder");
        for script in migrations[version..].iter().copied().flatten() {
            transaction.execute_batch(script)?;
        }
        Ok(transaction.pragma_update(None, "user_version", migrations.len() as u32)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_upgrade_leaves_the_old_format_and_a_good_one_keeps_the_data() {
        let folder = tempfile::tempdir().unwrap();
        let open = |migrations| Db::prepare(Connection::open(folder.path().join("db")).unwrap(), migrations);
        const FIRST: &[&str] = &["CREATE TABLE a (x); INSERT INTO a VALUES (7)"];
        let value = |db: Db, sql| db.read(|c| Ok(c.query_row(sql, [], |row| row.get::<_, i64>(0))?)).unwrap();

        open(&[FIRST]).unwrap();
        assert!(open(&[FIRST, &["DELETE FROM a", "not sql"]]).is_err());
        assert_eq!(value(open(&[FIRST]).unwrap(), "SELECT x FROM a"), 7);
        assert_eq!(value(open(&[FIRST, &["ALTER TABLE a ADD y DEFAULT 1"]]).unwrap(), "SELECT x + y FROM a"), 8);
        assert!(open(&[FIRST]).err().unwrap().to_string().contains("newer Habitus"));
    }
}
