//! The signals that ask a command to stop.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(Clone, Copy, PartialEq)]
pub enum StopSignal {
    /// Ctrl-C. In a chat it stops only the turn.
    Interrupt,
    Terminate,
}

pub struct Signals(Vec<(Signal, StopSignal)>);

impl Signals {
    /// From here on, neither Ctrl-C nor SIGTERM ends the process by itself.
    pub fn listen() -> io::Result<Self> {
        let interrupt = (signal(SignalKind::interrupt())?, StopSignal::Interrupt);
        let terminate = (signal(SignalKind::terminate())?, StopSignal::Terminate);
        Ok(Self(vec![interrupt, terminate]))
    }

    /// For a command that talks with a person: also catches the terminal's closing, and Ctrl-Backslash.
    pub fn listen_at_terminal() -> io::Result<Self> {
        let mut signals = Self::listen()?;
        for kind in [SignalKind::hangup(), SignalKind::quit()] {
            signals.0.push((signal(kind)?, StopSignal::Terminate));
        }
        Ok(signals)
    }

    /// Waits for any of them.
    pub async fn next(&mut self) {
        self.next_kind().await;
    }

    pub async fn next_kind(&mut self) -> StopSignal {
        poll_fn(|context| {
            for (signal, kind) in &mut self.0 {
                if signal.poll_recv(context).is_ready() {
                    return Poll::Ready(*kind);
                }
            }
            Poll::Pending
        })
        .await
    }
}
