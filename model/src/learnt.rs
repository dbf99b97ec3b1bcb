//! What a server's errors have shown that it needs, for as long as the process lasts.

use std::collections::HashSet;

use super::fault::{Fault, Kind};
use super::presets::Quirks;
use super::{Request, wire};

#[derive(Default)]
pub struct Learnt {
    pub quirks: Quirks,
    /// Fingerprints of reasoning that it would not take back.
    pub refused: HashSet<u64>,
}

impl Learnt {
    /// Changes how requests are written if the error says what this server cannot take. True if that is news.
    pub fn adapt(&mut self, fault: &Fault, request: &Request) -> bool {
        if !matches!(fault.kind, Kind::Rejected | Kind::Passing | Kind::NotFound) {
            return false;
        }
        let words = fault.detail.to_lowercase();
        let has = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
        let is_unwanted = has(&["support", "not permitted", "not allowed", "unknown", "unrecognized", "unexpected"]);
        let has_images = request.messages.iter().any(|message| !message.images.is_empty());
        let Self { quirks, refused } = self;
        let before = (*quirks, refused.len());
        if has(&["encrypted content is not supported"]) {
            quirks.no_reasoning_replay = true;
        } else if has(&["thought_signature"]) && has(&["missing"]) {
            quirks.thought_signatures = true;
        } else if has(&["signature", "different conversation", "encrypted content", "encrypted_content"]) {
            let replays = request.messages.iter().filter_map(|message| message.reasoning.as_ref());
            refused.extend(replays.map(|reasoning| wire::fingerprint(&reasoning.replay.to_string())));
        } else if has(&["reasoning_content"]) {
            quirks.reasoning_content = !is_unwanted;
            quirks.no_reasoning_replay = is_unwanted;
        }
        quirks.completion_tokens |= has(&["max_completion_tokens"]) && has(&["max_tokens"]) && is_unwanted;
        quirks.no_stream_options |= has(&["stream_options"]);
        quirks.no_schema |=
            request.schema.is_some() && has(&["schema", "response_format", "output_config", "text.format"]);
        quirks.no_images |=
            has_images && has(&["image", "multimodal", "vision"]) && (is_unwanted || has(&["not a multi"]));
        quirks.alternate |= has(&["must alternate", "after role 'tool'"]);
        quirks.short_ids |= has(&["length of 9", "with length 9"]);
        before != (*quirks, refused.len())
    }
}
