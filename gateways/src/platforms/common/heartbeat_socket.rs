//! A WebSocket with a heartbeat.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use crate::transport::{Frame, Socket};
use crate::{Context, GatewayError, GatewayHost, GatewayResult};

const USUAL_HEARTBEAT: Duration = Duration::from_secs(30);

pub struct HeartbeatSocket {
    socket: Socket,
    host: Arc<dyn GatewayHost>,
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

    pub async fn open(context: &Context, address: &str) -> GatewayResult<Self> {
        // The address is good for one connection, so its refusal says nothing about the owner's settings.
        let socket = context.transport.websocket(address).await.map_err(|error| match error {
            GatewayError::Refused(text) => GatewayError::Temporary(text),
            other => other,
        })?;
        let every = context.heartbeat(USUAL_HEARTBEAT);
        Ok(Self { socket, host: context.host.clone(), every, next_beat: Instant::now() + every, established: false })
    }

    /// The platform has accepted the bot. From now on, every frame is a sign of life.
    pub fn mark_established(&mut self) {
        self.established = true;
        self.host.alive();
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
    pub async fn next(&mut self) -> GatewayResult<SocketEvent> {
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
                self.host.alive();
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
    pub async fn next_json(&mut self) -> GatewayResult<Value> {
        loop {
            match self.next().await? {
                SocketEvent::Data(data) => return Ok(serde_json::from_slice(&data).unwrap_or_default()),
                SocketEvent::HeartbeatDue => self.send(Frame::Ping(Default::default())).await?,
                SocketEvent::Closed(code) => return Err(Self::closed(code)),
            }
        }
    }

    pub async fn send(&mut self, frame: Frame) -> GatewayResult<()> {
        Ok(self.socket.send(frame).await?)
    }

    pub async fn send_json(&mut self, message: Value) -> GatewayResult<()> {
        self.send(Frame::text(message.to_string())).await
    }

    pub fn closed(code: Option<u16>) -> GatewayError {
        let code = code.map(|code| format!(" (code {code})")).unwrap_or_default();
        GatewayError::Temporary(format!("the platform closed the connection{code}"))
    }
}
