//! The daemon's open sessions. Each is a room that listeners come to and leave while its work goes on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use habitus_memory::OWNER;
use habitus_memory::journal::Session;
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
    /// Also an idle one of the same way in, but no other way in's that is unattended.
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
pub(super) struct Door {
    pub session: Session,
    pub busy: bool,
    /// Listeners, counted here so that a room cannot close while one is on the way in.
    pub seats: usize,
    /// The question or approval that waits for an answer.
    pub pending: Vec<Event>,
    source: String,
    attended: bool,
    mailbox: mpsc::UnboundedSender<Mail>,
    slash_commands: Arc<dyn Fn() -> Vec<SlashCommand> + Send + Sync>,
}

pub struct Attachment {
    pub seat: Seat,
    /// Starts with `Idle`, then whatever has happened in the turn in progress.
    pub events: mpsc::Receiver<Event>,
}

/// A listener's place in a room, given up when dropped.
pub struct Seat {
    pub session: Session,
    pub(super) room: u64,
    id: u64,
    home: OpenHome,
    mailbox: mpsc::UnboundedSender<Mail>,
}

impl Seat {
    pub fn send(&self, command: Command) {
        let _ = self.mailbox.send(Mail::Command(command));
    }

    /// Queues a message, which is on the disk when this returns. Fails with `QueueFull` if too many wait.
    pub fn post(&self, input: Input) -> Result<()> {
        driver::accept(&self.home, self.session.root, input).map(|input| self.send(Command::Queue(input)))
    }

    /// Like `post`, but a turn in progress takes the message in at its next tool boundary.
    pub fn steer(&self, input: Input) -> Result<()> {
        driver::accept(&self.home, self.session.root, input).map(|input| self.send(Command::Send(input)))
    }

    /// Closes the events once the session has nothing left to do.
    pub fn leave_when_idle(&self) {
        let _ = self.mailbox.send(Mail::Leaving(self.id));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let _ = self.mailbox.send(Mail::Left(self.id));
    }
}

impl Hub {
    pub(super) fn attach(
        self: &Arc<Self>,
        host: &Host,
        options: SessionOptions,
        joining: Joining,
    ) -> Result<Attachment> {
        let session = host.find_or_create(&options)?;
        // Held throughout, so that two callers cannot both open the room that they mean to share.
        let mut state = self.state();
        let suits = |door: &Door| match joining {
            Joining::Never => false,
            Joining::IfBusy => door.busy,
            Joining::Always => (door.busy && door.attended) || door.source == options.source,
        };
        let open = state.rooms.iter().filter(|(_, door)| door.session.root == session.root && suits(door));
        let room = match open.max_by_key(|(_, door)| door.busy) {
            Some((room, _)) => *room,
            None => self.open_room(&mut state, host, &session, options)?,
        };
        state.last_id += 1;
        let id = state.last_id;
        let door = state.rooms.get_mut(&room).expect("the room was found or opened under this lock");
        door.seats += 1;
        let (listener, events) = mpsc::channel(MOST_UNREAD);
        let _ = door.mailbox.send(Mail::Join(id, listener));
        Ok(Attachment {
            seat: Seat { session, room, id, home: host.home.clone(), mailbox: door.mailbox.clone() },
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
        hosted::register(&host.home, session, &options)?;
        state.last_id += 1;
        let (mailbox, mail) = mpsc::unbounded_channel();
        let (source, slash_commands) = (options.source.clone(), handle.slash_commands.clone());
        let door = Door {
            session: session.clone(),
            busy: false,
            seats: 0,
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

    pub(super) fn update(&self, room: u64, change: impl FnOnce(&mut Door)) {
        self.state().rooms.get_mut(&room).map(change);
        self.quieter.notify_waiters();
    }

    /// Takes the room out of the hub, unless someone has a seat in it and it is not `forced`.
    pub(super) fn close(&self, home: &OpenHome, room: u64, forced: bool) -> bool {
        let mut state = self.state();
        if !forced && state.rooms.get(&room).is_some_and(|door| door.seats > 0) {
            return false;
        }
        if let Some(door) = state.rooms.remove(&room) {
            Self::release(&state, home, door.session.root);
        }
        self.quieter.notify_waiters();
        true
    }

    /// Follows a room whose session has changed, as after `/new`.
    pub(super) fn move_room(&self, home: &OpenHome, room: u64, session: Session) {
        let mut state = self.state();
        if let Some(old) = state.rooms.get_mut(&room).map(|door| std::mem::replace(&mut door.session, session)) {
            Self::release(&state, home, old.root);
        }
    }

    fn release(state: &State, home: &OpenHome, root: i64) {
        let still_open = state.rooms.values().any(|door| door.session.root == root);
        if !still_open && let Err(error) = hosted::release(home, root) {
            tracing::warn!("cannot record that a session closed: {error:#}");
        }
    }

    pub(super) fn slash_commands(&self, room: u64) -> Vec<SlashCommand> {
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

    /// Settles question or approval `id` of a line of sessions with what `reply` makes of it. `None` if it does not wait.
    pub fn settle(&self, root: i64, id: u64, reply: impl FnOnce(&Event) -> Result<Command>) -> Option<Result<()>> {
        let mut state = self.state();
        let mut doors = state.rooms.values_mut().filter(|door| door.session.root == root);
        let (at, door) = doors
            .find_map(|door| Some((door.pending.iter().position(|asked| question_id(asked) == Some(id))?, door)))?;
        Some(reply(&door.pending[at]).map(|command| {
            door.pending.remove(at);
            let _ = door.mailbox.send(Mail::Command(command));
        }))
    }

    pub fn is_busy(&self, root: i64) -> bool {
        self.state().rooms.values().any(|door| door.session.root == root && door.busy)
    }

    /// Ends the turn in a line of sessions, and drops what is queued there.
    pub fn stop(&self, root: i64) {
        for door in self.state().rooms.values().filter(|door| door.session.root == root) {
            let _ = door.mailbox.send(Mail::Command(Command::Stop));
        }
    }

    /// Shows events in every private chat that the owner has open. They are made only if there is one.
    pub(super) fn tell_owner(&self, events: impl FnOnce() -> Vec<Event>) {
        let is_owners_chat = |door: &&Door| {
            door.source == "chat" && door.seats > 0 && door.session.person == OWNER && !door.session.shared
        };
        let chats: Vec<_> =
            self.state().rooms.values().filter(is_owners_chat).map(|door| door.mailbox.clone()).collect();
        for event in if chats.is_empty() { Vec::new() } else { events() } {
            chats.iter().for_each(|chat| drop(chat.send(Mail::Announce(event.clone()))));
        }
    }

    pub(super) async fn quiet(&self) {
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
