//! The daemon's open sessions. Each is a room that listeners come to and leave while its work goes on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use habitus_memory::OWNER;
use habitus_memory::journal::{LineageId, Session};
use habitus_store::Db;
use tokio::sync::{Notify, mpsc};

use super::room::{Mail, Room, question_id};
use super::{Host, driver, hosted};
use crate::home::OpenHome;
use crate::link::Attendance;
use crate::protocol::{Command, Event, Input, SessionOptions, SlashCommand, Which};

const MOST_ROOMS: usize = 5_000;
/// A listener that falls this many events behind is dropped.
const MOST_UNREAD: usize = 65_536;

/// When to go to a room that already has the session, instead of opening one that waits its turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Joining {
    Never,
    IfBusy,
    /// Also an idle one of the same front end, but no other front end's that is unattended.
    Always,
}

#[derive(Default)]
pub struct Hub {
    state: Mutex<State>,
    /// Told whenever a room stops being busy.
    quieter: Notify,
}

#[derive(Default)]
struct State {
    last_id: u64,
    rooms: HashMap<u64, Door>,
}

/// What the hub knows of a room.
pub struct Door {
    pub session: Session,
    pub busy: bool,
    /// Listeners, counted here so that a room cannot close while one is on the way in.
    pub subscriptions: usize,
    /// The question or approval that waits for an answer.
    pub pending: Vec<Event>,
    source: String,
    attended: bool,
    mailbox: mpsc::UnboundedSender<Mail>,
    slash_commands: Arc<dyn Fn() -> Vec<SlashCommand> + Send + Sync>,
}

pub struct Attachment {
    pub subscription: Subscription,
    /// Starts with `Idle`, then whatever has happened in the turn in progress.
    pub events: mpsc::Receiver<Event>,
}

/// A listener's place in a room, given up when dropped.
pub struct Subscription {
    pub session: Session,
    pub room: u64,
    id: u64,
    home: OpenHome,
    mailbox: mpsc::UnboundedSender<Mail>,
}

impl Subscription {
    pub fn send(&self, command: Command) {
        let _ = self.mailbox.send(Mail::Command(command));
    }

    /// Queues a message, which is on the disk when this returns. Fails with `QueueFull` if too many wait.
    pub fn post(&self, input: Input) -> Result<()> {
        driver::accept(&self.home, self.session.lineage, input).map(|input| self.send(Command::Queue(input)))
    }

    /// Like `post`, but a turn in progress takes the message in at its next tool boundary.
    pub fn steer(&self, input: Input) -> Result<()> {
        driver::accept(&self.home, self.session.lineage, input).map(|input| self.send(Command::Send(input)))
    }

    /// Closes the events once the session has nothing left to do.
    pub fn leave_when_idle(&self) {
        let _ = self.mailbox.send(Mail::Leaving(self.id));
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let _ = self.mailbox.send(Mail::Left(self.id));
    }
}

impl Hub {
    pub fn attach(self: &Arc<Self>, host: &Host, options: SessionOptions, joining: Joining) -> Result<Attachment> {
        let session = host.find_or_create(&options)?;
        // Held throughout, so that two callers cannot both open the room that they mean to share.
        let mut state = self.state();
        let suits = |door: &Door| match joining {
            Joining::Never => false,
            Joining::IfBusy => door.busy,
            Joining::Always => (door.busy && door.attended) || door.source == options.source,
        };
        let open = state.rooms.iter().filter(|(_, door)| door.session.lineage == session.lineage && suits(door));
        let room = match open.max_by_key(|(_, door)| door.busy) {
            Some((room, _)) => *room,
            None => self.open_room(&mut state, host, &session, options)?,
        };
        state.last_id += 1;
        let id = state.last_id;
        let door = state.rooms.get_mut(&room).expect("the room was found or opened under this lock");
        door.subscriptions += 1;
        let (listener, events) = mpsc::channel(MOST_UNREAD);
        let _ = door.mailbox.send(Mail::Join(id, listener));
        Ok(Attachment {
            subscription: Subscription { session, room, id, home: host.home.clone(), mailbox: door.mailbox.clone() },
            events,
        })
    }

