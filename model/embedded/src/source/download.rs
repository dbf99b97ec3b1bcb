//! One file from the hub: resumed where it stopped, and given its name only once it is verified.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use habitus_net::describe;
use reqwest::{StatusCode, header};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};

use super::hub::{Hub, RemoteFile, refusal};
use crate::chat::check_cancelled;
use crate::{Error, Observer, Result, Stage, hex};

/// Attempts in a row that may bring nothing new.
const MAX_FRUITLESS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(250);

pub struct Download<'a> {
    pub hub: &'a Hub,
    pub repository: &'a str,
    pub folder: &'a Path,
    pub observer: &'a dyn Observer,
}

impl Download<'_> {
    /// The bytes still to fetch.
    pub fn missing_bytes(&self, file: &RemoteFile) -> u64 {
        let held = length(&self.folder.join(&file.path)).max(length(&self.folder.join(part_name(file))));
        file.size.saturating_sub(held)
    }

    pub async fn fetch(&self, file: &RemoteFile) -> Result<()> {
        let whole = self.folder.join(&file.path);
        let part = self.folder.join(part_name(file));
        if whole.exists() && length(&whole) == file.size {
            return Ok(());
        }
        let mut fruitless = 0;
        let mut furthest = length(&part);
        while let Err(error) = self.append(file, &part).await {
            fruitless = if length(&part) > furthest { 0 } else { fruitless + 1 };
            furthest = furthest.max(length(&part));
            if fruitless == MAX_FRUITLESS || !matches!(error, Error::CutOff { .. }) {
                return Err(error);
            }
            sleep(PAUSE * fruitless).await;
        }
        if let Some(cause) = self.find_corruption(file, &part)? {
            fs::remove_file(&part).map_err(Error::io(&part))?;
            return Err(Error::Corrupt { file: file.path.clone(), cause: cause.into() });
        }
        fs::rename(&part, &whole).map_err(Error::io(&whole))
    }

    /// Fetches until `part` is at least as long as the file.
    async fn append(&self, file: &RemoteFile, part: &Path) -> Result<()> {
        let cut_off = |cause: String| Error::CutOff { file: file.path.clone(), cause };
        let unavailable = |cause| Error::Unavailable { name: format!("{}:{}", self.repository, file.path), cause };
        let stalled = |_| cut_off(format!("nothing came for {} s", self.hub.stall_timeout.as_secs()));
        let mut output = File::options().create(true).append(true).open(part).map_err(Error::io(part))?;
        let mut held = length(part);
        if held >= file.size {
            return Ok(());
        }
        let mut request = self.hub.file(self.repository, &file.path).map_err(unavailable)?;
        if held > 0 {
            request = request.header(header::RANGE, format!("bytes={held}-"));
        }
        let sent = timeout(self.hub.stall_timeout, request.send()).await.map_err(stalled)?;
        let mut response = sent.map_err(|error| cut_off(describe(&error)))?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            // The server ignored the range.
            StatusCode::OK => {
                output.set_len(0).map_err(Error::io(part))?;
                held = 0;
            }
            busy if busy.is_server_error() || busy == StatusCode::TOO_MANY_REQUESTS => {
                return Err(cut_off(refusal(busy)));
            }
            refused => return Err(unavailable(refusal(refused))),
        }
        while held < file.size {
            let chunk = timeout(self.hub.stall_timeout, response.chunk()).await.map_err(stalled)?;
            let chunk = chunk.map_err(|error| cut_off(describe(&error)))?;
            let chunk = chunk.ok_or_else(|| cut_off("the connection closed early".into()))?;
            output.write_all(&chunk).map_err(Error::io(part))?;
            held += chunk.len() as u64;
            // Only weights have a checksum, and only they take long.
            if file.sha256().is_some() {
                self.observer.progress(Stage::Downloading, held, file.size);
            }
        }
        output.sync_all().map_err(Error::io(part))
    }

    fn find_corruption(&self, file: &RemoteFile, part: &Path) -> Result<Option<&'static str>> {
        if length(part) != file.size {
            return Ok(Some("it is longer than the hub says"));
        }
        let Some(expected) = file.sha256() else { return Ok(None) };
        let mut input = File::open(part).map_err(Error::io(part))?;
        let mut hash = Sha256::new();
        let mut buffer = vec![0; 1 << 20];
        let mut done = 0;
        while let read @ 1.. = input.read(&mut buffer).map_err(Error::io(part))? {
            check_cancelled(self.observer)?;
            hash.update(&buffer[..read]);
            done += read as u64;
            self.observer.progress(Stage::Verifying, done, file.size);
        }
        Ok((hex(hash) != expected).then_some("its checksum is wrong"))
    }
}

fn part_name(file: &RemoteFile) -> String {
    format!("{}.part", file.path)
}

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}
