//! Signs that an answer is coming: the typing sign, and a message that grows by edits. Losing one loses nothing, so
//! they skip the outbox.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use habitus_config::{Config, clip};
use habitus_gateways::format::split;
use habitus_gateways::{Edits, Fault, Text};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::chat::Chat;
use crate::home::OpenHome;
use crate::outbox::{self, Line};

/// An answer that is whole sooner than this comes as one message.
const FIRST_WAIT: Duration = Duration::from_millis(1_200);
const PATIENCE: Duration = Duration::from_secs(10);
/// Kept for the final text, and for one more try of it.
const EDITS_SPARED: u32 = 2;

pub struct Draft {
    text: watch::Sender<String>,
    task: JoinHandle<()>,
}

impl Draft {
    pub fn begin(home: OpenHome, line: Arc<Line>, chat: Chat) -> Self {
        let (text, written) = watch::channel(String::new());
        let task = tokio::spawn(async move {
            tokio::select! {
                () = keep_typing(&line, &chat) => {}
                grown = grow(&home, &line, &chat, written.clone()) => {
                    grown.unwrap_or_else(|error| tracing::debug!(gateway = line.name, "streaming stopped: {error:#}"));
                    tokio::select! { () = keep_typing(&line, &chat) => {}, () = ended(written) => {} }
                }
            }
        });
        Self { text, task }
    }

    pub fn add(&self, more: &str) {
        self.text.send_modify(|text| text.push_str(more));
    }

    pub fn is_empty(&self) -> bool {
        self.text.borrow().is_empty()
    }

    pub fn clear(&self) {
        self.text.send_replace(String::new());
    }

    /// Gives the text. Once this returns, no edit is on its way, and the chat's record has the message if there is one.
    pub async fn finish(self) -> String {
        let text = self.text.borrow().clone();
        drop(self.text);
        let _ = self.task.await;
        text
    }
}

async fn ended(mut written: watch::Receiver<String>) {
    while written.changed().await.is_ok() {}
}

/// Never returns.
async fn keep_typing(line: &Line, chat: &Chat) {
    // The last answer goes out first, since a message ends the sign. A quick one needs none.
    sleep(FIRST_WAIT / 4).await;
    while let Some(every) = line.adapter.abilities().typing {
        let is_free = line.can_send() && line.wait_for(&chat.at.chat) <= line.adapter.abilities().pace;
        let shown = if is_free { timeout(PATIENCE, line.adapter.typing(&chat.at)).await.ok() } else { None };
        sleep(if let Some(Err(Fault::RateLimited(wait))) = shown { wait.max(every) } else { every }).await;
    }
    std::future::pending().await
}

async fn grow(home: &OpenHome, line: &Line, chat: &Chat, mut written: watch::Receiver<String>) -> Result<()> {
    let is_wanted =
        home.config.settings.gateways.get(&line.name).is_some_and(|settings| settings.stream != Some(false));
    let Some(Edits { every, most }) = line.adapter.abilities().edits.filter(|_| is_wanted) else { return Ok(()) };
    let mut shown = String::new();
    let mut edits = 0;
    while edits + EDITS_SPARED < most && written.changed().await.is_ok() {
        let wait = if shown.is_empty() { FIRST_WAIT } else { every };
        if timeout(wait.max(line.wait_for(&chat.at.chat)), ended(written.clone())).await.is_ok() {
            break;
        }
        let Some(markdown) = first_piece(&home.config, line, &written.borrow_and_update()) else { continue };
        // It must not overtake what was said before it.
        if markdown == shown || !line.can_send() || outbox::is_waiting_for(&home.db, &chat.target())? {
            continue;
        }
        let standing = chat.standing(&home.db)?;
        let key = uuid::Uuid::new_v4().to_string();
        let text = Text { markdown, key, answers: standing.answers, buttons: Vec::new(), unfinished: true };
        if let Some(id) = &standing.draft {
            timeout(PATIENCE, line.paced(&chat.at.chat, line.adapter.edit(&chat.at, id, &text))).await??;
            edits += 1;
        } else {
            let id = timeout(PATIENCE, line.paced(&chat.at.chat, line.adapter.send(&chat.at, &text))).await??;
            home.db.write(|transaction| chat.set_draft(transaction, Some(&id)))?;
        }
        shown = text.markdown;
    }
    Ok(())
}

/// As much as one message holds, short of anything that may turn out to be a secret.
fn first_piece(config: &Config, line: &Line, text: &str) -> Option<String> {
    let layout = line.adapter.abilities().layout;
    let start = clip::head(text, layout.size.saturating_mul(4));
    let masked = config.secrets.mask(clip::head(start, config.secrets.settled(start)));
    split(&outbox::without_media(&masked), &layout).into_iter().next()
}
