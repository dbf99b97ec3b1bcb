//! A turn's channel to whoever is listening: events go out, and answers and steering come in.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use habitus_model::{Listener, Update};
use tokio::sync::{mpsc, oneshot};

pub use crate::protocol::Attendance;
use crate::protocol::{Command, Decision, Event, Grant, Input};

#[derive(Clone)]
pub struct Link {
    events: mpsc::UnboundedSender<Event>,
    attendance: Attendance,
    /// Actions that the owner has approved beforehand.
    granted: Arc<[String]>,
    inbox: Arc<Mutex<Inbox>>,
    /// A subagent's link carries its tool calls and approvals, but not its words or the person's.
    nested: bool,
    detailed: bool,
}

#[derive(Default)]
struct Inbox {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Command>>,
    steering: Vec<Input>,
}

impl Link {
    pub fn new(attendance: Attendance) -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (events, receiver) = mpsc::unbounded_channel();
        let link =
            Self { events, attendance, granted: Arc::default(), inbox: Arc::default(), nested: false, detailed: false };
        (link, receiver)
    }

    /// For background work that nobody watches.
    pub fn detached() -> Self {
        Self::new(Attendance::Unattended).0
    }

    pub fn granting(self, actions: &[String]) -> Self {
        Self { granted: actions.into(), ..self }
    }

    pub fn detailed(self, detailed: bool) -> Self {
        Self { detailed, ..self }
    }

    /// Whether the listener wants edits, plans and results.
    pub fn is_detailed(&self) -> bool {
        self.detailed
    }

    pub fn for_subagent(&self) -> Self {
        Self { nested: true, ..self.clone() }
    }

    pub fn attendance(&self) -> Attendance {
        self.attendance
    }

    pub fn emit(&self, event: Event) {
        let is_speech = matches!(event, Event::Text { .. } | Event::Reasoning { .. } | Event::Discard);
        if !(self.nested && is_speech) {
            // A turn goes on when its listener has left.
            let _ = self.events.send(event);
        }
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.emit(Event::Notice { text: text.into() });
    }

    /// `None` if nobody is there to answer.
    pub async fn ask(&self, text: String, choices: Vec<String>) -> Option<String> {
        match self.request(|id| Event::Question { id, text, choices }).await? {
            Command::Answer { text, .. } => Some(text),
            _ => None,
        }
    }

    /// `None` if nobody is there to decide.
    pub async fn approve(&self, action: String, rule: String) -> Option<Decision> {
        if self.attendance == Attendance::Preapproved || self.granted.contains(&action) {
            return Some(Decision::Once);
        }
        if self.attendance == Attendance::Unattended {
            self.emit(Event::Denied { grant: Grant::Action(action) });
            return None;
        }
        match self.request(|id| Event::Approval { id, action, rule }).await? {
            Command::Decide { decision, .. } => Some(decision),
            _ => None,
        }
    }

    async fn request(&self, event: impl FnOnce(u64) -> Event) -> Option<Command> {
        if self.attendance != Attendance::Attended {
            return None;
        }
        let (sender, reply) = oneshot::channel();
        let id = {
            let mut inbox = self.inbox();
            inbox.last_id += 1;
            let id = inbox.last_id;
            inbox.waiting.retain(|_, waiter| !waiter.is_closed());
            inbox.waiting.insert(id, sender);
            id
        };
        self.emit(event(id));
        tokio::select! {
            reply = reply => reply.ok(),
            () = self.events.closed() => None,
        }
    }

    /// Hands a reply to whoever asked question `id`.
    pub fn reply(&self, id: u64, reply: Command) {
        if let Some(waiter) = self.inbox().waiting.remove(&id) {
            let _ = waiter.send(reply);
        }
    }

    pub fn steer(&self, input: Input) {
        self.inbox().steering.push(input);
    }

    pub fn steering_len(&self) -> usize {
        self.inbox().steering.len()
    }

    pub fn take_steering(&self) -> Vec<Input> {
        if self.nested { Vec::new() } else { std::mem::take(&mut self.inbox().steering) }
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Listener for Link {
    fn update(&self, update: Update) {
        self.emit(match update {
            Update::Text(text) => Event::Text { text },
            Update::Reasoning(text) => Event::Reasoning { text },
            Update::Discard => Event::Discard,
            Update::Notice(text) => Event::Notice { text },
            Update::Progress { label, done, total } => Event::Progress { label, done, total },
        });
    }

    async fn confirm(&self, question: String) -> Option<bool> {
        if self.attendance != Attendance::Attended {
            return None;
        }
        let answer = self.ask(question, vec!["Yes".into(), "No".into()]).await.unwrap_or_default();
        Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}
