//! The HTTP API. It holds no agent logic.

use std::net::SocketAddr;

use anyhow::Result;

use crate::daemon::Daemon;

/// Starts serving in the background until the daemon stops, and gives the address; `None` if it is turned off.
pub async fn start(_daemon: &Daemon) -> Result<Option<SocketAddr>> {
    Ok(None)
}
