//! One chat and its session. Messages take their turns in order, while `/stop` and steering pass at once.

mod events;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::{BoxFuture, FutureExt, OptionFuture};
use habitus_gateways::Content;
use habitus_memory::OWNER;
use habitus_memory::journal::Session;
use rusqlite::params;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::chat::Chat;
use super::draft::Draft;
use super::inbox::{self, Letter};
use super::intake::{self, Intake};
use super::{Switchboard, commands};
use crate::link::Attendance;
use crate::protocol::{Command, Input, SessionOptions, Which};
use crate::runtime::{Attachment, Joining, hosted};
use crate::tools::memory::A_GUEST_SPOKE;
use crate::{faults, outbox};

/// How long an idle chat keeps its session open, with its background processes.
const LINGER: Duration = Duration::from_secs(600);
/// After a failure to write, work is taken up again this soon at first, and later less often.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const MOST_WAITING: usize = 1_000;

pub enum Mail {
    Letter(Box<Letter>),
    /// Take up what the last daemon left.
    Recover,
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Idle,
    Working,
    /// The turn has used a tool, so it may be long enough to be worth steering.
    UsingTools,
}

pub struct Conversation {
    board: Arc<Switchboard>,
    chat: Chat,
    open: Option<(Session, Attachment)>,
    waiting: VecDeque<Letter>,
    /// The message whose files are being fetched.
    preparing: Option<(Letter, BoxFuture<'static, Result<Intake>>)>,
    state: State,
    /// Whose message the session is working on.
    speaker: String,
    /// A message was sent to steer the turn, and starts the next if it came too late for that.
    steered: bool,
    draft: Option<Draft>,
    /// When to take up what could not be written. No new message begins before that has worked.
    retry: Option<Instant>,
    retries: u32,
    /// When to give up on an answer, or to close.
    deadline: Instant,
}

impl Conversation {
    pub fn new(board: Arc<Switchboard>, chat: Chat) -> Self {
        let (open, waiting, preparing, state, speaker, steered, draft, retry, retries) = Default::default();
        let deadline = Instant::now() + LINGER;
        Self { board, chat, open, waiting, preparing, state, speaker, steered, draft, retry, retries, deadline }
    }

    pub async fn run(mut self, mut mail: mpsc::UnboundedReceiver<Mail>) {
        loop {
            // What waits when the daemon stops is on the disk for the next.
            while self.is_idle()
                && !self.board.daemon.stopping.is_cancelled()
                && let Some(letter) = self.waiting.pop_front()
            {
                if let Err(error) = self.begin(&letter).await {
                    self.give_up(letter, &error);
                }
            }
            let events = OptionFuture::from(self.open.as_mut().map(|(_, attachment)| attachment.events.recv()));
            let preparing = OptionFuture::from(self.preparing.as_mut().map(|(_, work)| work));
            let outcome = tokio::select! {
                biased;
                Some(mail) = mail.recv() => match mail {
                    Mail::Letter(letter) => self.arrive(*letter).await,
                    Mail::Recover => self.recover().await,
                },
                Some(event) = events => self.hear(event).await,
                Some(intake) = preparing => {
                    if let Some((letter, _)) = self.preparing.take()
                        && let Err(error) = intake.and_then(|intake| self.submit(&letter, intake, Command::Queue))
                    {
                        self.finish_draft().await;
                        self.give_up(letter, &error);
                    }
                    Ok(())
                }
                () = sleep_until(self.retry.unwrap_or(self.deadline)), if self.retry.is_some() && self.state == State::Idle => {
                    self.recover().await
                }
                () = sleep_until(self.deadline) => {
                    if self.is_idle() && self.board.close(&self.chat, &mail) {
                        return;
                    }
                    self.deadline = Instant::now() + LINGER;
                    match self.board.refuse_all(&self.chat) {
                        true => self.say("No answer came, so I went on without one."),
                        false => Ok(()),
                    }
                }
            };
            match outcome {
                Err(error) if faults::is_of_the_disk(&error) => self.stall(&error),
                Err(error) => self.complain(None, &error),
                Ok(()) => {}
            }
        }
    }

    fn is_idle(&self) -> bool {
        self.state == State::Idle && self.preparing.is_none() && self.retry.is_none()
    }

