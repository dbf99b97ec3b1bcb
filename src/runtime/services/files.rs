//! Files that come with a message, and files that a session has made.

use anyhow::{Result, ensure};
use habitus_config::{Config, Home, atomic, clip};
use habitus_memory::journal::Session;
use habitus_sandbox::Sandbox;
use habitus_store::Db;

use super::wording;

const MOST_UPLOADS: usize = 20;
const LONGEST_NAME: usize = 150;
const LARGEST_DOWNLOAD: u64 = 25 << 20;

/// A file whose name is safe to save it under.
pub struct Upload {
    name: String,
    bytes: Vec<u8>,
}

impl Upload {
    pub fn new(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let has_odd_character = name.contains(|c: char| c.is_control() || matches!(c, '/' | '\\'));
        ensure!(!has_odd_character && !matches!(name, "" | "." | ".."), "a file's `name` is one line, with no folder");
        Ok(Self { name: clip::tail(name, LONGEST_NAME).to_owned(), bytes })
    }
}

/// Saves a message's files where the session's tools may read them, and gives a line for the model on each.
pub fn save_uploads(home: &Home, session: &Session, uploads: Vec<Upload>) -> Result<Vec<String>> {
    ensure!(uploads.len() <= MOST_UPLOADS, "a message holds at most {MOST_UPLOADS} files");
    let mut lines = Vec::new();
    for upload in uploads {
        // A folder for each, so that two files may have one name.
        let folder = format!("upload-{}", clip::head(&uuid::Uuid::new_v4().to_string(), 8));
        let path = session.files_folder(home).join(folder).join(upload.name);
        atomic::write_private(&path, upload.bytes)?;
        lines.push(wording("attached", &[("path", &path.to_string_lossy())]));
    }
    Ok(lines)
}

/// Reads as the session's own tools would, so that an answer cannot hand out what its work could not read.
pub fn read_as_session(config: &Config, db: &Db, session: &Session, path: &str) -> Result<Vec<u8>> {
    let real = Sandbox::for_session(config, db, session).readable(path)?;
    let file = real.metadata()?;
    ensure!(file.is_file(), "it is not a regular file");
    ensure!(file.len() <= LARGEST_DOWNLOAD, "it is over {} MB, so open it on the machine", LARGEST_DOWNLOAD >> 20);
    Ok(std::fs::read(real)?)
}
