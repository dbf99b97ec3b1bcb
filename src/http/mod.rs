//! The HTTP API, and the dashboard on top of it. It holds no agent logic.

mod attachments;
mod call;
mod changes;
mod chat;
mod chat_request;
mod dashboard;
mod failure;
mod graph;
mod guard;
mod jobs;
pub mod login;
mod markdown;
mod memory;
mod openapi;
mod overview;
mod proposals;
mod query;
mod reports;
mod responses;
mod revisions;
mod route;
mod routes;
mod sessions;
mod skills;
mod speech;
mod trace;
mod webhook;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request};
use axum::http::StatusCode;
use axum::routing::on;
use axum::serve::ListenerExt;
use habitus_config::Env;
use habitus_memory::search::Search;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;

use self::failure::Failure;
use crate::daemon::Daemon;

const KEY_VARIABLE: &str = "HABITUS_API_KEY";
/// Requests that may wait on the disk at once. Without a bound, a burst would get a thread for each.
const BLOCKING_AT_ONCE: usize = 8;
const BACKLOG: u32 = 4096;

/// What all requests share.
struct Api {
    daemon: Daemon,
    address: SocketAddr,
    /// Those without the key have an allowance of their own, so that they cannot use up the owner's.
    keyed: guard::Allowance,
    unkeyed: guard::Allowance,
    tally: reports::Tally,
    search: Search,
    threads: Arc<Semaphore>,
}

/// Starts serving in the background until the daemon stops, and gives the address; `None` if it is turned off.
pub async fn start(daemon: &Daemon) -> Result<Option<SocketAddr>> {
    let home = daemon.host().home;
    if !home.config.settings.http.enabled {
        return Ok(None);
    }
    if home.config.env.get(KEY_VARIABLE).is_none() {
        Env::store(&home.config.paths, KEY_VARIABLE, &format!("hab-{}", random_secret()))?;
        daemon.replace_home(home.reload()?);
    }
    let wanted = &home.config.settings.http.listen;
    let listener = listen(wanted).await.with_context(|| {
        format!("cannot listen on `{wanted}`; set http.listen to a free address, as in 127.0.0.1:8643")
    })?;
    let address = listener.local_addr()?;
    let router = router(Arc::new(Api {
        daemon: daemon.clone(),
        address,
        keyed: guard::Allowance::default(),
        unkeyed: guard::Allowance::default(),
        tally: reports::Tally::default(),
        search: crate::tools::memory::search_index(&home),
        threads: Arc::new(Semaphore::new(BLOCKING_AT_ONCE)),
    }));
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, router.into_make_service()).into_future());
    Ok(Some(address))
}

fn random_secret() -> String {
    format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple())
}

async fn listen(wanted: &str) -> Result<TcpListener> {
    let address = tokio::net::lookup_host(wanted.trim()).await?.next().context("it names no address")?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket.listen(BACKLOG)?)
}

fn router(api: Arc<Api>) -> Router {
    let mut router = Router::new();
    for route in routes::ALL {
        let api = api.clone();
        let handler = move |path: Result<RawPathParams, RawPathParamsRejection>, request: Request| {
            let values = path.map(|path| path.iter().map(|(_, value)| value.to_owned()).collect::<Vec<_>>());
            let found = values.map(|values| (route, values)).map_err(|_| Failure::bad("the path is not UTF-8"));
            guard::serve(api.clone(), found, request)
        };
        router = router.route(route.path, on(route.verb.filter(), handler));
    }
    let refuse = |status: StatusCode| {
        let api = api.clone();
        move |request: Request| {
            let message =
                format!("there is no `{} {}`; /openapi.json lists the routes", request.method(), request.uri().path());
            guard::serve(api.clone(), Err(Failure::new(status, message)), request)
        }
    };
    router.fallback(refuse(StatusCode::NOT_FOUND)).method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED))
}
