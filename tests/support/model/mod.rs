//! A scripted model server on loopback that rejects what real providers reject.

use serde_json::Value;

/// One scripted reply.
#[derive(Clone, Debug)]
pub struct Step {}

impl Step {
    pub fn text(_text: &str) -> Self {
        todo!()
    }
    pub fn call(_tool: &str, _arguments: Value) -> Self {
        todo!()
    }
    /// Several calls in one reply.
    pub fn calls<'a>(_calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        todo!()
    }
    /// A call whose arguments are sent exactly as given.
    pub fn raw_call(_tool: &str, _arguments: &str) -> Self {
        todo!()
    }
    /// An HTTP error with this message in the provider's usual body.
    pub fn error(_status: u16, _message: &str) -> Self {
        todo!()
    }
    /// Takes the request and never answers.
    pub fn hang() -> Self {
        todo!()
    }
    /// The reply ends at the output limit.
    pub fn at_output_limit(self) -> Self {
        todo!()
    }
    /// The connection dies half-way through the reply.
    pub fn dropped(self) -> Self {
        todo!()
    }
    /// The reply is held back until `gate` gives true. It is polled, and does not block other requests.
    pub fn after(self, _gate: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        todo!()
    }
}

/// A request, whatever its wire format.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub purpose: String,
    pub raw: String,
    pub body: Value,
    /// What the server reported for it: `raw.len() / 4` in; zeros if it was refused.
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Recorded {
    pub fn system(&self) -> String {
        todo!()
    }
    pub fn tool_names(&self) -> Vec<String> {
        todo!()
    }
    /// The text of every tool result, oldest first.
    pub fn results(&self) -> Vec<String> {
        todo!()
    }
    /// The text of every message in the user's role, oldest first.
    pub fn user_texts(&self) -> Vec<String> {
        todo!()
    }
    /// Whether this is `earlier` plus new messages, cache markers aside.
    pub fn extends(&self, _earlier: &Recorded) -> bool {
        todo!()
    }
}

pub struct ModelServer {}

impl ModelServer {
    pub fn start() -> Self {
        todo!()
    }
    /// The base URL, ending in `/v1`.
    pub fn url(&self) -> String {
        todo!()
    }
    /// A URL on this server under which everything is 404.
    pub fn nowhere(&self) -> String {
        todo!()
    }
    /// Replaces the replies to requests whose purpose is `turn`. Past its end a script answers "done".
    pub fn script(&self, _steps: impl IntoIterator<Item = Step>) {
        todo!()
    }
    pub fn script_for(&self, _purpose: &str, _steps: impl IntoIterator<Item = Step>) {
        todo!()
    }
    /// Answers requests of this purpose with a function, in place of a script.
    pub fn respond(&self, _purpose: &str, _reply: impl FnMut(&Recorded) -> Step + Send + 'static) {
        todo!()
    }
    /// Longer requests get the provider's overflow error. That is not counted as a rejection.
    pub fn set_window(&self, _tokens: u64) {
        todo!()
    }
    /// Every request so far, recorded as it arrived.
    pub fn requests(&self) -> Vec<Recorded> {
        todo!()
    }
    pub fn requests_for(&self, _purpose: &str) -> Vec<Recorded> {
        todo!()
    }
    /// The newest request whose purpose is `turn`.
    pub fn last_request(&self) -> Recorded {
        todo!()
    }
    /// Why each invalid request was refused.
    pub fn rejections(&self) -> Vec<String> {
        todo!()
    }
}
