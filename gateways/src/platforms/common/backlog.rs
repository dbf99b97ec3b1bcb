//! What was said while the bot was away, on platforms that deliver only live but let a chat's history be read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use habitus_config::clock;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard};

use crate::{Address, Content, GatewayError, GatewayHost, GatewayResult, Incoming};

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

pub struct TimedMessage {
    /// In the platform's own unit.
    pub time: u64,
    pub chat: Chat,
    pub incoming: Incoming,
}

enum Relevance {
    ForBot,
    /// A reply or a command in a group, which the daemon may take to be for the bot.
    MaybeForBot,
    /// Talk in a group that has nothing to do with the bot.
    Chatter,
}

impl TimedMessage {
    fn relevance(&self) -> Relevance {
        let Content::Message(message) = &self.incoming.content else { return Relevance::ForBot };
        if !self.chat.group || message.addressed {
            Relevance::ForBot
        } else if message.replies_to.is_some() || message.text.starts_with('/') {
            Relevance::MaybeForBot
        } else {
            Relevance::Chatter
        }
    }
}

/// How far the bot has read, and where.
#[derive(Default, Deserialize, Serialize)]
struct ReadPosition {
    /// Everything up to this time has been handed over, or is from before the bot was first used.
    until: u64,
    /// Where the bot was spoken to, the latest first.
    chats: Vec<Chat>,
    /// `None` until it has been loaded.
    #[serde(skip)]
    stored_at: Option<Instant>,
}

pub struct Backlog {
    host: Arc<dyn GatewayHost>,
    /// Turns milliseconds since 1970 into the platform's unit.
    time_of: fn(u64) -> u64,
    position: Mutex<ReadPosition>,
}

impl Backlog {
    pub fn new(host: Arc<dyn GatewayHost>, time_of: fn(u64) -> u64) -> Self {
        Self { host, time_of, position: Mutex::default() }
    }

    /// Hands a message over, and notes how far the bot has read.
    pub async fn receive(&self, timed_message: TimedMessage) -> GatewayResult<()> {
        let relevance = timed_message.relevance();
        self.host.receive(timed_message.incoming).await?;
        let mut position = self.position().await?;
        position.until = timed_message.time;
        let was_stored_lately = position.stored_at.is_some_and(|at| at.elapsed() < CHATTER_SAVED_EVERY);
        match relevance {
            Relevance::ForBot => position.put_first(timed_message.chat),
            Relevance::Chatter if was_stored_lately => return Ok(()),
            Relevance::Chatter | Relevance::MaybeForBot => {}
        }
        self.store(&mut position).await
    }

    /// Adds a chat in which an answer may come.
    pub async fn watch(&self, chat: Chat) -> GatewayResult<()> {
        let mut position = self.position().await?;
        if position.chats.contains(&chat) {
            return Ok(());
        }
        position.put_first(chat);
        self.store(&mut position).await
    }

    /// Hands over, oldest first, what `history` finds after a time in each chat.
    pub async fn catch_up<F>(&self, history: impl Fn(Chat, u64) -> F) -> GatewayResult<()>
    where
        F: Future<Output = GatewayResult<Vec<TimedMessage>>>,
    {
        let (until, chats) = self.position().await.map(|position| (position.until, position.chats.clone()))?;
        let mut missed = Vec::new();
        let mut unread = None;
        for chat in chats {
            let id = chat.at.chat.clone();
            match history(chat.clone(), until).await {
                Ok(found) => missed.extend(found.into_iter().filter(|timed_message| timed_message.time > until)),
                Err(GatewayError::Refused(why)) => {
                    unread = Some(format!("cannot read what was said in {id} while the bot was away: {why}"));
                    self.position().await?.chats.retain(|known| *known != chat);
                }
                Err(error) => return Err(error),
            }
        }
        self.host.warn("history", unread.as_deref());
        missed.sort_by_key(|timed_message| timed_message.time);
        for timed_message in missed {
            self.receive(timed_message).await?;
        }
        Ok(())
    }

    /// Says that a chat's history went on past [`MOST_PAGES`].
    pub fn warn_of_unread(&self, chat: &Chat) {
        let message = format!("too much was said in {} while the bot was away; some of it went unread", chat.at.chat);
        self.host.warn("backlog", Some(&message));
    }

    async fn position(&self) -> GatewayResult<MutexGuard<'_, ReadPosition>> {
        let mut position = self.position.lock().await;
        if position.stored_at.is_none() {
            let stored = self.host.load(KEY).await?.and_then(|text| serde_json::from_str(&text).ok());
            let first =
                || ReadPosition { until: (self.time_of)(clock::now_ms().unsigned_abs()), ..ReadPosition::default() };
            *position = ReadPosition { stored_at: Some(Instant::now()), ..stored.unwrap_or_else(first) };
        }
        Ok(position)
    }

    async fn store(&self, position: &mut ReadPosition) -> GatewayResult<()> {
        position.stored_at = Some(Instant::now());
        let text = serde_json::to_string(position)?;
        self.host.save(KEY, &text).await
    }
}

impl ReadPosition {
    fn put_first(&mut self, chat: Chat) {
        self.chats.retain(|known| *known != chat);
        self.chats.insert(0, chat);
        self.chats.truncate(MOST_CHATS);
    }
}
