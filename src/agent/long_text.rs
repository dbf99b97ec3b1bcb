//! Text too long for a prompt: its ends are shown, and all of it is kept where the agent can read on.

use std::path::Path;

use habitus_config::{atomic, clip};
use sha2::{Digest, Sha256};

use super::prompt::note_text;

/// Room for the note that stands in for the middle.
const NOTE_BYTES: usize = 300;

/// `text` if it is within `limit` bytes; else its start and end, with the whole saved under `folder`.
pub fn fit(text: String, limit: usize, folder: &Path) -> String {
    if text.len() <= limit {
        return text;
    }
    let room = limit.saturating_sub(NOTE_BYTES);
    let head = without_last_partial_line(clip::head(&text, room * 2 / 3));
    let tail = without_first_partial_line(clip::tail(&text, room / 3));

    let name = habitus_config::hex(&Sha256::digest(&text)[..5]);
    let path = folder.join(format!("output-{name}.txt"));
    let saved = atomic::write_private(&path, &text).inspect_err(|error| tracing::warn!("{error:#}"));
    let values = [
        ("omitted", (text.len() - head.len() - tail.len()).to_string()),
        ("size", text.len().to_string()),
        ("lines", text.lines().count().to_string()),
        ("line", head.lines().count().max(1).to_string()),
        ("path", path.display().to_string()),
    ];
    let values = values.each_ref().map(|(name, value)| (*name, value.as_str()));
    format!("{head}\n{}\n{tail}", note_text(if saved.is_ok() { "long text" } else { "long text lost" }, &values))
}

/// Whole lines read better, unless that would cost most of what is shown.
pub fn without_last_partial_line(head: &str) -> &str {
    match head.rsplit_once('\n') {
        Some((lines, _)) if lines.len() > head.len() / 2 => lines,
        _ => head,
    }
}

pub fn without_first_partial_line(tail: &str) -> &str {
    match tail.split_once('\n') {
        Some((_, lines)) if lines.len() > tail.len() / 2 => lines,
        _ => tail,
    }
}