    fn open_room(
        self: &Arc<Self>,
        state: &mut State,
        host: &Host,
        session: &Session,
        options: SessionOptions,
    ) -> Result<u64> {
        ensure!(state.rooms.len() < MOST_ROOMS, "{MOST_ROOMS} sessions are open in the daemon; try again shortly");
        let handle = host.open_here(SessionOptions { which: Which::Id(session.id.clone()), ..options.clone() })?;
        hosted::register(&host.home.db, session, &options)?;
        state.last_id += 1;
        let (mailbox, mail) = mpsc::unbounded_channel();
        let source = options.source.clone();
        let slash_commands = handle.slash_commands.clone();
        let door = Door {
            session: session.clone(),
            busy: false,
            subscriptions: 0,
            pending: Vec::new(),
            source,
            attended: options.attendance == Attendance::Attended,
            mailbox,
            slash_commands,
        };
        state.rooms.insert(state.last_id, door);
        tokio::spawn(
            Room::new(self.clone(), state.last_id, host.home.clone(), session.clone(), options).run(handle, mail),
        );
        Ok(state.last_id)
    }

    pub fn update(&self, room: u64, change: impl FnOnce(&mut Door)) {
        self.state().rooms.get_mut(&room).map(change);
        self.quieter.notify_waiters();
    }

    /// Takes the room out of the hub, unless someone has a subscription in it and it is not `forced`.
    pub fn close(&self, db: &Db, room: u64, forced: bool) -> bool {
        let mut state = self.state();
        if !forced && state.rooms.get(&room).is_some_and(|door| door.subscriptions > 0) {
            return false;
        }
        if let Some(door) = state.rooms.remove(&room) {
            Self::release(&state, db, door.session.lineage);
        }
        self.quieter.notify_waiters();
        true
    }

    /// Follows a room whose session has changed, as after `/new`.
    pub fn move_room(&self, db: &Db, room: u64, session: Session) {
        let mut state = self.state();
        if let Some(old) = state.rooms.get_mut(&room).map(|door| std::mem::replace(&mut door.session, session)) {
            Self::release(&state, db, old.lineage);
        }
    }

    fn release(state: &State, db: &Db, lineage: LineageId) {
        let still_open = state.rooms.values().any(|door| door.session.lineage == lineage);
        if !still_open && let Err(error) = hosted::release(db, lineage) {
            tracing::warn!("cannot record that a session closed: {error:#}");
        }
    }

    pub fn slash_commands(&self, room: u64) -> Vec<SlashCommand> {
        let list = self.state().rooms.get(&room).map(|door| door.slash_commands.clone());
        list.map_or_else(Vec::new, |list| list())
    }

    /// How many rooms are open, and how many of those are busy.
    pub fn counts(&self) -> (usize, usize) {
        let state = self.state();
        (state.rooms.len(), state.rooms.values().filter(|door| door.busy).count())
    }

    /// Every question and approval that waits for an answer, with the id of its session.
    pub fn pending(&self) -> Vec<(String, Event)> {
        let of_room =
            |door: &Door| door.pending.iter().map(|event| (door.session.id.clone(), event.clone())).collect::<Vec<_>>();
        self.state().rooms.values().flat_map(of_room).collect()
    }

    /// Settles question or approval `id` of a lineage with what `reply` makes of it. `None` if it does not wait.
    pub fn settle(
        &self,
        lineage: LineageId,
        id: u64,
        reply: impl FnOnce(&Event) -> Result<Command>,
    ) -> Option<Result<()>> {
        let mut state = self.state();
        let mut doors = state.rooms.values_mut().filter(|door| door.session.lineage == lineage);
        let (at, door) = doors
            .find_map(|door| Some((door.pending.iter().position(|asked| question_id(asked) == Some(id))?, door)))?;
        Some(reply(&door.pending[at]).map(|command| {
            door.pending.remove(at);
            let _ = door.mailbox.send(Mail::Command(command));
        }))
    }

    pub fn is_busy(&self, lineage: LineageId) -> bool {
        self.state().rooms.values().any(|door| door.session.lineage == lineage && door.busy)
    }

    /// Ends the turn in a lineage, and drops what is queued there.
    pub fn stop(&self, lineage: LineageId) {
        for door in self.state().rooms.values().filter(|door| door.session.lineage == lineage) {
            let _ = door.mailbox.send(Mail::Command(Command::Stop));
        }
    }

    /// Shows events in every private chat that the owner has open. They are made only if there is one.
    pub fn tell_owner(&self, events: impl FnOnce() -> Vec<Event>) {
        let is_owners_chat = |door: &&Door| {
            door.source == "chat" && door.subscriptions > 0 && door.session.person == OWNER && !door.session.shared
        };
        let chats: Vec<_> =
            self.state().rooms.values().filter(is_owners_chat).map(|door| door.mailbox.clone()).collect();
        for event in if chats.is_empty() { Vec::new() } else { events() } {
            chats.iter().for_each(|chat| drop(chat.send(Mail::Announce(event.clone()))));
        }
    }

    pub async fn quiet(&self) {
        loop {
            let quieter = self.quieter.notified();
            if self.counts().1 == 0 {
                return;
            }
            quieter.await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
