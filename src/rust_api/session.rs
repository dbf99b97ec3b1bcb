//! A conversation, and one turn of it.

use std::fmt;
use std::sync::mpsc::{self, Receiver};

use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;

use super::{Agent, Error, Event, Exit, Outcome, on_another_thread};
use crate::protocol::{self, Command, Decision, Input, SessionHandle, SessionOptions, Which};

/// A conversation, kept in the home's history.
///
/// Dropping it ends its background processes, and leaves any learning that is due for the next session or the daemon.
pub struct Session {
    id: String,
    /// `None` once it is closing.
    commands: Option<UnboundedSender<Command>>,
    events: Receiver<protocol::Event>,
    task: AbortHandle,
    agent: Agent,
}

impl Session {
    pub(super) fn open(agent: Agent, which: Which) -> Result<Self, Error> {
        let shared = &agent.0;
        let options = SessionOptions { which, ..shared.template.clone() };
        let opened = on_another_thread(|| {
            let _in_runtime = shared.runtime_handle.enter();
            shared.host.open_here(options)
        });
        let SessionHandle { commands, events: mut inner, mut task, .. } = opened.map_err(Error::new)?;
        let (sender, events) = mpsc::channel();
        let abort = task.abort_handle();
        // A channel of the standard library can be waited on from any thread, even one of another runtime.
        shared.runtime_handle.spawn(async move {
            loop {
                tokio::select! {
                    biased;
                    Some(event) = inner.recv() => drop(sender.send(event)),
                    _ = &mut task => break,
                }
            }
            while let Ok(event) = inner.try_recv() {
                let _ = sender.send(event);
            }
        });
        let id = first_idle(&events).ok_or_else(|| Error::new("the session closed as soon as it opened"))?;
        Ok(Self { id, commands: Some(commands), events, task: abort, agent })
    }

    /// What [`Agent::open_session`] and `habitus --session` take. It stays valid once a message has been sent.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Starts a turn. The message goes to the model as it is, even if it starts with `/`.
    pub fn send(&mut self, message: &str) -> Turn<'_> {
        self.command(Command::Queue(Input::text(message)));
        Turn { session: self, result: None, stopped: false, ended: false }
    }

    /// Waits for the learning that is due, and gives a line on each thing that it has still to report.
    pub fn close(mut self) -> Vec<String> {
        self.commands = None;
        let notice = |event| if let Some(Event::Notice { text }) = Event::of(event) { Some(text) } else { None };
        self.events.iter().filter_map(notice).collect()
    }

    fn command(&self, command: Command) {
        // If the session has crashed, its events close too.
        if let Some(commands) = &self.commands {
            let _ = commands.send(command);
        }
    }
}

/// Gives the session's id. Anything before it is a notice on the settings, which is logged.
fn first_idle(events: &Receiver<protocol::Event>) -> Option<String> {
    for event in events {
        match event {
            protocol::Event::Idle { session, .. } => return Some(session),
            other => tracing::warn!("{other:?}"),
        }
    }
    None
}

impl Drop for Session {
    fn drop(&mut self) {
        self.task.abort();
        // Its processes have been told to end by the time that the events close.
        self.events.iter().for_each(drop);
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Session").field("id", &self.id).finish_non_exhaustive()
    }
}

/// A turn in progress, and an iterator over its events. Dropping it stops the turn.
#[derive(Debug)]
#[must_use = "dropping a turn stops it; read its events, or call `finish`"]
pub struct Turn<'a> {
    session: &'a mut Session,
    result: Option<Result<Outcome, Error>>,
    stopped: bool,
    ended: bool,
}

impl Turn<'_> {
    /// Asks the turn to end. Its last events still come.
    pub fn stop(&mut self) {
        if !self.ended && !self.stopped {
            self.stopped = true;
            self.session.command(Command::Stop);
        }
    }

    /// Waits for the end, skipping any events that have not been read.
    pub fn finish(mut self) -> Result<Outcome, Error> {
        self.by_ref().for_each(drop);
        match self.result.take() {
            Some(result) => result,
            None if self.stopped => {
                Ok(Outcome { answer: String::new(), exit: Exit::Stopped, input_tokens: 0, output_tokens: 0 })
            }
            None => Err(Error::new("the session closed before its turn ended")),
        }
    }
}

impl Iterator for Turn<'_> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        while !self.ended {
            match self.session.events.recv() {
                Err(_) | Ok(protocol::Event::Idle { .. }) => self.ended = true,
                Ok(protocol::Event::TurnEnded(report)) => self.result = Some(Outcome::of(report)),
                Ok(protocol::Event::Error(error)) => self.result = Some(Err(Error::new(error))),
                Ok(protocol::Event::Approval { id, action, .. }) => {
                    let approver = self.session.agent.0.approver.as_ref();
                    let allowed = !self.stopped && approver.is_some_and(|approves| approves(&action));
                    let decision = if allowed { Decision::Once } else { Decision::Deny };
                    self.session.command(Command::Decide { id, decision });
                }
                Ok(event) => match Event::of(event) {
                    None => {}
                    shown => return shown,
                },
            }
        }
        None
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.stop();
        self.for_each(drop);
    }
}
