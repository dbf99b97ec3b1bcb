//! How a chat's messages reach its session.

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use habitus_gateways::Content;
use habitus_memory::{OWNER, journal};
use tokio::time::Instant;

use super::{Conversation, LINGER, Preparing, State};
use crate::chat::commands;
use crate::chat::inbox::{self, InboxMessage};
use crate::chat::intake::{self, Intake};
use crate::protocol::{Command, Input};
use crate::tools::memory::A_GUEST_SPOKE;
use crate::{faults, outbox};

const MOST_WAITING: usize = 1_000;

impl Conversation {
    pub(super) async fn receive(&mut self, message: InboxMessage) -> Result<()> {
        let command = commands::split(message.text()).map(|(name, _)| name);
        if command.as_deref() == Some("stop") && !self.is_idle() {
            return self.stop(message).await;
        }
        if command.is_none() && self.can_steer(&message) {
            let intake = Intake { input: Input::text(message.text()), ..Intake::default() };
            if let Err(error) = self.submit(&message, intake, Command::Send) {
                self.handle_failure(message, &error);
            }
            self.steered = true;
        } else if self.waiting.len() < MOST_WAITING {
            self.waiting.push_back(message);
        } else {
            let db = self.router.home().db;
            inbox::discard(&db, message.id)?;
            // Saying so for each would be a flood of its own.
            let was_told = outbox::is_waiting_for(&db, &self.chat.target())?;
            ensure!(was_told, "{MOST_WAITING} messages already wait in this chat; send that one later, or /stop");
        }
        Ok(())
    }

    async fn stop(&mut self, request: InboxMessage) -> Result<()> {
        let db = self.router.home().db;
        self.command(Command::Stop);
        let mut dropped = std::mem::take(&mut self.waiting);
        dropped.extend(self.preparing.take().map(|preparing| preparing.message));
        dropped.push_back(request);
        for message in dropped {
            inbox::discard(&db, message.id)?;
        }
        // A turn says for itself that it was stopped.
        if self.state == State::Idle {
            self.finish_draft().await;
            self.say("Stopped.")?;
        }
        Ok(())
    }

    /// In a group the next message is seldom about the turn in progress.
    fn can_steer(&self, message: &InboxMessage) -> bool {
        let Content::Message(said) = &message.incoming.content else { return false };
        let is_plain = said.files.is_empty() && said.quoted.is_none() && said.replies_to.is_none();
        is_plain && self.state == State::UsingTools && self.waiting.is_empty() && !self.chat.is_group()
    }

    pub(super) async fn begin_waiting_message(&mut self) {
        // What waits when the daemon stops is on the disk for the next.
        while self.is_idle()
            && !self.router.server.stopping.is_cancelled()
            && let Some(message) = self.waiting.pop_front()
        {
            if let Err(error) = self.begin(&message).await {
                self.handle_failure(message, &error);
            }
        }
    }

    async fn begin(&mut self, message: &InboxMessage) -> Result<()> {
        let home = self.router.home();
        let Some(incoming) = inbox::load(&home.db, message.id)? else { return Ok(()) };
        let mut message = InboxMessage { incoming, ..message.clone() };
        self.deadline = Instant::now() + LINGER;
        self.chat.note_speaker(&home.db, &message.incoming.sender)?;
        let session = self.open_session().await?;
        if self.chat.is_group() {
            let before = home.journal.state(&session, A_GUEST_SPOKE)?.unwrap_or(false);
            home.journal.set_state(&session, A_GUEST_SPOKE, &(before || message.person != OWNER))?;
        }
        self.speaker = message.person.clone();
        match commands::split(message.text()).map(|(name, rest)| (name, rest.to_owned())) {
            Some((name, rest)) if name == "queue" && !rest.is_empty() => {
                if let Content::Message(said) = &mut message.incoming.content {
                    said.text = rest;
                }
            }
            Some((name, rest)) => return self.submit_command(&message, format!("/{name} {rest}")),
            None => {}
        }
        let gateway = self.router.gateway(&self.chat.gateway)?;
        self.begin_draft();
        let intake = intake::prepare(home, gateway, self.chat.clone(), session, message.clone()).boxed();
        self.preparing = Some(Preparing { message, intake });
        Ok(())
    }

    fn submit_command(&mut self, message: &InboxMessage, line: String) -> Result<()> {
        self.router.home().db.write(|transaction| {
            inbox::mark_handled(transaction, message.id)?;
            self.chat.begin_work(transaction, message.reply_id())
        })?;
        self.state = State::Working;
        self.command(Command::Slash { line });
        Ok(())
    }

    pub(super) async fn submit_prepared(&mut self, intake: Result<Intake>) {
        let Some(Preparing { message, .. }) = self.preparing.take() else { return };
        if let Err(error) = intake.and_then(|intake| self.submit(&message, intake, Command::Queue)) {
            self.finish_draft().await;
            self.handle_failure(message, &error);
        }
    }

    /// Moves a message from the gateway's inbox to its session's in one transaction, and then sends it there.
    fn submit(&mut self, message: &InboxMessage, intake: Intake, as_command: fn(Input) -> Command) -> Result<()> {
        let home = self.router.home();
        let session = self.session()?.clone();
        if !intake.problems.is_empty() {
            self.router.tell(&self.chat.gateway, &self.chat.at, message.reply_id(), &intake.problems.join("\n"))?;
        }
        if intake.input.is_empty() {
            if self.state == State::Idle {
                self.draft = None;
            }
            return inbox::discard(&home.db, message.id);
        }
        let input = intake.input.masked(&home.config.secrets);
        let receipt = home.db.write(|transaction| {
            inbox::mark_handled(transaction, message.id)?;
            self.chat.begin_work(transaction, message.reply_id())?;
            journal::add_to_inbox(transaction, session.lineage, &serde_json::to_string(&input)?)
        })?;
        if self.state == State::Idle {
            self.state = State::Working;
        }
        self.command(as_command(Input { receipt: Some(receipt), ..input }));
        if let Some(quoted) = intake.quoted {
            home.journal.set_state(&session, intake::QUOTED, &quoted)?;
        }
        Ok(())
    }

    /// A message that only the disk has failed keeps its place.
    fn handle_failure(&mut self, message: InboxMessage, error: &anyhow::Error) {
        if faults::is_storage_failure(error) {
            self.waiting.push_front(message);
            self.retry_later(error);
        } else {
            self.tell_error(message.reply_id(), error);
            let _ = inbox::discard(&self.router.home().db, message.id);
        }
    }
}
