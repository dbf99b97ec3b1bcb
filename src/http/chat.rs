//! The agent as an OpenAI model: one request is one turn.

use axum::Json;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response, sse};
use futures_util::{StreamExt, stream};
use habitus_config::clock;
use habitus_memory::journal::{Exit, Usage};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use super::call::Call;
use super::chat_request::{ChatRequest, Fingerprint, SESSION_HEADER, SOURCE};
use super::failure::{Failure, Outcome};
use super::sessions;
use super::speech::{LONGEST_PREFACE, Speech};
use crate::home::OpenHome;
use crate::link::Attendance;
use crate::protocol::{Command, Event, Report};
use crate::runtime::{Attachment, Joining};

const MODEL: &str = "habitus";
const SKILLS_HEADER: &str = "x-habitus-skills";
const ROUTE_HEADER: &str = "x-habitus-route";
const ESCAPED_IN_LISTS: &AsciiSet = &CONTROLS.add(b',').add(b'%');

pub fn models(call: &Call) -> Outcome {
    Ok(json!({"object": "list", "data": [model(call)?]}))
}

pub fn model(call: &Call) -> Outcome {
    if !["", MODEL].contains(&call.subject()) {
        return Err(Failure::new(StatusCode::NOT_FOUND, format!("the only model here is `{MODEL}`")));
    }
    let created = call.api.daemon.vitals().since.as_millisecond() / 1000;
    Ok(json!({"id": MODEL, "object": "model", "created": created, "owned_by": MODEL}))
}

pub async fn complete(call: Call) -> Outcome<Response> {
    let streamed = call.flag("stream");
    let with_usage = call.field("stream_options")["include_usage"] == true;
    let mut turn = call.blocking(Turn::start).await?;
    // Skills have been suggested by the time of the first news, and a failure until then can still have its status.
    let mut news = turn.next().await;
    while !streamed && matches!(news, Ok(News::Work(_) | News::Content(_))) {
        news = turn.next().await;
    }
    let headers = turn.headers()?;
    let news = news.map_err(|failure| failure.with_headers(headers.clone()))?;
    let mut envelope = json!({
        "id": format!("chatcmpl-{}", uuid::Uuid::new_v4().simple()),
        "object": if streamed { "chat.completion.chunk" } else { "chat.completion" },
        "created": clock::now_ms() / 1000,
        "model": MODEL,
    });
    match news {
        News::Answer(report, _) if !streamed => {
            let message = json!({"role": "assistant", "content": report.answer});
            envelope["choices"] = json!([{"index": 0, "message": message, "finish_reason": finish_reason(&report)}]);
            envelope["usage"] = usage(&report.usage);
            Ok((headers, Json(envelope)).into_response())
        }
        first => Ok((headers, stream_turn(turn, first, Chunks { envelope, with_usage })).into_response()),
    }
}

fn stream_turn(turn: Turn, first: News, chunks: Chunks) -> Response {
    let opening = chunks.delta(json!({"role": "assistant", "content": ""}), None);
    let secrets = turn.home.config.secrets.clone();
    let rest = stream::unfold(turn, |mut turn| async move {
        let news = if turn.ended { None } else { Some(turn.next().await) };
        news.map(|news| (news, turn))
    });
    let data = stream::iter([Ok(first)]).chain(rest).flat_map(move |news| {
        stream::iter(news.map_or_else(|failure| vec![failure.body(&secrets)], |news| chunks.of(news)))
    });
    let lines =
        stream::iter([opening]).chain(data).map(|data| data.to_string()).chain(stream::iter(["[DONE]".to_owned()]));
    sessions::event_stream(lines.map(|line| sse::Event::default().data(line)))
}

struct Chunks {
    envelope: Value,
    with_usage: bool,
}

impl Chunks {
    fn of(&self, news: News) -> Vec<Value> {
        let (report, rest) = match news {
            News::Work(text) | News::Content(text) if text.is_empty() => return Vec::new(),
            News::Content(text) => return vec![self.delta(json!({"content": text}), None)],
            News::Work(text) => return vec![self.delta(json!({"reasoning_content": text}), None)],
            News::Answer(report, rest) => (report, rest),
        };
        let mut chunks =
            vec![self.delta(json!({"content": rest}), None), self.delta(json!({}), Some(finish_reason(&report)))];
        if self.with_usage {
            let mut last = self.envelope.clone();
            last["choices"] = json!([]);
            last["usage"] = usage(&report.usage);
            chunks.push(last);
        }
        chunks
    }

    fn delta(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        let mut chunk = self.envelope.clone();
        chunk["choices"] = json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]);
        chunk
    }
}

fn finish_reason(report: &Report) -> &'static str {
    if report.exit == Exit::Answered { "stop" } else { "length" }
}

fn usage(usage: &Usage) -> Value {
    json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    })
}

