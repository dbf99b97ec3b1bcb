//! The agent as an OpenAI model: one request is one turn.

mod content;
mod request;
mod response;
mod turn;

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse;
use futures_util::{StreamExt, stream};
use habitus_config::Secrets;
use serde_json::json;

use self::request::CompletionRequest;
use self::response::{Chunk, Completion, Envelope};
use self::turn::{Progress, Turn};
use crate::daemon::Daemon;
use crate::http::extract::{Json, header_text};
use crate::http::failure::Result;
use crate::http::respond::{Either, EventStream, WithHeaders};

const SESSION_HEADER: &str = "x-habitus-session";

pub async fn complete(
    State(daemon): State<Daemon>,
    headers: HeaderMap,
    Json(request): Json<CompletionRequest>,
) -> Result<WithHeaders<Either<Json<Completion>, EventStream>>> {
    let is_streamed = request.is_streamed();
    let envelope = Envelope::for_request(&request);
    let mut turn = Turn::start(&daemon, request, header_text(&headers, SESSION_HEADER))?;

    // Skills have been suggested by the time of the first progress, and a failure until then can still have its status.
    let mut progress = turn.next().await;
    while !is_streamed && matches!(progress, Ok(Progress::Work(_) | Progress::Content(_))) {
        progress = turn.next().await;
    }
    let headers = turn.response_headers()?;
    let body = match progress {
        Err(failure) => return Err(failure.with_headers(headers)),
        Ok(Progress::Answered { report, .. }) if !is_streamed => Either::First(Json(envelope.completion(report))),
        Ok(first) => Either::Second(stream_turn(turn, first, envelope, daemon.server.home().config.secrets)),
    };
    Ok(WithHeaders(headers, body))
}

fn stream_turn(turn: Turn, first: Progress, envelope: Envelope, secrets: Arc<Secrets>) -> EventStream {
    let opening = chunk_event(envelope.opening_chunk());
    let later = stream::unfold(turn, |mut turn| async move {
        if turn.has_ended() {
            return None;
        }
        Some((turn.next().await, turn))
    });
    let events = stream::iter([Ok(first)]).chain(later).flat_map(move |progress| {
        stream::iter(match progress {
            Ok(progress) => envelope.chunks(progress).into_iter().map(chunk_event).collect(),
            Err(failure) => vec![sse::Event::default().data(json!(failure.body(&secrets)).to_string())],
        })
    });
    let done = sse::Event::default().data("[DONE]");
    EventStream::new(stream::iter([opening]).chain(events).chain(stream::iter([done])))
}

fn chunk_event(chunk: Chunk) -> sse::Event {
    sse::Event::default().data(json!(chunk).to_string())
}
