//! A chat completion as OpenAI gives it, whole or in chunks.

use habitus_config::clock;
use habitus_memory::journal::{Exit, Usage};
use schemars::JsonSchema;
use serde::Serialize;

use super::request::CompletionRequest;
use super::turn::Progress;
use crate::http::handlers::models::MODEL;
use crate::protocol::Report;

#[derive(Serialize, JsonSchema)]
pub struct Completion {
    id: String,
    object: &'static str,
    created: i64,
    model: &'static str,
    choices: Vec<Choice>,
    usage: CompletionUsage,
}

#[derive(Serialize, JsonSchema)]
struct Choice {
    index: u32,
    message: CompletionMessage,
    finish_reason: FinishReason,
}

#[derive(Serialize, JsonSchema)]
struct CompletionMessage {
    role: &'static str,
    content: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FinishReason {
    Stop,
    Length,
}

impl From<Exit> for FinishReason {
    fn from(exit: Exit) -> Self {
        if exit == Exit::Answered { Self::Stop } else { Self::Length }
    }
}

#[derive(Serialize, JsonSchema)]
struct CompletionUsage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
    prompt_tokens_details: PromptTokensDetails,
}

#[derive(Serialize, JsonSchema)]
struct PromptTokensDetails {
    cached_tokens: u64,
}

impl From<Usage> for CompletionUsage {
    fn from(usage: Usage) -> Self {
        Self {
            prompt_tokens: usage.input,
            completion_tokens: usage.output,
            total_tokens: usage.input + usage.output,
            prompt_tokens_details: PromptTokensDetails { cached_tokens: usage.cached },
        }
    }
}

#[derive(Serialize)]
pub struct Chunk {
    id: String,
    object: &'static str,
    created: i64,
    model: &'static str,
    choices: Vec<ChunkChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<CompletionUsage>,
}

#[derive(Serialize)]
struct ChunkChoice {
    index: u32,
    delta: Delta,
    finish_reason: Option<FinishReason>,
}

#[derive(Default, Serialize)]
struct Delta {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
}

impl Delta {
    fn content(text: String) -> Self {
        Self { content: Some(text), ..Self::default() }
    }
}

/// What all parts of one response have in common.
pub struct Envelope {
    id: String,
    created: i64,
    streams_usage: bool,
}

impl Envelope {
    pub fn for_request(request: &CompletionRequest) -> Self {
        Self {
            id: format!("chatcmpl-{}", uuid::Uuid::new_v4().simple()),
            created: clock::now_ms() / 1000,
            streams_usage: request.wants_usage_streamed(),
        }
    }

    pub fn completion(self, report: Report) -> Completion {
        let message = CompletionMessage { role: "assistant", content: report.answer };
        Completion {
            id: self.id,
            object: "chat.completion",
            created: self.created,
            model: MODEL,
            choices: vec![Choice { index: 0, message, finish_reason: report.exit.into() }],
            usage: report.usage.into(),
        }
    }

    pub fn opening_chunk(&self) -> Chunk {
        self.delta_chunk(Delta { role: Some("assistant"), ..Delta::content(String::new()) }, None)
    }

    pub fn chunks(&self, progress: Progress) -> Vec<Chunk> {
        match progress {
            Progress::Work(text) | Progress::Content(text) if text.is_empty() => Vec::new(),
            Progress::Content(text) => vec![self.delta_chunk(Delta::content(text), None)],
            Progress::Work(text) => {
                vec![self.delta_chunk(Delta { reasoning_content: Some(text), ..Delta::default() }, None)]
            }
            Progress::Answered { report, unsent } => {
                let mut chunks = vec![
                    self.delta_chunk(Delta::content(unsent), None),
                    self.delta_chunk(Delta::default(), Some(report.exit.into())),
                ];
                if self.streams_usage {
                    chunks.push(Chunk { usage: Some(report.usage.into()), ..self.empty_chunk() });
                }
                chunks
            }
        }
    }

    fn delta_chunk(&self, delta: Delta, finish_reason: Option<FinishReason>) -> Chunk {
        Chunk { choices: vec![ChunkChoice { index: 0, delta, finish_reason }], ..self.empty_chunk() }
    }

    fn empty_chunk(&self) -> Chunk {
        Chunk {
            id: self.id.clone(),
            object: "chat.completion.chunk",
            created: self.created,
            model: MODEL,
            choices: Vec::new(),
            usage: None,
        }
    }
}
