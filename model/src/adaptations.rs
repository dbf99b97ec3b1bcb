//! What a server's errors have shown that it needs, for as long as the process lasts.

use std::collections::HashSet;

use super::attempt_error::{AttemptError, ErrorKind, Evidence};
use super::presets::Quirks;
use super::{Request, wire};

#[derive(Default)]
pub struct Adaptations {
    pub quirks: Quirks,
    /// Fingerprints of reasoning that it would not take back.
    pub refused_reasoning: HashSet<u64>,
}

impl Adaptations {
    /// Changes how requests are written if the error says what this server cannot take. True if anything changed.
    pub fn adapt(&mut self, error: &AttemptError, request: &Request) -> bool {
        if !matches!(error.kind, ErrorKind::Rejected | ErrorKind::Temporary | ErrorKind::NotFound) {
            return false;
        }
        let before = (self.quirks, self.refused_reasoning.len());
        match error.evidence {
            Evidence::Nothing => {}
            Evidence::ProviderMessage => self.adapt_to_message(&error.detail, request),
            Evidence::SchemaNotMet => self.quirks.no_schema |= request.schema.is_some(),
        }
        before != (self.quirks, self.refused_reasoning.len())
    }

    fn adapt_to_message(&mut self, message: &str, request: &Request) {
        let words = message.to_lowercase();
        let has = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
        let is_unwanted = has(&["support", "not permitted", "not allowed", "unknown", "unrecognized", "unexpected"]);
        let has_images = request.messages.iter().any(|message| !message.images.is_empty());
        let Self { quirks, refused_reasoning } = self;

        if has(&["encrypted content is not supported"]) {
            quirks.no_reasoning_replay = true;
        } else if has(&["thought_signature"]) && has(&["missing"]) {
            quirks.thought_signatures = true;
        } else if has(&["signature", "different conversation", "encrypted content", "encrypted_content"]) {
            let replays = request.messages.iter().filter_map(|message| message.reasoning.as_ref());
            refused_reasoning.extend(replays.map(|reasoning| wire::fingerprint(&reasoning.replay.to_string())));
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
        quirks.alternate_roles |= has(&["must alternate", "after role 'tool'"]);
        quirks.short_ids |= has(&["length of 9", "with length 9"]);
    }
}
