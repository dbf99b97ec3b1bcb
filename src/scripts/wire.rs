//! What `habitus tool`, `ask` and `send` say on a run's socket: one request as JSON, then a status byte and raw bytes.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const SOCKET_VARIABLE: &str = "HABITUS_RUN_SOCKET";
pub const LARGEST_REQUEST: u64 = 32 << 20;
pub const SUCCESS: u8 = b'+';
pub const FAILURE: u8 = b'-';

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Tool { name: String, arguments: Value },
    Ask { prompt: String, material: String, schema: Option<Value> },
    Send { target: String, text: String },
}

pub fn call(socket: &Path, request: &Request) -> Result<Vec<u8>> {
    let exchange = || {
        let mut stream = UnixStream::connect(socket)?;
        let mut reply = Vec::new();
        stream.write_all(&serde_json::to_vec(request)?)?;
        stream.shutdown(Shutdown::Write)?;
        stream.read_to_end(&mut reply).map(|_| reply)
    };
    match exchange().context("cannot reach the run that started this script")?.split_first() {
        Some((&SUCCESS, result)) => Ok(result.to_vec()),
        Some((_, error)) => bail!("{}", String::from_utf8_lossy(error)),
        None => bail!("the run has ended"),
    }
}
