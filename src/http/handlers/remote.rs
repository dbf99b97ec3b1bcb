//! The WebSocket of `habitus --remote`.

use axum::extract::State;
use axum::http::request::Parts;

use super::folders::default_workdir;
use crate::daemon::Daemon;
use crate::http::failure::{Failure, Result};
use crate::http::respond::WebSocket;

pub async fn connect(State(daemon): State<Daemon>, mut head: Parts) -> Result<WebSocket> {
    let workdir = default_workdir(&daemon.server.home().config)?;
    let upgrade = head.extensions.remove();
    crate::remote::accept(daemon, workdir, &head.headers, upgrade).map(WebSocket).map_err(Failure::bad_request)
}
