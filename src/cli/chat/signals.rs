//! The signals that ask a chat to stop something.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(PartialEq)]
pub enum Signalled {
    /// Stop the turn.
    Interrupt,
    /// Stop the turn and leave.
    Terminate,
}

pub struct Signals([Signal; 4]);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
        let [interrupt, terminate, hangup, quit] = kinds.map(signal);
        Ok(Self([interrupt?, terminate?, hangup?, quit?]))
    }

    pub async fn next(&mut self) -> Signalled {
        let [interrupt, terminate, hangup, quit] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signalled::Interrupt,
            _ = terminate.recv() => Signalled::Terminate,
            _ = hangup.recv() => Signalled::Terminate,
            _ = quit.recv() => Signalled::Terminate,
        }
    }
}
