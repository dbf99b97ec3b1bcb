//! A reply while it arrives, whatever its wire format.

use std::collections::HashSet;

use habitus_memory::{Message, Reasoning, Role, ToolCall};
use serde_json::Value;

use super::{Reply, Request, Stop};
use crate::protocol::Event;

/// `input` includes `cached` and `cache_write`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub cache_write: u64,
    pub output: u64,
    /// What the provider itself says that it cost.
    pub usd: Option<f64>,
}

pub struct Draft<'a> {
    request: &'a Request<'a>,
    text: String,
    reasoning: String,
    pub calls: Vec<ToolCall>,
    /// What the provider wants sent back with this reply.
    pub replay: Value,
    /// Set once the provider has said that the reply is whole.
    pub stop: Option<Stop>,
    /// Nothing more will come, not even the usage.
    pub closed: bool,
    pub tokens: Tokens,
}

impl<'a> Draft<'a> {
    pub fn new(request: &'a Request<'a>) -> Self {
        let (text, reasoning, calls, replay, tokens) = Default::default();
        Self { request, text, reasoning, calls, replay, stop: None, closed: false, tokens }
    }

    pub fn say(&mut self, text: &str) {
        if !text.is_empty() {
            self.text.push_str(text);
            self.request.link.emit(Event::Text { text: text.to_owned() });
        }
    }

    pub fn think(&mut self, text: &str) {
        if !text.is_empty() {
            self.reasoning.push_str(text);
            self.request.link.emit(Event::Reasoning { text: text.to_owned() });
        }
    }

    /// Bytes that the model has written so far.
    pub fn written(&self) -> usize {
        let calls: usize = self.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum();
        self.text.len() + self.reasoning.len() + calls
    }

    pub fn into_reply(mut self, stop: Stop, origin: &str) -> Reply {
        self.tidy_calls(stop);
        let Self { text, reasoning, calls, replay, .. } = self;
        let reasoning = (!reasoning.is_empty() || !replay.is_null()).then(|| Reasoning {
            origin: origin.to_owned(),
            text: reasoning,
            replay,
            stale: false,
        });
        Reply { message: Message { calls, reasoning, ..Message::new(Role::Assistant, text) }, stop }
    }

    /// Some servers give no ids, or the same ones in every reply.
    fn tidy_calls(&mut self, stop: Stop) {
        let earlier = self.request.messages.iter().flat_map(|message| &message.calls);
        let mut ids: HashSet<&str> = earlier.map(|call| call.id.as_str()).collect();
        for call in &mut self.calls {
            if call.id.is_empty() || ids.contains(call.id.as_str()) {
                call.id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
            }
            if stop == Stop::Done && call.arguments.trim().is_empty() {
                call.arguments = "{}".to_owned();
            }
            ids.insert(&call.id);
        }
    }
}
