//! Turns the engine's reports, made on its own thread, into a link's events.

use std::cell::Cell;

use habitus_embedded::{Observer, Stage, size};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::link::{Attendance, Link};
use crate::protocol::Event;

/// Fewer tokens are read too soon to need a progress bar.
const LONG_READING: u64 = 200;

pub struct Watcher {
    link: Link,
    cancel: CancellationToken,
    pub runtime: Handle,
    /// The stage and the percentage last shown.
    shown: Cell<Option<(Stage, u64)>>,
}

impl Watcher {
    pub fn new(link: Link, cancel: CancellationToken) -> Self {
        Self { link, cancel, runtime: Handle::current(), shown: Cell::default() }
    }
}

impl Observer for Watcher {
    fn allow_download(&self, name: &str, bytes: u64) -> bool {
        let what = format!("{name} ({}) from Hugging Face", size(bytes));
        if self.link.attendance() != Attendance::Attended {
            self.link.notice(format!("Downloading {what}."));
            return true;
        }
        let question = self.link.ask(format!("Download {what}?"), vec!["Yes".into(), "No".into()]);
        let answer = self.runtime.block_on(self.cancel.run_until_cancelled(question)).flatten();
        answer.is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    fn progress(&self, stage: Stage, done: u64, total: u64) {
        let label = match stage {
            Stage::Downloading => "Downloading the model",
            Stage::Verifying => "Checking the download",
            Stage::Quantising => "Quantising the model (once)",
            Stage::Reading if total < LONG_READING => return,
            Stage::Reading => "Reading the prompt",
        };
        let now = Some((stage, done.saturating_mul(100) / total.max(1)));
        if self.shown.replace(now) != now {
            self.link.emit(Event::Progress { label: label.into(), done, total });
        }
    }

    fn notice(&self, text: &str) {
        self.link.notice(text);
    }

    fn text(&self, piece: &str) {
        if !self.cancelled() {
            self.link.emit(Event::Text { text: piece.into() });
        }
    }

    fn cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }
}
