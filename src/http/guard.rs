//! What every request passes through: its host, origin, key or login, rate and size are checked, in that order.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use habitus_config::Config;
use habitus_config::settings::HttpSettings;
use subtle::ConstantTimeEq;

use super::call::Call;
use super::failure::{Failure, Outcome};
use super::login::Cookie;
use super::route::{Access, Handler, Route};
use super::{Api, KEY_VARIABLE};
use crate::home::OpenHome;

/// For a body that is read before anything is known of its sender.
const LARGEST_UNKEYED_BODY: usize = 1_000_000;
const BODY_PATIENCE: Duration = Duration::from_secs(60);

/// The policy of everything but the dashboard's page.
const NOT_A_PAGE: &str = "default-src 'none'; frame-ancestors 'none'; sandbox allow-downloads";

/// A route, and the values in its path.
type Found = (&'static Route, Vec<String>);

pub async fn serve(api: Arc<Api>, found: Outcome<Found>, request: Request) -> Response {
    let home = api.daemon.host().home;
    let name = found.as_ref().map_or("other", |(route, _)| route.path);
    let outcome = match check_caller(&api, &home.config.settings.http, request.headers()) {
        Ok(origin) if request.method() == Method::OPTIONS && origin.is_some() => {
            (origin, Ok(preflight(request.headers())))
        }
        Ok(origin) => (origin, handle(&api, &home, found, request).await),
        Err(failure) => (None, Err(failure)),
    };
    let origin = outcome.0;
    let mut response = outcome.1.unwrap_or_else(|failure| failure.respond(&home.config.secrets));
    api.tally.count(name, response.status());
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    headers.insert("cross-origin-opener-policy", HeaderValue::from_static("same-origin"));
    headers.entry(header::CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static(NOT_A_PAGE));
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    }
    response
}

async fn handle(api: &Arc<Api>, home: &OpenHome, found: Outcome<Found>, request: Request) -> Outcome<Response> {
    let settings = &home.config.settings.http;
    let (mut head, body) = request.into_parts();
    let access = found.as_ref().map_or(Access::Owner, |(route, _)| route.access);
    let is_owner =
        has_key(&home.config, &head.headers) || (access == Access::Owner && has_login(api, home, &head).await?);
    if is_owner { &api.keyed } else { &api.unkeyed }.take(settings.requests_per_minute, Instant::now())?;
    if !is_owner && access.is_private() {
        let message = format!("send `Authorization: Bearer KEY`, with the {KEY_VARIABLE} from the home's .env");
        let failure = Failure::new(StatusCode::UNAUTHORIZED, message);
        return Err(failure.with_header("www-authenticate", HeaderValue::from_static("Bearer")));
    }
    let (route, path) = found?;
    let ceiling = if access.is_private() { usize::MAX } else { LARGEST_UNKEYED_BODY };
    let reading = read_body(body, ceiling.min(settings.max_body_bytes.get() as usize));
    let too_slow = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to arrive");
    let body = tokio::time::timeout(BODY_PATIENCE, reading).await.map_err(too_slow)??;
    let fields = route.read(head.uri.query().unwrap_or_default(), &body)?;
    let upgrade = head.extensions.remove();
    let call = Call { api: api.clone(), home: home.clone(), path, headers: head.headers, fields, body, upgrade };
    match route.handler {
        Handler::Plain(work) => Ok((route.status, Json(call.blocking(work).await?)).into_response()),
        Handler::Custom(work) => call.blocking(work).await,
        Handler::Waiting(work) => work(call).await,
    }
}

/// Keeps out web pages, even one whose name has been pointed at this machine. Gives the origin of one that may call.
fn check_caller(api: &Api, settings: &HttpSettings, headers: &HeaderMap) -> Outcome<Option<HeaderValue>> {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    if !is_our_host(host, api.address.ip(), &settings.hosts) {
        let message = format!("`{host}` is not a name of this daemon; if it should be, add it to http.hosts");
        return Err(Failure::new(StatusCode::FORBIDDEN, message));
    }
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(None) };
    let page = origin.to_str().unwrap_or_default();
    let is_own = page.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host));
    if is_own || settings.origins.iter().any(|listed| listed.trim().trim_end_matches('/').eq_ignore_ascii_case(page)) {
        return Ok(Some(origin.clone()));
    }
    let message = format!("pages from `{page}` may not call this daemon; if they should, add it to http.origins");
    Err(Failure::new(StatusCode::FORBIDDEN, message))
}

fn is_our_host(host: &str, listening: IpAddr, listed: &[String]) -> bool {
    let name_of = |text: &str| {
        let authority = text.trim().parse::<Authority>().ok().filter(|_| !text.contains('@'))?;
        Some(authority.host().trim_matches(['[', ']']).to_lowercase())
    };
    let Some(name) = name_of(host) else { return false };
    let is_ours = |address: IpAddr| address.is_loopback() || address == listening || listening.is_unspecified();
    name == "localhost"
        || name.parse().is_ok_and(is_ours)
        || listed.iter().any(|it| name_of(it).as_ref() == Some(&name))
}

fn preflight(asked: &HeaderMap) -> Response {
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, PATCH, DELETE"));
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    (StatusCode::NO_CONTENT, headers).into_response()
}

fn has_key(config: &Config, headers: &HeaderMap) -> bool {
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.zip(config.env.get(KEY_VARIABLE)).is_some_and(|((scheme, given), key)| {
        scheme.eq_ignore_ascii_case("bearer") && bool::from(given.trim().as_bytes().ct_eq(key.as_bytes()))
    })
}

async fn has_login(api: &Api, home: &OpenHome, head: &Parts) -> Outcome<bool> {
    let Some(cookie) = Cookie::of(api, &head.headers) else { return Ok(false) };
    let stored = home.clone();
    let _permit = api.threads.acquire().await;
    match tokio::task::spawn_blocking(move || cookie.is_good(&stored).then_some(cookie)).await {
        Ok(Some(cookie)) => cookie.check_sender(&home.config, &head.method, &head.headers).map(|()| true),
        _ => Ok(false),
    }
}

async fn read_body(body: Body, limit: usize) -> Outcome<Bytes> {
    let mut chunks = body.into_data_stream();
    let mut whole = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| Failure::bad(format!("the body was cut off: {error}")))?;
        if whole.len() + chunk.len() > limit {
            let message = format!("the body is over this route's limit of {limit} bytes");
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

/// A minute's worth of requests, which comes back evenly. Holds when all of it will be back.
#[derive(Default)]
pub struct Allowance(Mutex<Option<Instant>>);

impl Allowance {
    fn take(&self, per_minute: NonZeroU32, now: Instant) -> Outcome<()> {
        const MINUTE: Duration = Duration::from_secs(60);
        let mut whole_again = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let later = whole_again.map_or(now, |at| at.max(now)) + MINUTE / per_minute.get();
        let wait = later.saturating_duration_since(now + MINUTE);
        if wait.is_zero() {
            *whole_again = Some(later);
            return Ok(());
        }
        let message = format!("over {per_minute} requests a minute; slow down, or raise http.requests_per_minute");
        Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, message)
            .with_header("retry-after", (wait.as_secs() + 1).into()))
    }
}
