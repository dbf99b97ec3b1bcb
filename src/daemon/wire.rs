//! What is said on the daemon's socket, one JSON value to a line.
//!
//! A connection starts with a [`Request`] and its [`Response`]. After `Attach` it carries commands and events.
//! One that says nothing has the daemon look again at the jobs and the outbox.

use habitus_config::clock::TimestampSchema;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::{RunId, SessionOptions, SlashCommand};
use crate::runtime::HostedId;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Only between equal versions. The other requests keep their form, so any version can stop any other.
    Attach {
        version: String,
        options: serde_json::Value,
    },
    SlashCommands {
        session: HostedId,
    },
    Status,
    /// Answered once the settings on the disk are in force, or have been found broken.
    Reload,
    /// Answered when the run has ended.
    AwaitRun {
        run: RunId,
    },
    /// The connection closes when the daemon has gone.
    Stop,
    /// Answered once all work has stopped. When the connection closes, the daemon starts afresh.
    Suspend,
}

impl Request {
    pub fn attach(options: &SessionOptions) -> serde_json::Result<Self> {
        Ok(Self::Attach { version: VERSION.to_owned(), options: serde_json::to_value(options)? })
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Attached { session: HostedId },
    OtherVersion(String),
    SlashCommands(Vec<SlashCommand>),
    Status(Vitals),
    Done,
    Failed(String),
}

/// What only the running daemon knows.
#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
pub struct Vitals {
    pub pid: u32,
    pub version: String,
    #[schemars(with = "TimestampSchema")]
    pub since: Timestamp,
    /// The address of the HTTP API.
    pub http: Option<String>,
    pub model: String,
    pub open_sessions: usize,
    pub busy_sessions: usize,
}

pub fn line(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}
