//! One open session in the daemon: it passes commands in, and events out to whoever is listening.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use habitus_memory::journal::Session;
use tokio::sync::mpsc;

use super::hosted;
use super::hub::Hub;
use crate::home::OpenHome;
use crate::protocol::{Command, Decision, Event, SessionHandle, SessionOptions};

/// How long a question waits for a listener to come back, before its answer is no.
const ANSWER_PATIENCE: Duration = Duration::from_secs(600);
/// How long an idle session with no listener keeps its background processes and its approvals.
const LINGER: Duration = Duration::from_secs(120);
const LINGER_AFTER_RUN: Duration = Duration::from_millis(100);
const MOST_REPLAYED: usize = 500;

pub enum Mail {
    Join(u64, mpsc::Sender<Event>),
    Command(Command),
    /// The listener wants events only until the session is idle.
    Leaving(u64),
    Left(u64),
    Announce(Event),
}

struct Listener {
    id: u64,
    events: mpsc::Sender<Event>,
    leaving: bool,
}

pub struct Room {
    hub: Arc<Hub>,
    id: u64,
    home: OpenHome,
    session: Session,
    options: SessionOptions,
    listeners: Vec<Listener>,
    busy: bool,
    /// The latest `Idle`, which a new listener gets first.
    greeting: Option<Event>,
    /// The turn in progress, for a new listener.
    replay: VecDeque<Event>,
    pending: Vec<Event>,
}

impl Room {
    pub fn new(hub: Arc<Hub>, id: u64, home: OpenHome, session: Session, options: SessionOptions) -> Self {
        let (listeners, greeting, replay, pending) = Default::default();
        Self { hub, id, home, session, options, listeners, busy: false, greeting, replay, pending }
    }

    pub async fn run(mut self, handle: SessionHandle, mut mail: mpsc::UnboundedReceiver<Mail>) {
        let SessionHandle { commands, mut events, task, .. } = handle;
        self.greeting = events.recv().await;
        loop {
            tokio::select! {
                // Mail first, so that whoever opened the room is in it before anything is said.
                biased;
                Some(mail) = mail.recv() => self.open_mail(mail, &commands),
                event = events.recv() => match event {
                    Some(event) => self.pass_on(event),
                    None => break,
                },
                () = tokio::time::sleep(self.patience().unwrap_or_default()), if self.patience().is_some() => {
                    if self.busy {
                        self.pending.clone().iter().filter_map(refusal).for_each(|no| self.open_mail(Mail::Command(no), &commands));
                    } else if self.hub.close(&self.home.db, self.id, false) {
                        break;
                    }
                }
            }
            let busy = self.busy;
            self.listeners.retain(|listener| busy || !listener.leaving);
        }
        self.hub.close(&self.home.db, self.id, true);
        drop(commands);
        let _ = task.await;
        if matches!(self.options.source.as_str(), "chat" | "run" | "api" | "acp") {
            let _ = self.home.journal.discard_if_empty(&self.session);
        }
    }

    /// How long to wait with nobody listening, before refusing a question or closing.
    fn patience(&self) -> Option<Duration> {
        match (self.listeners.is_empty(), self.busy) {
            (false, _) => None,
            (true, true) => (!self.pending.is_empty()).then_some(ANSWER_PATIENCE),
            (true, false) if matches!(self.options.source.as_str(), "run" | "api") => Some(LINGER_AFTER_RUN),
            (true, false) => Some(LINGER),
        }
    }

    fn open_mail(&mut self, mail: Mail, commands: &mpsc::UnboundedSender<Command>) {
        match mail {
            Mail::Join(id, events) => {
                let started = (self.busy && !self.replay.is_empty()).then_some(Event::TurnStarted);
                let so_far = self.replay.iter().filter(|event| !matches!(event, Event::TurnStarted));
                self.greeting
                    .iter()
                    .chain(&started)
                    .chain(so_far)
                    .chain(&self.pending)
                    .for_each(|event| drop(events.try_send(event.clone())));
                self.listeners.push(Listener { id, events, leaving: false });
            }
            Mail::Leaving(id) => self.listeners.iter_mut().for_each(|listener| listener.leaving |= listener.id == id),
            Mail::Left(id) => {
                self.listeners.retain(|listener| listener.id != id);
                self.hub.update(self.id, |door| door.subscriptions -= 1);
            }
            Mail::Announce(event) => self.broadcast(&event),
            // The turn was never cut off; whoever asks only wants to follow it.
            Mail::Command(Command::Resume) if self.busy => {}
            Mail::Command(command) => {
                match &command {
                    Command::Answer { id, .. } | Command::Decide { id, .. } => {
                        self.pending.retain(|asked| question_id(asked) != Some(*id))
                    }
                    Command::Stop => {}
                    _ => self.busy = true,
                }
                self.publish();
                let _ = commands.send(command);
            }
        }
    }

    fn pass_on(&mut self, event: Event) {
        self.broadcast(&event);
        match (event, self.replay.back_mut()) {
            (Event::Idle { session, model }, _) => {
                self.follow(&session);
                self.busy = false;
                self.greeting = Some(Event::Idle { session, model });
                self.replay = VecDeque::new();
                self.publish();
            }
            (Event::TurnStarted, _) => {
                self.busy = true;
                self.replay = [Event::TurnStarted].into();
                self.publish();
            }
            (event @ (Event::Question { .. } | Event::Approval { .. }), _) => {
                self.pending.push(event);
                self.publish();
            }
            (Event::Text { text }, Some(Event::Text { text: so_far })) => so_far.push_str(&text),
            (Event::Reasoning { .. } | Event::Progress { .. }, _) => {}
            (event, _) if self.busy => {
                if matches!(event, Event::TurnEnded(_)) {
                    self.pending.clear();
                    let _ = hosted::note_progress(&self.home.db, self.session.lineage);
                }
                if self.replay.len() == MOST_REPLAYED {
                    self.replay.pop_front();
                }
                self.replay.push_back(event);
            }
            _ => {}
        }
    }

    fn broadcast(&mut self, event: &Event) {
        self.listeners.retain(|listener| listener.events.try_send(event.clone()).is_ok());
    }

    fn publish(&self) {
        self.hub.update(self.id, |door| (door.busy, door.pending) = (self.busy, self.pending.clone()));
    }

    /// Keeps up with compaction, `/new` and `/sessions`.
    fn follow(&mut self, id: &str) {
        if id == self.session.id {
            return;
        }
        let moved = self.home.journal.find_session(id).and_then(|session| {
            hosted::register(&self.home.db, &session, &self.options)?;
            self.hub.move_room(&self.home.db, self.id, session.clone());
            self.session = session;
            Ok(())
        });
        if let Err(error) = moved {
            tracing::warn!("cannot follow session {id}: {error:#}");
        }
    }
}

pub fn question_id(event: &Event) -> Option<u64> {
    if let Event::Question { id, .. } | Event::Approval { id, .. } = event { Some(*id) } else { None }
}

/// No to an approval, which a question takes as going unanswered.
pub fn refusal(event: &Event) -> Option<Command> {
    question_id(event).map(|id| Command::Decide { id, decision: Decision::Deny })
}
