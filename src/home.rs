//! A home with its settings read and its database open: what nearly every part needs.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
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
        let settings = Settings::load(&paths).or_else(|error| last_good_settings(&paths, error))?;
        let env = Env::load(&paths)?;
        let db = Db::open(&paths.database())?;
        Ok(Self::assemble(paths, settings, env, db))
    }

    /// The same home, with its settings and variables read again.
    pub fn reload(&self) -> Result<Self> {
        Ok(Self::assemble(self.paths.clone(), Settings::load(&self.paths)?, Env::load(&self.paths)?, self.db.clone()))
    }

    /// The same home with other settings, for one piece of work. Nothing is saved.
    pub fn adjusted(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::clone(&self.settings);
        change(&mut settings);
        Self { settings: settings.into(), ..self.clone() }
    }

    fn assemble(paths: Home, settings: Settings, env: Env, db: Db) -> Self {
        let secrets = Secrets::gather(&env, &settings);
        logging::start(&paths, settings.log_level, secrets.clone());
        let journal = Journal::new(db.clone());
        Self { paths, settings: settings.into(), env: env.into(), secrets: secrets.into(), db, journal }
    }

    pub fn daemon_is_up(&self) -> bool {
        connect(&self.paths).is_ok()
    }

    /// Has the daemon, if there is one, look again at the jobs and the outbox. A call that says nothing does that.
    pub fn wake_daemon(&self) {
        let _ = connect(&self.paths);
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

/// While the daemon goes on with the last good settings, so do commands.
fn last_good_settings(paths: &Home, error: anyhow::Error) -> Result<Settings> {
    if connect(paths).is_err() {
        return Err(error);
    }
    let _ = writeln!(io::stderr(), "warning: {error:#}\nThe daemon's last good settings are used until that is fixed.");
    Settings::load_file(&paths.last_good(&paths.config_file()))
}

pub fn connect(paths: &Home) -> io::Result<UnixStream> {
    with_socket_path(paths, |path| UnixStream::connect(path))
}

/// A socket's path may be only about 100 bytes long, so a longer one is reached through its folder's descriptor.
pub fn with_socket_path<T>(paths: &Home, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = paths.socket();
    if path.as_os_str().len() < 100 || !cfg!(target_os = "linux") {
        return open(&path);
    }
    let folder = File::open(paths.root())?;
    open(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(path.file_name().unwrap_or_default()))
}
