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
    let writer = Mutex::new(LogFile { folder: home.logs(), file: None });
    let layer = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer).with(filter));
}

/// Opened by the first line, so that a command that logs nothing touches nothing.
struct LogFile {
    folder: PathBuf,
    file: Option<RollingFileAppender>,
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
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
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
