//! A home with its settings read and its database open: what nearly every part needs.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use habitus_config::{Env, Home, Secrets, Settings, clock, logging};
use habitus_memory::journal::Session;
use habitus_memory::{Db, Journal};

/// Cheap to clone.
#[derive(Clone)]
pub struct OpenHome {
    pub paths: Home,
    pub settings: Arc<Settings>,
    pub env: Arc<Env>,
    pub secrets: Arc<Secrets>,
    pub db: Db,
    pub journal: Journal,
}

impl OpenHome {
    pub fn open() -> Result<Self> {
        let paths = Home::locate()?;
        let settings = Settings::load(&paths)?;
        let env = Env::load(&paths)?;
        let secrets = Secrets::gather(&env, &settings);
        logging::start(&paths, settings.log_level, secrets.clone());
        let db = Db::open(&paths.database())?;
        let journal = Journal::new(db.clone());
        Ok(Self { paths, settings: settings.into(), env: env.into(), secrets: secrets.into(), db, journal })
    }

    /// The time where the owner lives.
    pub fn now(&self) -> jiff::ZonedDateTime {
        clock::now().to_zoned_datetime(self.settings.time_zone())
    }

    /// A time as the owner would write it, to the minute.
    pub fn local_time(&self, at: jiff::Timestamp) -> String {
        at.to_zoned_datetime(self.settings.time_zone()).strftime("%F %H:%M").to_string()
    }

    /// The folder for a session's own files, which its tools may read. It may not exist yet.
    pub fn files_of(&self, session: &Session) -> PathBuf {
        self.paths.session_files().join(session.root.to_string())
    }
}