    fn stall(&mut self, error: &anyhow::Error) {
        tracing::warn!(gateway = self.chat.gateway, "a chat waits until it can go on: {error:#}");
        self.retry = Some(Instant::now() + (FIRST_RETRY * (1 + self.retries / 5)).min(LONGEST_RETRY));
        self.retries += 1;
    }

    fn say(&self, text: &str) -> Result<()> {
        self.board.tell(&self.chat.gateway, &self.chat.at, None, text)
    }

    fn complain(&self, answers: Option<String>, error: &anyhow::Error) {
        tracing::warn!(gateway = self.chat.gateway, "{error:#}");
        if let Err(error) = self.board.complain(&self.chat, answers, error) {
            tracing::error!(gateway = self.chat.gateway, "cannot answer a chat: {error:#}");
        }
    }

    /// A message that only the disk has failed keeps its place.
    fn give_up(&mut self, letter: Letter, error: &anyhow::Error) {
        if faults::is_of_the_disk(error) {
            self.waiting.push_front(letter);
            return self.stall(error);
        }
        self.complain(letter.reply_id(), error);
        let _ = inbox::discard(&self.board.home().db, letter.id);
    }

    fn session(&self) -> Result<&Session> {
        self.open.as_ref().map(|(session, _)| session).context("the session is closed")
    }

    fn command(&self, command: Command) {
        self.open.iter().for_each(|(_, attachment)| attachment.subscription.send(command.clone()));
    }

    /// The chat's session, or a new one if it has none or that was deleted.
    async fn open_session(&mut self) -> Result<Session> {
        let home = self.board.home();
        let lineage = self.chat.standing(&home.db)?.lineage;
        if let Some((session, _)) = self.open.as_ref().filter(|(session, _)| Some(session.lineage) == lineage) {
            return Ok(session.clone());
        }
        let which = lineage
            .map(|lineage| home.journal.newest_in_lineage(lineage))
            .transpose()?
            .map_or(Which::New, |it| Which::Id(it.id));
        let options = SessionOptions {
            person: Some(self.chat.person.clone()),
            shared: self.chat.is_group(),
            ..SessionOptions::new(which, &self.chat.gateway, self.chat.workdir(&home.config)?, Attendance::Attended)
        };
        let mut attachment = self.board.daemon.attach(options, Joining::Never)?;
        // Its greeting is the one `Idle` that does not end a piece of work.
        attachment.events.recv().await;
        let session = attachment.subscription.session.clone();
        self.chat.set_lineage(&home.db, session.lineage)?;
        self.open = Some((session.clone(), attachment));
        Ok(session)
    }

    /// Gives the answers that are owed, finishes a turn that was cut off, and passes on what waits in the session.
    async fn recover(&mut self) -> Result<()> {
        let home = self.board.home();
        self.retry = None;
        let Some(lineage) =
            self.chat.standing(&home.db).map(|standing| standing.lineage.filter(|_| standing.working))?
        else {
            return self.chat.end_work(&home.db);
        };
        // Someone is at work in it from the terminal or the dashboard.
        if self.board.daemon.hub.is_busy(lineage) {
            self.retry = Some(Instant::now() + FIRST_RETRY);
            return Ok(());
        }
        // No model is called for an answer that could not be kept.
        self.chat.prove_writable(&home.db)?;
        let session = self.open_session().await?;
        self.board.catch_up(&self.chat, &session)?;
        let work = hosted::unfinished(&home, lineage).inspect_err(|_| drop(self.chat.end_work(&home.db)))?.1;
        if work.is_empty() {
            return self.chat.end_work(&home.db);
        }
        self.state = State::Working;
        self.steered = work.len() > 1;
        work.into_iter().for_each(|command| self.command(command));
        Ok(())
    }

