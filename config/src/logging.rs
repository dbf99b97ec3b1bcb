//! `tracing` output, in one file a day under `logs/`, with secrets masked.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::settings::LogLevel;
use crate::{Home, Secrets};

const FILES_KEPT: usize = 14;
/// Bytes that one process logs in a day, so that a fault in a loop cannot fill the disk.
const DAILY_LIMIT: usize = 16 << 20;

static MASKED: Mutex<Option<Secrets>> = Mutex::new(None);

/// Starts logging for this process. Later calls only change what is masked.
pub fn start(home: &Home, level: LogLevel, secrets: Secrets) {
    if MASKED.lock().unwrap_or_else(PoisonError::into_inner).replace(secrets).is_some() {
        return;
    }
    let level = match level {
        LogLevel::Off => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    let filter = Targets::new().with_target("habitus", level).with_default(level.min(LevelFilter::WARN));
    let writer = Mutex::new(LogFile { folder: home.logs(), file: None, day: 0, written: 0 });
    let layer = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer).with(filter));
}

/// Opened by the first line, so that a command that logs nothing touches nothing.
struct LogFile {
    folder: PathBuf,
    file: Option<RollingFileAppender>,
    day: i64,
    written: usize,
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let length = line.len();
        let today = jiff::Timestamp::now().as_second() / 86_400;
        let before = if std::mem::replace(&mut self.day, today) == today { self.written } else { 0 };
        self.written = before + length;
        let line = match (before <= DAILY_LIMIT, self.written <= DAILY_LIMIT) {
            (_, true) => line,
            (true, false) => b"The day's limit is reached; nothing more is logged until midnight UTC.\n",
            (false, false) => return Ok(length),
        };
        let file = match &mut self.file {
            Some(file) => file,
            empty => {
                std::fs::create_dir_all(&self.folder)?;
                let builder = RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(FILES_KEPT);
                let named = builder.filename_prefix("habitus").filename_suffix("log");
                empty.insert(named.build(&self.folder).map_err(io::Error::other)?)
            }
        };
        if let Some(secrets) = &*MASKED.lock().unwrap_or_else(PoisonError::into_inner) {
            file.write_all(secrets.mask(&String::from_utf8_lossy(line)).as_bytes())?;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_lines_stops_at_the_days_limit() {
        let folder = tempfile::tempdir().unwrap();
        *MASKED.lock().unwrap() = Some(Secrets::default());
        let mut log = LogFile { folder: folder.path().into(), file: None, day: 0, written: 0 };
        (0..40).for_each(|_| log.write_all(&vec![b'x'; 1 << 20]).unwrap());
        let sizes = folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert!(sizes.max().is_some_and(|largest| largest > 0 && largest < DAILY_LIMIT as u64 + 100));
    }
}
