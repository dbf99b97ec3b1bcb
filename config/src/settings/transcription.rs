//! `transcription`: turning voice notes into text.

use serde::{Deserialize, Serialize};

/// A server that turns voice notes into text, through OpenAI's `/audio/transcriptions`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct TranscriptionSettings {
    pub base_url: Option<String>,
    /// By default, `whisper-1`.
    pub model: Option<String>,
    pub api_key_env: Option<String>,
    /// Such as `de`. By default the server detects it.
    pub language: Option<String>,
    pub proxy: Option<String>,
}
