//! A WebSocket with a heartbeat.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use crate::transport::{Frame, Socket};
use crate::{Context, Fault, Outcome, Post};

const USUAL_HEARTBEAT: Duration = Duration::from_secs(30);

pub struct HeartbeatSocket {
    socket: Socket,
    post: Arc<dyn Post>,
    every: Duration,
    next_beat: Instant,
    established: bool,
}

pub enum SocketEvent {
    Data(Vec<u8>),
    /// It is time to send a heartbeat.
    HeartbeatDue,
    /// With the close code, if there was one.
    Closed(Option<u16>),
}

impl HeartbeatSocket {
    /// A connection that shows nothing for this long has missed three heartbeats.
    pub const SILENCE: Duration = Duration::from_secs(100);

    pub async fn open(context: &Context, address: &str) -> Outcome<Self> {
        // The address is good for one connection, so its refusal says nothing about the owner's settings.
        let socket = context.transport.websocket(address).await.map_err(|fault| match fault {
            Fault::Refused(text) => Fault::Passing(text),
            other => other,
        })?;
        let every = context.heartbeat(USUAL_HEARTBEAT);
        Ok(Self { socket, post: context.post.clone(), every, next_beat: Instant::now() + every, established: false })
    }

    /// The platform has accepted the bot. From now on, every frame is a sign of life.
    pub fn mark_established(&mut self) {
        self.established = true;
        self.post.alive();
    }

    /// The first beat comes at a random point, so that bots which reconnect together do not beat together.
    pub fn heartbeat_at_least_every(&mut self, asked: Duration) {
        let every = self.every.min(asked.max(Duration::from_secs(1)));
        if every < self.every {
            self.every = every;
            self.next_beat = Instant::now() + every.mul_f64(fastrand::f64());
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Outcome<SocketEvent> {
        loop {
            let frame = tokio::select! {
                // An answer to the last beat that waits unread must not count as missing.
                biased;
                frame = self.socket.next() => frame.transpose()?,
                () = sleep_until(self.next_beat) => {
                    self.next_beat = Instant::now() + self.every;
                    return Ok(SocketEvent::HeartbeatDue);
                }
            };
            if self.established {
                self.post.alive();
            }
            match frame {
                None => return Ok(SocketEvent::Closed(None)),
                Some(Frame::Close(reason)) => return Ok(SocketEvent::Closed(reason.map(|reason| reason.code.into()))),
                Some(frame @ (Frame::Text(_) | Frame::Binary(_))) => {
                    return Ok(SocketEvent::Data(frame.into_data().into()));
                }
                Some(_) => {}
            }
        }
    }

    /// The next JSON message, for a platform whose heartbeat is the WebSocket's own ping.
    pub async fn next_json(&mut self) -> Outcome<Value> {
        loop {
            match self.next().await? {
                SocketEvent::Data(data) => return Ok(serde_json::from_slice(&data).unwrap_or_default()),
                SocketEvent::HeartbeatDue => self.send(Frame::Ping(Default::default())).await?,
                SocketEvent::Closed(code) => return Err(Self::closed(code)),
            }
        }
    }

    pub async fn send(&mut self, frame: Frame) -> Outcome<()> {
        Ok(self.socket.send(frame).await?)
    }

    pub async fn send_json(&mut self, message: Value) -> Outcome<()> {
        self.send(Frame::text(message.to_string())).await
    }

    pub fn closed(code: Option<u16>) -> Fault {
        let code = code.map(|code| format!(" (code {code})")).unwrap_or_default();
        Fault::Passing(format!("the platform closed the connection{code}"))
    }
}
