//! What the engine is asked, and what it replies.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct Chat {
    /// Instructions that rarely change. With the tools and examples, they are read once and kept on disk.
    pub stable: String,
    /// The rest of the system prompt.
    pub situation: String,
    pub tools: Vec<Tool>,
    /// Conversations shown before the real one.
    pub examples: Vec<Example>,
    pub messages: Vec<Message>,
    pub expect: Expect,
    /// A call is made unless some word is likelier by more than this, in natural logarithms.
    pub eagerness: f32,
    pub max_tokens: Option<usize>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    /// A stricter schema for this request, to which the model is held without being shown it. `false` bars the tool.
    pub narrowed: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct Example {
    pub situation: String,
    pub messages: Vec<Message>,
}

#[derive(Clone, Debug)]
pub enum Message {
    User(String),
    /// Words of the runtime, which continue the user's request.
    Note(String),
    Assistant {
        text: String,
        calls: Vec<Call>,
    },
    Result(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: String,
    pub arguments: Value,
}

#[derive(Clone, Debug, Default)]
pub enum Expect {
    #[default]
    TextOrCall,
    Text,
    /// JSON that fits this schema.
    Json(Value),
}

#[derive(Debug, Default)]
pub struct Reply {
    pub text: String,
    pub call: Option<Call>,
    /// It ran out of tokens or began to repeat itself.
    pub cut_short: bool,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Tokens of the request, including `cached`.
    pub input: usize,
    pub cached: usize,
    pub output: usize,
    pub reading: Duration,
    pub writing: Duration,
}

/// Work that takes long enough to show.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Stage {
    Downloading,
    Verifying,
    Quantising,
    Reading,
}

/// The caller's view of the engine at work.
pub trait Observer {
    /// Asked before anything is downloaded.
    fn allow_download(&self, name: &str, bytes: u64) -> bool;
    fn progress(&self, stage: Stage, done: u64, total: u64);
    fn notice(&self, text: &str);
    /// The next piece of the reply.
    fn text(&self, piece: &str);
    fn cancelled(&self) -> bool;
}

pub(crate) fn check_cancelled(observer: &dyn Observer) -> crate::Result<()> {
    if observer.cancelled() { Err(crate::Error::Cancelled) } else { Ok(()) }
}
