//! WeCom's WebSocket: callbacks come in, and commands go out, each answered under its request's id.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;

use super::{WeCom, messages};
use crate::platforms::common::{HeartbeatSocket, LenientJson, SocketEvent, truncated};
use crate::{GatewayError, GatewayResult};

const ANSWER_WAIT: Duration = Duration::from_secs(15);
const TOO_FREQUENT: [i64; 3] = [846607, 45009, 45033];
/// The system is busy, or does not count this connection as subscribed.
const TEMPORARY: [i64; 2] = [-1, 846609];

/// A card with this task id has been sent already.
const CARD_ALREADY_SENT: i64 = 42014;
/// The command that sends a message which answers no request.
pub const PUSH: &str = "aibot_send_msg";

/// A frame to send, and where its answer goes.
type Call = (Value, oneshot::Sender<Value>);

/// The way to the listening connection. It is held for a whole call, since WeCom wants each answered before the next.
pub type Calls = Mutex<Option<mpsc::Sender<Call>>>;

impl WeCom {
    pub(super) async fn serve(&self) -> GatewayResult<()> {
        let mut socket = self.subscribe().await?;
        let (sender, mut calls) = mpsc::channel(1);
        *self.calls.lock().await = Some(sender);
        socket.mark_established();
        let mut waiting: Option<(Value, oneshot::Sender<Value>)> = None;
        loop {
            let event = tokio::select! {
                event = socket.next() => event?,
                Some((frame, answer)) = calls.recv() => {
                    waiting = Some((frame["headers"]["req_id"].clone(), answer));
                    socket.send_json(frame).await?;
                    continue;
                }
            };
            let frame = match event {
                SocketEvent::Data(data) => parsed(data),
                SocketEvent::Closed(code) => return Err(HeartbeatSocket::closed(code)),
                SocketEvent::HeartbeatDue => {
                    socket.send_json(json!({"cmd": "ping", "headers": {"req_id": new_request("ping")}})).await?;
                    continue;
                }
            };
            if frame["cmd"].non_empty().is_some() {
                self.receive(&frame).await?;
            } else if let Some((_, answer)) = waiting.take_if(|(request, _)| *request == frame["headers"]["req_id"]) {
                let _ = answer.send(frame);
            }
        }
    }

    pub(super) async fn is_listening(&self) -> bool {
        self.calls.lock().await.as_ref().is_some_and(|calls| !calls.is_closed())
    }

    pub(super) async fn subscribe(&self) -> GatewayResult<HeartbeatSocket> {
        let mut socket = HeartbeatSocket::open(&self.context, &format!("{}/", self.address)).await?;
        let credentials = json!({"bot_id": self.bot_id, "secret": self.secret});
        socket.send_json(command(&new_request("aibot_subscribe"), "aibot_subscribe", credentials)).await?;
        let answer = timeout(ANSWER_WAIT, socket.next_json()).await.map_err(|_| unanswered())??;
        match into_result(answer) {
            Ok(_) => Ok(socket),
            Err(GatewayError::Refused(why)) => {
                Err(GatewayError::Setup(format!("{why}; check app_id and the robot's secret")))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn call(&self, name: &str, body: Value) -> GatewayResult<Value> {
        self.call_on(&new_request(name), name, body).await
    }

    pub(super) async fn call_on(&self, request: &str, name: &str, body: Value) -> GatewayResult<Value> {
        into_result(self.answer_to(request, name, body).await?)
    }

    /// Sending a card again is no error, since an earlier try may have got through unanswered.
    pub(super) async fn push_card(&self, body: Value) -> GatewayResult<()> {
        let answer = self.answer_to(&new_request(PUSH), PUSH, body).await?;
        if answer["errcode"] != CARD_ALREADY_SENT {
            into_result(answer)?;
        }
        Ok(())
    }

    /// The whole answer, whatever its code.
    async fn answer_to(&self, request: &str, name: &str, body: Value) -> GatewayResult<Value> {
        let calls = self.calls.lock().await;
        let (sender, answer) = oneshot::channel();
        let exchange = async {
            calls.as_ref()?.send((command(request, name, body), sender)).await.ok()?;
            answer.await.ok()
        };
        let answer = timeout(ANSWER_WAIT, exchange).await.map_err(|_| unanswered())?;
        answer.ok_or_else(|| GatewayError::Temporary("not connected to WeCom".into()))
    }

    async fn receive(&self, frame: &Value) -> GatewayResult<()> {
        if frame["body"]["event"]["eventtype"] == "disconnected_event" {
            // Coming straight back would evict the other program, and so on for ever.
            let advice = "another program has connected as this robot; stop it, or make another robot";
            return Err(GatewayError::Setup(advice.into()));
        }
        let name = self.context.settings.user.as_deref();
        let Some(incoming) = messages::translate(&frame["body"], name) else { return Ok(()) };
        if frame["cmd"] == "aibot_msg_callback" {
            self.requests.put(&incoming.id, frame["headers"]["req_id"].text());
        }
        self.context.host.receive(incoming).await
    }
}

fn new_request(name: &str) -> String {
    format!("{name}_{}", uuid::Uuid::new_v4().simple())
}

fn command(request: &str, name: &str, body: Value) -> Value {
    json!({"cmd": name, "headers": {"req_id": request}, "body": body})
}

/// WeCom leaves some control characters in a text unescaped.
fn parsed(mut data: Vec<u8>) -> Value {
    data.retain(|byte| *byte >= b' ');
    serde_json::from_slice(&data).unwrap_or_default()
}

fn unanswered() -> GatewayError {
    GatewayError::Temporary("WeCom did not answer".into())
}

fn into_result(mut answer: Value) -> GatewayResult<Value> {
    let code = answer["errcode"].as_i64().unwrap_or(-1);
    let detail = format!("{} (code {code})", truncated(answer["errmsg"].text(), 200));
    match code {
        0 => Ok(answer["body"].take()),
        _ if TOO_FREQUENT.contains(&code) => Err(GatewayError::pause(None)),
        _ if TEMPORARY.contains(&code) => Err(GatewayError::Temporary(detail)),
        _ => Err(GatewayError::Refused(detail)),
    }
}
