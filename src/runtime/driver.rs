//! A live session's event loop: one piece of work at a time, with stopping, steering and answers never waiting.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use habitus_memory::journal::{Kind, LineageId};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::live::LiveSession;
use super::{Host, slash};
use crate::home::OpenHome;
use crate::link::Link;
use crate::protocol::{Command, Event, Input};
use crate::{habits, learning, outbox};

pub const MOST_QUEUED: u32 = 100;

enum Work {
    Send(Input),
    Slash(String),
    Resume,
}

impl Work {
    fn receipt(&self) -> Option<i64> {
        if let Self::Send(input) = self { input.receipt } else { None }
    }
}

struct Desk {
    link: Link,
    host: Host,
    lineage: LineageId,
    queue: VecDeque<Work>,
    /// Stops the work in progress, if there is any.
    current: Option<CancellationToken>,
}

impl Desk {
    fn receive(&mut self, command: Command) {
        match command {
            Command::Stop => self.stop(),
            Command::Answer { id, .. } | Command::Decide { id, .. } => self.link.reply(id, command),
            Command::Send(input) if self.current.as_ref().is_some_and(|work| !work.is_cancelled()) => {
                match self.secure(input) {
                    Some(input) if self.link.steering_len() < MOST_QUEUED as usize => self.link.steer(input),
                    Some(input) => self.refuse(Work::Send(input)),
                    None => {}
                }
            }
            Command::Send(input) | Command::Queue(input) => {
                self.secure(input).into_iter().for_each(|input| self.enqueue(Work::Send(input)))
            }
            Command::Resume => self.enqueue(Work::Resume),
            Command::Slash { line } => match slash::split(&line) {
                (name, _) if name == "stop" && self.current.is_some() => self.stop(),
                (name, text) if name == "queue" && !text.is_empty() => self.receive(Command::Queue(Input::text(text))),
                _ => self.enqueue(Work::Slash(line)),
            },
        }
    }

    /// In the daemon, a message that must wait goes on the disk first.
    fn secure(&self, input: Input) -> Option<Input> {
        if self.host.learner.is_none() || input.receipt.is_some() || self.current.is_none() {
            return Some(input);
        }
        let accepted = accept(&self.host.home, self.lineage, input);
        accepted.inspect_err(|error| self.link.emit(Event::Error { text: format!("{error:#}") })).ok()
    }

    fn enqueue(&mut self, work: Work) {
        // The inbox has its own limit, and what is in it has been promised a turn.
        if self.queue.len() < MOST_QUEUED as usize || work.receipt().is_some() {
            self.queue.push_back(work);
        } else {
            self.refuse(work);
        }
    }

    fn refuse(&self, work: Work) {
        self.withdraw(work.receipt());
        self.link.emit(Event::Error { text: QueueFull.to_string() });
    }

    fn stop(&mut self) {
        let steering = self.link.take_steering().into_iter().map(Work::Send);
        std::mem::take(&mut self.queue).into_iter().chain(steering).for_each(|work| self.withdraw(work.receipt()));
        self.current.iter().for_each(CancellationToken::cancel);
    }

    fn withdraw(&self, receipt: Option<i64>) {
        if let Some(Err(error)) = receipt.map(|receipt| self.host.home.journal.withdraw(receipt)) {
            tracing::warn!("cannot clear the inbox: {error:#}");
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{MOST_QUEUED} messages are already waiting in this session; send this one later")]
pub struct QueueFull;

/// Puts a message in the session's inbox, on the disk. From then on no crash can lose it.
pub fn accept(home: &OpenHome, lineage: LineageId, input: Input) -> Result<Input> {
    let mask = |text: &str| home.config.secrets.mask(text).into_owned();
    let input = Input { text: mask(&input.text), context: mask(&input.context), ..input };
    let receipt = home.journal.accept(lineage, &serde_json::to_string(&input)?, MOST_QUEUED)?.ok_or(QueueFull)?;
    Ok(Input { receipt: Some(receipt), ..input })
}

pub async fn drive(mut live: LiveSession, mut commands: mpsc::UnboundedReceiver<Command>) {
    let mut desk = Desk {
        link: live.link.clone(),
        host: live.host.clone(),
        lineage: live.session.lineage,
        queue: VecDeque::new(),
        current: None,
    };
    let (work_done, due) = mpsc::channel(1);
    // Whoever runs a job learns from it once its result has been delivered.
    let learns_here = live.options.learn && live.host.learner.is_none() && live.session.kind != Kind::Job;
    let outer_loop = learns_here.then(|| learn(live.host.clone(), live.link.clone(), due));
    // A task of its own, so that it never delays a turn; in a set, so that it ends if this task is aborted.
    let mut background: tokio::task::JoinSet<()> = outer_loop.into_iter().collect();
    live.announce_idle();
    if live.options.source == "chat" && !live.session.shared {
        show_mail(&live);
    }
    loop {
        let Some(work) = desk.queue.pop_front() else {
            let Some(command) = commands.recv().await else { break };
            desk.receive(command);
            continue;
        };
        let cancel = CancellationToken::new();
        let receipt = work.receipt();
        desk.current = Some(cancel.clone());
        let mut running = Box::pin(AssertUnwindSafe(perform(&mut live, work, &cancel)).catch_unwind());
        let outcome = loop {
            tokio::select! {
                outcome = &mut running => break outcome,
                Some(command) = commands.recv() => desk.receive(command),
            }
        };
        drop(running);
        desk.current = None;
        desk.lineage = live.session.lineage;
        // A message that could not start its turn has had its answer: the error.
        desk.withdraw(receipt);
        if let Err(error) =
            outcome.unwrap_or_else(|_| Err(anyhow!("the turn crashed, which is a bug; the session is safe")))
        {
            desk.link
                .emit(Event::Error { text: live.host.home.config.secrets.mask(&format!("{error:#}")).into_owned() });
        }
        // What came too late to steer the turn is the next message.
        desk.link.take_steering().into_iter().rev().for_each(|input| desk.queue.push_front(Work::Send(input)));
        if !cancel.is_cancelled() {
            let _ = work_done.try_send(());
            desk.host.learner.iter().for_each(|learner| learner.notify_one());
        }
        if desk.queue.is_empty() {
            live.announce_idle();
        }
    }
    drop((work_done, live, desk));
    background.join_next().await;
}

/// What the person's jobs delivered while they were away.
fn show_mail(live: &LiveSession) {
    match outbox::take_local(&live.host.home, &live.session.person) {
        Ok(messages) => messages.into_iter().for_each(|message| live.link.notice(message)),
        Err(error) => tracing::warn!("cannot read the outbox: {error:#}"),
    }
}

async fn perform(live: &mut LiveSession, work: Work, cancel: &CancellationToken) -> Result<()> {
    match work {
        Work::Send(input) => live.send(input, cancel).await,
        Work::Resume => live.resume(cancel).await,
        Work::Slash(line) => slash::run(live, &line, cancel).await,
    }
}

async fn learn(host: Host, link: Link, mut due: mpsc::Receiver<()>) {
    let cancel = CancellationToken::new();
    let _on_abort = cancel.clone().drop_guard();
    while due.recv().await.is_some() {
        if let Err(error) = learning::work_due(&host.home, &host.meter, &habits::Formation, &link, &cancel).await {
            tracing::warn!("learning failed: {error:#}");
            link.notice(host.home.config.secrets.mask(&format!("Learning is put off until later: {error:#}")));
        }
    }
}