enum News {
    /// What the agent thinks and does on its way.
    Work(String),
    /// More of the answer. Empty if there is nothing to show yet.
    Content(String),
    /// With what has not been sent of the answer.
    Answer(Report, String),
}

/// Dropping it stops a turn that has not ended, since nobody is left to get the answer.
struct Turn {
    home: OpenHome,
    attachment: Attachment,
    fingerprint: Fingerprint,
    speech: Speech,
    greeted: bool,
    started: bool,
    ended: bool,
}

impl Turn {
    fn start(call: &Call) -> Outcome<Self> {
        let request = ChatRequest::read(call)?;
        let attachment =
            sessions::attach(call, &request.session(call)?, SOURCE, Attendance::Unattended, Joining::Never)?;
        let (input, fingerprint) = request.into_input();
        attachment.subscription.send(Command::Queue(input));
        // An answer that a program will parse must have nothing else in it.
        let is_prose = call.field("response_format")["type"].as_str().is_none_or(|form| form == "text");
        let speech = Speech::new(if call.flag("stream") && is_prose { LONGEST_PREFACE } else { usize::MAX });
        let (greeted, started, ended) = Default::default();
        Ok(Self { home: call.home.clone(), attachment, fingerprint, speech, greeted, started, ended })
    }

    async fn next(&mut self) -> Outcome<News> {
        let ending = loop {
            let Some(event) = self.attachment.events.recv().await else {
                break Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the session closed before it answered"));
            };
            match event {
                Event::Idle { .. } if !self.greeted => self.greeted = true,
                Event::Idle { .. } => break Err(Failure::new(StatusCode::CONFLICT, "the turn was stopped")),
                Event::TurnStarted => self.started = true,
                Event::Text { text } => return Ok(News::Content(self.speech.hear(&text))),
                Event::Discard => match self.speech.discard() {
                    notice if notice.is_empty() => {}
                    notice => return Ok(News::Content(notice)),
                },
                Event::Reasoning { text } => return Ok(News::Work(text)),
                Event::ToolStarted { name, summary, .. } => {
                    return Ok(News::Work(format!("{}\n[{name}] {summary}\n", self.speech.preface())));
                }
                Event::Error(error) => break Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, error.text)),
                Event::TurnEnded(report) => break self.conclude(report),
                _ => {}
            }
        };
        self.ended = true;
        // OpenAI's clients would otherwise try again unasked, and the turn's tools would run twice.
        ending.map_err(|failure| failure.with_header("x-should-retry", HeaderValue::from_static("false")))
    }

    fn conclude(&mut self, report: Report) -> Outcome<News> {
        let status = match report.exit {
            Exit::Failed => StatusCode::BAD_GATEWAY,
            Exit::Interrupted => StatusCode::CONFLICT,
            Exit::Limit if report.answer.is_empty() => StatusCode::TOO_MANY_REQUESTS,
            Exit::Answered | Exit::Limit => {
                let session = &self.attachment.subscription.session;
                let rest = self.speech.conclude(&report.answer);
                let stored = self.home.journal.last_turn(session).and_then(|turn| {
                    turn.map_or(Ok(()), |turn| {
                        self.fingerprint.clone().store(&self.home.journal, session, turn.id, &self.speech.content)
                    })
                });
                if let Err(error) = stored {
                    tracing::warn!("the next request of this conversation will start a new session: {error:#}");
                }
                return Ok(News::Answer(report, rest));
            }
        };
        Err(Failure::new(status, report.reason.unwrap_or_default()))
    }

    fn headers(&self) -> anyhow::Result<HeaderMap> {
        let journal = &self.home.journal;
        let session = &self.attachment.subscription.session;
        let turn = journal.last_turn(session)?.filter(|_| self.started);
        let notes = turn.map(|turn| journal.notes(turn.id)).transpose()?.unwrap_or_default();
        let hints =
            notes.iter().filter(|note| note.kind == "skill_hint").filter_map(|note| note.data["chosen"].as_array());
        let escaped = |text: &str| utf8_percent_encode(text, ESCAPED_IN_LISTS).to_string();
        let skills: Vec<_> = hints.flatten().filter_map(Value::as_str).map(escaped).collect();
        let route = |data: &Value| Some(escaped(&format!("{}/{}", data["skill"].as_str()?, data["route"].as_str()?)));
        let routes: Vec<_> =
            notes.iter().filter(|note| note.kind == "skill_route").filter_map(|note| route(&note.data)).collect();
        let mut headers = HeaderMap::new();
        headers.insert(SESSION_HEADER, escaped(&session.id).parse()?);
        headers.insert(SKILLS_HEADER, skills.join(",").parse()?);
        headers.insert(ROUTE_HEADER, routes.join(",").parse()?);
        Ok(headers)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if !self.ended {
            self.attachment.subscription.send(Command::Stop);
        }
    }
}
