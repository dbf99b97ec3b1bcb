//! What was said while the bot was away, on platforms that deliver only live but let a chat's history be read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use habitus_config::clock;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard};

use crate::{Address, Content, Fault, Incoming, Outcome, Post};

const KEY: &str = "backlog";
const MOST_CHATS: usize = 20;
/// Of one chat's history.
pub const MOST_PAGES: usize = 10;
/// Talk that is not for the bot is harmless to read again, so it is not worth a write each time.
const CHATTER_SAVED_EVERY: Duration = Duration::from_secs(60);

/// As the platform's history call names it.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Chat {
    pub at: Address,
    pub group: bool,
}

pub struct Said {
    /// In the platform's own unit.
    pub time: u64,
    pub chat: Chat,
    pub incoming: Incoming,
}

#[derive(Default, Deserialize, Serialize)]
struct Mark {
    /// Everything up to this time has been handed over, or is from before the bot was first used.
    until: u64,
    /// Where the bot was spoken to, the latest first.
    chats: Vec<Chat>,
    /// `None` until it has been loaded.
    #[serde(skip)]
    stored_at: Option<Instant>,
}

pub struct Backlog {
    post: Arc<dyn Post>,
    /// Turns milliseconds since 1970 into the platform's unit.
    time_of: fn(u64) -> u64,
    mark: Mutex<Mark>,
}

impl Backlog {
    pub fn new(post: Arc<dyn Post>, time_of: fn(u64) -> u64) -> Self {
        Self { post, time_of, mark: Mutex::default() }
    }

    /// Hands a message over, and notes how far the bot has read.
    pub async fn receive(&self, said: Said) -> Outcome<()> {
        let (is_for_bot, is_chatter) = match &said.incoming.content {
            Content::Message(it) if said.chat.group && !it.addressed => {
                (false, it.replies_to.is_none() && !it.text.starts_with('/'))
            }
            _ => (true, false),
        };
        self.post.receive(said.incoming).await?;
        let mut mark = self.mark().await?;
        mark.until = said.time;
        if is_for_bot {
            mark.put_first(said.chat);
        } else if is_chatter && mark.stored_at.is_some_and(|at| at.elapsed() < CHATTER_SAVED_EVERY) {
            return Ok(());
        }
        self.store(&mut mark).await
    }

    /// Adds a chat in which an answer may come.
    pub async fn watch(&self, chat: Chat) -> Outcome<()> {
        let mut mark = self.mark().await?;
        if mark.chats.contains(&chat) {
            return Ok(());
        }
        mark.put_first(chat);
        self.store(&mut mark).await
    }

    /// Hands over, oldest first, what `history` finds after a time in each chat.
    pub async fn catch_up<F>(&self, history: impl Fn(Chat, u64) -> F) -> Outcome<()>
    where
        F: Future<Output = Outcome<Vec<Said>>>,
    {
        let (until, chats) = self.mark().await.map(|mark| (mark.until, mark.chats.clone()))?;
        let mut missed = Vec::new();
        let mut unread = None;
        for chat in chats {
            let id = chat.at.chat.clone();
            match history(chat.clone(), until).await {
                Ok(found) => missed.extend(found.into_iter().filter(|said| said.time > until)),
                Err(Fault::Refused(why)) => {
                    unread = Some(format!("cannot read what was said in {id} while the bot was away: {why}"));
                    self.mark().await?.chats.retain(|known| *known != chat);
                }
                Err(fault) => return Err(fault),
            }
        }
        self.post.warn("history", unread.as_deref());
        missed.sort_by_key(|said| said.time);
        for said in missed {
            self.receive(said).await?;
        }
        Ok(())
    }

    /// Says that a chat's history went on past [`MOST_PAGES`].
    pub fn cut_short(&self, chat: &Chat) {
        let message = format!("too much was said in {} while the bot was away; some of it went unread", chat.at.chat);
        self.post.warn("backlog", Some(&message));
    }

    async fn mark(&self) -> Outcome<MutexGuard<'_, Mark>> {
        let mut mark = self.mark.lock().await;
        if mark.stored_at.is_none() {
            let stored = self.post.recall(KEY).await?.and_then(|text| serde_json::from_str(&text).ok());
            let first = || Mark { until: (self.time_of)(clock::now_ms().unsigned_abs()), ..Mark::default() };
            *mark = Mark { stored_at: Some(Instant::now()), ..stored.unwrap_or_else(first) };
        }
        Ok(mark)
    }

    async fn store(&self, mark: &mut Mark) -> Outcome<()> {
        mark.stored_at = Some(Instant::now());
        let text = serde_json::to_string(mark)?;
        self.post.keep(KEY, &text).await
    }
}

impl Mark {
    fn put_first(&mut self, chat: Chat) {
        self.chats.retain(|known| *known != chat);
        self.chats.insert(0, chat);
        self.chats.truncate(MOST_CHATS);
    }
}
