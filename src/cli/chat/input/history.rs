//! Earlier messages, kept in `<home>/history` as one JSON string a line.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use habitus_config::atomic::{self, Lock};
use habitus_config::{Config, Secrets, text};

const MOST_ENTRIES: usize = 1_000;
/// A longer message can be recalled in this chat, but is not saved.
const LONGEST_SAVED: usize = 4 * 1024;
const FILE_LIMIT: u64 = 32 << 20;

pub struct History {
    file: PathBuf,
    lock_file: PathBuf,
    secrets: Arc<Secrets>,
    entries: Vec<String>,
    recalled: Option<Recalled>,
}

/// An entry that is being shown in place of what had been typed.
struct Recalled {
    index: usize,
    draft: String,
}

impl History {
    /// A file that cannot be read is replaced when the next message is saved.
    pub fn open(config: &Config) -> Self {
        let file = config.paths.root().join("history");
        Self {
            entries: load(&file),
            file,
            lock_file: config.paths.locks().join("history"),
            secrets: config.secrets.clone(),
            recalled: None,
        }
    }

    /// Other chats may be adding to the file too. A message that starts with a space is not saved.
    pub fn add(&mut self, message: &str) -> Result<()> {
        append(&mut self.entries, message);
        self.reset();
        if message.starts_with(' ') || message.len() > LONGEST_SAVED {
            return Ok(());
        }
        let _lock = Lock::acquire(&self.lock_file)?;
        let mut saved = load(&self.file);
        append(&mut saved, &self.secrets.mask(message));
        let lines = saved.into_iter().map(|entry| format!("{}\n", serde_json::Value::from(entry)));
        atomic::write_private(&self.file, lines.collect::<String>())
    }

    /// The entry before the one shown.
    pub fn older(&mut self, typed: &str) -> Option<String> {
        self.older_where(typed, |_entry, _draft| true)
    }

    /// The previous entry that holds what had been typed, in any letter case.
    pub fn older_matching(&mut self, typed: &str) -> Option<String> {
        self.older_where(typed, |entry, draft| entry.to_lowercase().contains(&draft.to_lowercase()))
    }

    fn older_where(&mut self, typed: &str, is_wanted: fn(&str, &str) -> bool) -> Option<String> {
        let recalled =
            self.recalled.get_or_insert_with(|| Recalled { index: self.entries.len(), draft: typed.to_owned() });
        recalled.index = self.entries[..recalled.index].iter().rposition(|entry| is_wanted(entry, &recalled.draft))?;
        Some(self.entries[recalled.index].clone())
    }

    /// The entry after the one shown or, past the newest, what had been typed.
    pub fn newer(&mut self) -> Option<String> {
        let recalled = self.recalled.as_mut()?;
        recalled.index += 1;
        match self.entries.get(recalled.index) {
            Some(entry) => Some(entry.clone()),
            None => Some(self.recalled.take()?.draft),
        }
    }

    pub fn reset(&mut self) {
        self.recalled = None;
    }
}

fn load(path: &Path) -> Vec<String> {
    let source = match text::read_optional(path, FILE_LIMIT) {
        Ok(source) => source.unwrap_or_default(),
        Err(error) => {
            tracing::warn!("{error:#}");
            return Vec::new();
        }
    };
    let lines = source.lines().filter(|line| !line.trim().is_empty());
    lines.map(|line| serde_json::from_str(line).unwrap_or_else(|_| line.to_owned())).collect()
}

fn append(entries: &mut Vec<String>, message: &str) {
    entries.retain(|entry| entry != message);
    entries.push(message.to_owned());
    entries.drain(..entries.len().saturating_sub(MOST_ENTRIES));
}
