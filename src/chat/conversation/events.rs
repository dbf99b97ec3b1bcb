//! What a chat is shown of its session's events.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures_util::future::OptionFuture;
use habitus_memory::journal::Exit;
use tokio::time::Instant;

use super::{Conversation, LINGER, State};
use crate::chat::draft::Draft;
use crate::chat::reply::{fenced, trouble};
use crate::protocol::Event;
use crate::runtime::room;
use crate::{faults, outbox};

const ANSWER_PATIENCE: Duration = Duration::from_secs(1_800);
/// A message that came too late to steer starts its own turn well within this time, unless something failed.
const LATE_START: Duration = Duration::from_secs(30);

impl Conversation {
    pub(super) fn begin_draft(&mut self) {
        let home = self.board.home();
        if let (None, Ok(line)) = (&self.draft, self.board.lines.get(&home, &self.chat.gateway)) {
            self.draft = Some(Draft::begin(home, line, self.chat.clone()));
        }
    }

    pub(super) async fn finish_draft(&mut self) -> String {
        OptionFuture::from(self.draft.take().map(Draft::finish)).await.unwrap_or_default()
    }

    /// What was streamed so far becomes a message of its own, so that the answer still comes as news.
    async fn set_draft_aside(&mut self) -> Result<()> {
        let text = outbox::without_media(&self.finish_draft().await);
        match self.chat.standing(&self.board.home().db)?.draft {
            Some(_) if !text.is_empty() => self.board.speak(&self.chat, self.session()?, &text, None),
            _ => Ok(()),
        }
    }

    pub(super) async fn hear(&mut self, event: Option<Event>) -> Result<()> {
        let home = self.board.home();
        let session = self.session()?.clone();
        match event {
            None => {
                self.finish_draft().await;
                self.open = None;
                if std::mem::take(&mut self.state) != State::Idle {
                    bail!("the session closed in the middle of its work; /resume finishes the turn");
                }
            }
            Some(Event::TurnStarted) => {
                // Whatever was put off is looked at again as soon as this work is done.
                self.state = State::Working;
                self.retry = self.retry.map(|_| Instant::now());
                self.begin_draft();
            }
            Some(Event::Text { text }) => self.draft.iter().for_each(|draft| draft.add(&text)),
            Some(Event::Discard) => self.draft.iter().for_each(Draft::clear),
            Some(Event::ToolStarted { .. }) => {
                self.state = State::UsingTools;
                if self.draft.as_ref().is_some_and(|draft| !draft.is_empty()) {
                    self.set_draft_aside().await?;
                }
                self.begin_draft();
            }
            Some(Event::ToolFinished { .. }) => self.begin_draft(),
            Some(event @ (Event::Question { .. } | Event::Approval { .. })) => {
                self.set_draft_aside().await?;
                self.deadline = Instant::now() + ANSWER_PATIENCE;
                let refusal = room::refusal(&event);
                let put = self.board.put(&self.chat, session.lineage, &self.speaker, event).await;
                put.inspect_err(|_| refusal.into_iter().for_each(|refusal| self.command(refusal)))?;
            }
            Some(Event::TurnEnded(report)) => {
                self.finish_draft().await;
                self.board.asked.forget(&self.chat);
                self.state = State::Working;
                match home
                    .journal
                    .last_turn(&session)?
                    .filter(|turn| turn.ended.is_none() && report.exit == Exit::Failed)
                {
                    // Its end could not be written, so it can still be finished.
                    Some(_) => self.stall(&anyhow!(report.reason.unwrap_or_default())),
                    None => self.board.answer(&self.chat, &session, &report).map(|()| self.retries = 0)?,
                }
            }
            Some(Event::Info { text }) => {
                let text = if text.trim().contains('\n') { fenced(&text) } else { text };
                self.board.speak(&self.chat, &session, &text, None)?;
            }
            Some(Event::Error { text }) => {
                self.finish_draft().await;
                let error = anyhow!(text.clone());
                if faults::is_of_the_disk(&error) && !home.journal.waiting(session.lineage)?.is_empty() {
                    return Err(error);
                }
                self.board.speak(&self.chat, &session, &trouble(&home.config, &self.chat, &text), None)?;
            }
            Some(Event::Learned { text }) if self.chat.is_owners() => self.say(&format!("✦ {text}"))?,
            Some(Event::Idle { session: id, .. }) => self.rest(&id).await?,
            Some(_) => {}
        }
        Ok(())
    }

    /// The session has nothing left to do. After `/new` or `/sessions` it is another one.
    async fn rest(&mut self, id: &str) -> Result<()> {
        let home = self.board.home();
        self.finish_draft().await;
        self.state = State::Idle;
        self.deadline = Instant::now() + LINGER;
        let session = home.journal.find_session(id)?;
        self.open.iter_mut().for_each(|(open, _)| *open = session.clone());
        self.chat.set_lineage(&home.db, session.lineage)?;
        let is_running = || anyhow::Ok(home.journal.last_turn(&session)?.is_some_and(|turn| turn.ended.is_none()));
        if std::mem::take(&mut self.steered) && (!home.journal.waiting(session.lineage)?.is_empty() || is_running()?) {
            self.retry.get_or_insert(Instant::now() + LATE_START);
        }
        if self.retry.is_some() { Ok(()) } else { self.chat.end_work(&home.db) }
    }
}
