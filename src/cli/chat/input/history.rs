//! Earlier messages, kept in `<home>/history` as one JSON string a line.

use std::path::Path;

use anyhow::Result;
use habitus_config::atomic::{self, Lock};
use habitus_config::text;

use crate::home::OpenHome;

const MOST_ENTRIES: usize = 1_000;
/// A longer message can be recalled in this chat, but is not saved.
const LONGEST_SAVED: usize = 4 * 1024;
const FILE_LIMIT: u64 = 32 << 20;

pub struct History {
    home: OpenHome,
    entries: Vec<String>,
    /// While an entry is being shown: which, and what had been typed before.
    recalled: Option<(usize, String)>,
}

impl History {
    /// A file that cannot be read is replaced when the next message is saved.
    pub fn open(home: &OpenHome) -> Self {
        Self { home: home.clone(), entries: load(&home.config.paths.root().join("history")), recalled: None }
    }

    /// Other chats may be adding to the file too. A message that starts with a space is not saved.
    pub fn add(&mut self, message: &str) -> Result<()> {
        append(&mut self.entries, message);
        self.reset();
        if message.starts_with(' ') || message.len() > LONGEST_SAVED {
            return Ok(());
        }
        let _lock = Lock::acquire(&self.home.config.paths.locks().join("history"))?;
        let path = self.home.config.paths.root().join("history");
        let mut saved = load(&path);
        append(&mut saved, &self.home.config.secrets.mask(message));
        let lines = saved.into_iter().map(|entry| format!("{}\n", serde_json::Value::from(entry)));
        atomic::write_private(&path, lines.collect::<String>())
    }

    /// The entry before the one shown. With `matching`, the one that holds what had been typed.
    pub fn older(&mut self, typed: &str, matching: bool) -> Option<String> {
        let (at, draft) = self.recalled.get_or_insert_with(|| (self.entries.len(), typed.to_owned()));
        let wanted = if matching { draft.to_lowercase() } else { String::new() };
        *at = self.entries[..*at].iter().rposition(|entry| entry.to_lowercase().contains(&wanted))?;
        Some(self.entries[*at].clone())
    }

    /// The entry after the one shown or, past the newest, what had been typed.
    pub fn newer(&mut self) -> Option<String> {
        let (at, _) = self.recalled.as_mut()?;
        *at += 1;
        self.entries.get(*at).cloned().or_else(|| self.recalled.take().map(|(_, draft)| draft))
    }

    pub fn reset(&mut self) {
        self.recalled = None;
    }
}

fn load(path: &Path) -> Vec<String> {
    let source = text::read_optional(path, FILE_LIMIT).inspect_err(|error| tracing::warn!("{error:#}"));
    let source = source.ok().flatten().unwrap_or_default();
    let lines = source.lines().filter(|line| !line.trim().is_empty());
    lines.map(|line| serde_json::from_str(line).unwrap_or_else(|_| line.to_owned())).collect()
}

fn append(entries: &mut Vec<String>, message: &str) {
    entries.retain(|entry| entry != message);
    entries.push(message.to_owned());
    entries.drain(..entries.len().saturating_sub(MOST_ENTRIES));
}
