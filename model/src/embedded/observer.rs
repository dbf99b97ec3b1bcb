//! Turns the engine's reports, made on its own thread, into a listener's updates.

use std::cell::Cell;
use std::sync::Arc;

use habitus_embedded::{Observer, Stage, size};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::{Listener, Update};

/// Fewer tokens are read too soon to need a progress bar.
const LONG_READING: u64 = 200;

pub struct ListenerObserver {
    listener: Arc<dyn Listener>,
    cancel: CancellationToken,
    pub runtime: Handle,
    /// The stage and the percentage last shown.
    shown: Cell<Option<(Stage, u64)>>,
}

impl ListenerObserver {
    pub fn new(listener: Arc<dyn Listener>, cancel: CancellationToken) -> Self {
        Self { listener, cancel, runtime: Handle::current(), shown: Cell::default() }
    }
}

impl Observer for ListenerObserver {
    fn allow_download(&self, name: &str, bytes: u64) -> bool {
        let what = format!("{name} ({}) from Hugging Face", size(bytes));
        let question = self.listener.confirm(format!("Download {what}?"));
        let Some(answer) = self.runtime.block_on(self.cancel.run_until_cancelled(question)) else { return false };
        if answer.is_none() {
            self.listener.update(Update::Notice(format!("Downloading {what}.")));
        }
        answer.unwrap_or(true)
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
        if self.shown.get() != now {
            self.shown.set(now);
            self.listener.update(Update::Progress { label: label.into(), done, total });
        }
    }

    fn notice(&self, text: &str) {
        self.listener.update(Update::Notice(text.to_owned()));
    }

    fn text(&self, piece: &str) {
        if !self.cancelled() {
            self.listener.update(Update::Text(piece.into()));
        }
    }

    fn cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }
}