    async fn arrive(&mut self, letter: Letter) -> Result<()> {
        let home = self.board.home();
        let command = commands::split(letter.text()).map(|(name, _)| name);
        if command.as_deref() == Some("stop") && !self.is_idle() {
            self.command(Command::Stop);
            let dropped = self.waiting.drain(..).chain(self.preparing.take().map(|(letter, _)| letter));
            dropped.chain([letter]).try_for_each(|letter| inbox::discard(&home.db, letter.id))?;
            if self.state == State::Idle {
                self.finish_draft().await;
                return self.say("Stopped.");
            }
        } else if command.is_none() && self.can_steer(&letter) {
            let intake = Intake { input: Input::text(letter.text()), ..Intake::default() };
            self.submit(&letter, intake, Command::Send).unwrap_or_else(|error| self.give_up(letter, &error));
            self.steered = true;
        } else if self.waiting.len() < MOST_WAITING {
            self.waiting.push_back(letter);
        } else {
            inbox::discard(&home.db, letter.id)?;
            // Saying so for each would be a flood of its own.
            ensure!(
                outbox::is_waiting_for(&home.db, &self.chat.target())?,
                "{MOST_WAITING} messages already wait in this chat; send that one later, or /stop"
            );
        }
        Ok(())
    }

    /// In a group the next message is seldom about the turn in progress.
    fn can_steer(&self, letter: &Letter) -> bool {
        let is_plain = matches!(&letter.incoming.content,
            Content::Message(it) if it.files.is_empty() && it.quoted.is_none() && it.replies_to.is_none());
        is_plain && self.state == State::UsingTools && self.waiting.is_empty() && !self.chat.is_group()
    }

    async fn begin(&mut self, letter: &Letter) -> Result<()> {
        let home = self.board.home();
        let Some(incoming) = inbox::load(&home.db, letter.id)? else { return Ok(()) };
        let mut letter = Letter { incoming, ..letter.clone() };
        self.deadline = Instant::now() + LINGER;
        self.chat.note_speaker(&home.db, &letter.incoming.sender)?;
        let session = self.open_session().await?;
        if self.chat.is_group() {
            let before = home.journal.state(&session, A_GUEST_SPOKE)?.unwrap_or(false);
            home.journal.set_state(&session, A_GUEST_SPOKE, &(before || letter.person != OWNER))?;
        }
        self.speaker = letter.person.clone();
        match commands::split(letter.text()).map(|(name, rest)| (name, rest.to_owned())) {
            Some((name, rest)) if name == "queue" && !rest.is_empty() => {
                if let Content::Message(message) = &mut letter.incoming.content {
                    message.text = rest;
                }
            }
            Some((name, rest)) => {
                home.db.write(|transaction| {
                    inbox::mark_handled(transaction, letter.id)?;
                    self.chat.begin_work(transaction, letter.reply_id())
                })?;
                self.state = State::Working;
                self.command(Command::Slash { line: format!("/{name} {rest}") });
                return Ok(());
            }
            None => {}
        }
        let line = self.board.lines.get(&home, &self.chat.gateway)?;
        self.begin_draft();
        self.preparing =
            Some((letter.clone(), intake::prepare(home, line, self.chat.clone(), session, letter).boxed()));
        Ok(())
    }

    /// Moves a message from the gateway's inbox to its session's in one transaction, and then sends it there.
    fn submit(&mut self, letter: &Letter, intake: Intake, send: fn(Input) -> Command) -> Result<()> {
        let home = self.board.home();
        let session = self.session()?.clone();
        if !intake.troubles.is_empty() {
            self.board.tell(&self.chat.gateway, &self.chat.at, letter.reply_id(), &intake.troubles.join("\n"))?;
        }
        if intake.is_empty() {
            self.draft.take_if(|_| self.state == State::Idle);
            return inbox::discard(&home.db, letter.id);
        }
        let mask = |text: &str| home.config.secrets.mask(text).into_owned();
        let input = Input { text: mask(&intake.input.text), context: mask(&intake.input.context), ..intake.input };
        let receipt = home.db.write(|transaction| {
            inbox::mark_handled(transaction, letter.id)?;
            self.chat.begin_work(transaction, letter.reply_id())?;
            let mut insert = transaction.prepare_cached("INSERT INTO inbox (root, input) VALUES (?, ?)")?;
            Ok(insert.insert(params![session.lineage, serde_json::to_string(&input)?])?)
        })?;
        if self.state == State::Idle {
            self.state = State::Working;
        }
        self.command(send(Input { receipt: Some(receipt), ..input }));
        intake.quoted.map_or(Ok(()), |quoted| home.journal.set_state(&session, intake::QUOTED, &quoted))
    }
}
