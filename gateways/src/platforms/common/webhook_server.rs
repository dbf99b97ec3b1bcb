//! An HTTP server whose requests are handled one at a time, in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::{Context, GatewayError, GatewayResult};

const BODIES_AT_ONCE: usize = 16;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub type Reply = (StatusCode, String);

pub struct WebhookRequest {
    pub head: Parts,
    pub body: Bytes,
}

impl WebhookRequest {
    /// Empty if it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().trim()
    }
}

pub fn address(context: &Context, usual: &str) -> GatewayResult<SocketAddr> {
    let text = context.settings.listen.as_deref().unwrap_or(usual).trim().replace("localhost", "127.0.0.1");
    text.parse()
        .map_err(|_| GatewayError::Setup(format!("set gateways.{}.listen to an address such as {usual}", context.name)))
}

/// Connections can outlive this future, but then nothing that they send is handled.
pub async fn serve<F: Future<Output = GatewayResult<Reply>>>(
    context: &Context,
    address: SocketAddr,
    body_limit: usize,
    handle: impl Fn(WebhookRequest) -> F,
) -> GatewayResult<()> {
    let listener = TcpListener::bind(address).await.map_err(|error| {
        GatewayError::Temporary(format!("cannot listen on {address}: {error}; check gateways.{}.listen", context.name))
    })?;
    context.host.alive();
    let (sender, mut requests) = mpsc::channel(1);
    let permits = Arc::new(Semaphore::new(BODIES_AT_ONCE));
    let router = Router::new().fallback(move |request: Request| {
        let sender = sender.clone();
        let permits = permits.clone();
        async move {
            let _permit = permits.acquire().await;
            let reply = queue_request(request, body_limit, &sender).await;
            ([(header::CONNECTION, "close")], reply).into_response()
        }
    });
    let work = async {
        while let Some((received, reply)) = requests.recv().await {
            let _ = reply.send(handle(received).await?);
        }
        Ok(())
    };
    tokio::select! {
        ended = axum::serve(listener, router).into_future() => Ok(ended?),
        ended = work => ended,
    }
}

async fn queue_request(
    request: Request,
    limit: usize,
    requests: &mpsc::Sender<(WebhookRequest, oneshot::Sender<Reply>)>,
) -> Reply {
    let (head, body) = request.into_parts();
    let body = match tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, limit)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => return (StatusCode::PAYLOAD_TOO_LARGE, format!("the limit is {} MiB", limit >> 20)),
        Err(_) => return (StatusCode::REQUEST_TIMEOUT, "the body came too slowly".into()),
    };
    let (sender, reply) = oneshot::channel();
    let _ = requests.send((WebhookRequest { head, body }, sender)).await;
    reply.await.unwrap_or_else(|_| (StatusCode::SERVICE_UNAVAILABLE, "it was not stored; try again".into()))
}

pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().to_vec()
}
