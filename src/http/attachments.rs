//! Files that come with a message, and files that an answer names.

use anyhow::{Context, Result, ensure};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use habitus_config::{atomic, clip};
use habitus_memory::journal::{Entry, Session};
use habitus_memory::{OWNER, Role};
use habitus_sandbox::Sandbox;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::call::Call;
use super::chat_request::wording;
use super::failure::{Failure, Outcome};
use crate::agent::image;

const MOST_FILES: usize = 20;
const LONGEST_NAME: usize = 150;
const LARGEST_DOWNLOAD: u64 = 25 << 20;

/// Saves a message's files where the session's tools may read them, and gives a line for the model on each.
pub fn save(call: &Call, session: &Session) -> Result<Vec<String>> {
    let given = call.field("files").as_array().map_or(&[][..], Vec::as_slice);
    ensure!(given.len() <= MOST_FILES, "a message holds at most {MOST_FILES} files");
    let files = given.iter().map(decode).collect::<Result<Vec<_>>>()?;
    let store = |(name, bytes): (String, Vec<u8>)| {
        // A folder for each, so that two files may have one name.
        let folder = format!("upload-{}", clip::head(&super::random_secret(), 8));
        let path = session.files_folder(&call.home.config.paths).join(folder).join(name);
        atomic::write_private(&path, bytes)?;
        Ok(wording("attached", &[("path", &path.to_string_lossy())]))
    };
    files.into_iter().map(store).collect()
}

fn decode(file: &Value) -> Result<(String, Vec<u8>)> {
    let (name, data) = file["name"].as_str().zip(file["data"].as_str()).context("a file needs a `name` and `data`")?;
    let is_plain =
        !name.contains(|c: char| c.is_control() || matches!(c, '/' | '\\')) && !matches!(name, "" | "." | "..");
    ensure!(is_plain, "a file's `name` is one line, with no folder");
    let bytes = BASE64_STANDARD
        .decode(data)
        .with_context(|| format!("the `data` of {} is not base64", clip::line(name, 60)))?;
    Ok((clip::tail(name, LONGEST_NAME).to_owned(), bytes))
}

/// Only what is plainly a picture is shown; all else is a download, so that no file is ever run as a page.
pub fn fetch(call: &Call) -> Outcome<Response> {
    let session = call.session(call.subject())?;
    let id = call.number::<i64>()?;
    let sql =
        "SELECT * FROM messages WHERE id = ?2 AND session IN (SELECT key FROM sessions WHERE key = ?1 OR root = ?1)";
    let found = call.home.db.read(|it| {
        it.prepare_cached(sql)?
            .query_and_then(rusqlite::params![session.lineage, id], Entry::from_row)?
            .next()
            .transpose()
    })?;
    let message = found.ok_or_else(|| Failure::missing(format!("this session has no message {id}")))?.message;
    let (name, bytes) = match (call.field("image").as_u64(), call.text("path")) {
        (Some(place), None) => {
            let image = message.images.get(place as usize).ok_or_else(|| Failure::missing("it has no such image"))?;
            ("image", BASE64_STANDARD.decode(&image.base64).map_err(Failure::bad)?)
        }
        (None, Some(path))
            if session.person == OWNER && message.role == Role::Assistant && names(&message.text, path) =>
        {
            let bytes = read(call, &session, path).map_err(|error| Failure::missing(format!("{path}: {error:#}")))?;
            (path.rsplit('/').next().unwrap_or(path), bytes)
        }
        (None, Some(_)) => return Err(Failure::missing("that is not a file that an answer to the owner names")),
        _ => return Err(Failure::bad("give either `image` or `path`")),
    };
    let (media_type, way) =
        image::media_type(&bytes).map_or(("application/octet-stream", "attachment"), |it| (it, "inline"));
    let disposition = format!("{way}; filename*=UTF-8''{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
    Ok(([(header::CONTENT_TYPE, media_type.to_owned()), (header::CONTENT_DISPOSITION, disposition)], bytes)
        .into_response())
}

/// Whether the text has the path on a `MEDIA:` line, or as the target of a link.
fn names(text: &str, path: &str) -> bool {
    let bare = |text: &'_ str| text.trim_matches(['`', '*', '"', '\'', ' ', '\r']).to_owned();
    let mut attached = text.lines().filter_map(|line| bare(line).strip_prefix("MEDIA:").map(bare));
    attached.any(|named| named == path) || super::markdown::links_to(text, path)
}

/// As the session's own tools would, so that an answer cannot hand out what its work could not read.
fn read(call: &Call, session: &Session, path: &str) -> Result<Vec<u8>> {
    let real = Sandbox::for_session(&call.home.config, &call.home.db, session).readable(path)?;
    let file = real.metadata()?;
    ensure!(file.is_file(), "it is not a regular file");
    ensure!(file.len() <= LARGEST_DOWNLOAD, "it is over {} MB, so open it on the machine", LARGEST_DOWNLOAD >> 20);
    Ok(std::fs::read(real)?)
}
