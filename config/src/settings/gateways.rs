//! Chat platforms.

use serde::{Deserialize, Serialize};

/// One entry under `gateways`. docs/platforms.md says which keys each platform reads.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct GatewaySettings {
    /// By default, the entry's own name.
    pub platform: Option<String>,
    /// The owner's id on this platform.
    pub owner: Option<String>,
    /// The ids of guests.
    pub allow: Vec<String>,
    /// Where messages for this gateway go when they name no chat. By default, to the owner.
    pub home_chat: Option<String>,
    pub proxy: Option<String>,
    /// Seconds without a sign of life before the connection is made anew. By default, the platform's own.
    pub silence: Option<u32>,

    pub base_url: Option<String>,
    /// `HOST[:PORT]` of an IRC or IMAP server.
    pub host: Option<String>,
    pub smtp_host: Option<String>,
    pub tls: Option<Tls>,
    /// Where a platform that calls us is listened for.
    pub listen: Option<String>,
    /// Where the webhook gateway posts its answers.
    pub reply_url: Option<String>,
    /// The bridge's program and its arguments.
    pub command: Vec<String>,
    /// The bot's own name, number or address.
    pub user: Option<String>,
    /// The id of the app, bot or phone number that the platform issued.
    pub app_id: Option<String>,
    pub channels: Vec<String>,
    /// The name under which the mail provider reports its sender checks.
    pub authserv_id: Option<String>,

    pub token_env: Option<String>,
    pub app_token_env: Option<String>,
    pub verify_token_env: Option<String>,
    pub secret_env: Option<String>,
    pub password_env: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tls {
    Implicit,
    Starttls,
    Off,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct TranscriptionSettings {}
