//! What several chat apps have in common.

mod backlog;
mod line;

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use habitus_config::clock;
use reqwest::multipart::Part;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use backlog::{Backlog, Chat, MOST_PAGES, Said};
pub use line::{Heard, Line};

use crate::format::{Dialect, render};
use crate::{Content, Fault, Outcome, Upload};

/// Platforms leave fields out, or null, as they please.
pub trait Lenient {
    /// Empty unless it is a string.
    fn text(&self) -> &str;
    /// A string that is not empty.
    fn filled(&self) -> Option<String>;
    /// Empty unless it is an array.
    fn items(&self) -> &[Value];
    /// The JSON that a string holds.
    fn unpacked(&self) -> Value;
    /// A string that the platform's answer cannot do without.
    fn required(&self, what: &str) -> Outcome<String> {
        self.filled().ok_or_else(|| Fault::Passing(format!("the platform's answer holds no {what}")))
    }
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn filled(&self) -> Option<String> {
        filled(self.text())
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn unpacked(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

pub fn filled(text: &str) -> Option<String> {
    (!text.trim().is_empty()).then(|| text.to_owned())
}

pub fn clipped(text: &str, characters: usize) -> String {
    text.chars().take(characters).collect()
}

/// The start of a message, for a notification.
pub fn preview(markdown: &str) -> String {
    clipped(render(markdown, Dialect::Plain).lines().next().unwrap_or("…"), 40)
}

/// An idempotency key for a platform that takes fewer characters than ours may have.
pub fn shortened(key: &str, length: usize) -> String {
    clipped(&habitus_config::hex(&Sha256::digest(key)), length)
}

/// An id that is about to become part of a path.
pub fn segment(id: &str) -> Outcome<&str> {
    match !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        true => Ok(id),
        false => Err(Fault::Refused(format!("{:?} is not an id on this platform", clipped(id, 80)))),
    }
}

pub fn file_part(file: &Upload) -> Outcome<Part> {
    Ok(Part::bytes(file.data.clone()).file_name(file.name.clone()).mime_str(&file.mime())?)
}

pub fn unreadable() -> Content {
    Content::Unreadable("I can read text, pictures, files and voice notes here, but not this.".into())
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A token that the app's secret buys for a while, with the time at which to renew it.
#[derive(Default)]
pub struct AccessToken(tokio::sync::Mutex<Option<(String, i64)>>);

impl AccessToken {
    const RENEWED_EARLY_S: i64 = 600;

    /// `buy` gives a token and its life in seconds. It runs only if there is no fresh token.
    pub async fn get(&self, buy: impl Future<Output = Outcome<(String, i64)>>) -> Outcome<String> {
        let mut held = self.0.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, until)| clock::now_ms() < *until) {
            return Ok(token.clone());
        }
        let (token, life) = buy.await?;
        let kept_for = life.saturating_sub(Self::RENEWED_EARLY_S).saturating_mul(1000);
        *held = Some((token.clone(), clock::now_ms().saturating_add(kept_for)));
        Ok(token)
    }

    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}

/// Short-lived handles for replying, by id. They are credentials, so they stay in memory.
#[derive(Default)]
pub struct Recent(Mutex<VecDeque<(String, String)>>);

impl Recent {
    const MOST: usize = 256;

    pub fn put(&self, id: &str, handle: &str) {
        let mut entries = locked(&self.0);
        entries.retain(|(known, _)| known != id);
        entries.push_front((id.to_owned(), handle.to_owned()));
        entries.truncate(Self::MOST);
    }

    pub fn get(&self, id: &str) -> Option<String> {
        locked(&self.0).iter().find(|(known, _)| known == id).map(|(_, handle)| handle.clone())
    }
}
