//! A live session's event loop: one piece of work at a time, with stopping, steering and answers never waiting.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::live::LiveSession;
use super::{Host, slash};
use crate::learning;
use crate::link::Link;
use crate::protocol::{Command, Event, Input};

const MOST_QUEUED: usize = 100;

enum Work {
    Send(Input),
    Slash(String),
    Resume,
}

struct Desk {
    link: Link,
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
                self.link.steer(input)
            }
            Command::Send(input) => self.enqueue(Work::Send(input)),
            Command::Resume => self.enqueue(Work::Resume),
            Command::Slash { line } => match slash::split(&line) {
                (name, _) if name == "stop" && self.current.is_some() => self.stop(),
                (name, text) if name == "queue" && !text.is_empty() => self.enqueue(Work::Send(Input::text(text))),
                _ => self.enqueue(Work::Slash(line)),
            },
        }
    }

    fn enqueue(&mut self, work: Work) {
        if self.queue.len() < MOST_QUEUED {
            self.queue.push_back(work);
        } else {
            self.link.emit(Event::Error {
                text: format!("{MOST_QUEUED} messages are already waiting; send this one later"),
            });
        }
    }

    fn stop(&mut self) {
        self.queue.clear();
        self.link.take_steering();
        self.current.iter().for_each(CancellationToken::cancel);
    }
}

pub async fn drive(mut live: LiveSession, mut commands: mpsc::UnboundedReceiver<Command>) {
    let mut desk = Desk { link: live.link.clone(), queue: VecDeque::new(), current: None };
    let (work_done, due) = mpsc::channel(1);
    let outer_loop = live.options.learn.then(|| learn(live.host.clone(), live.link.clone(), due));
    // A task of its own, so that it never delays a turn; in a set, so that it ends if this task is aborted.
    let mut background: tokio::task::JoinSet<()> = outer_loop.into_iter().collect();
    live.announce_idle();
    loop {
        let Some(work) = desk.queue.pop_front() else {
            let Some(command) = commands.recv().await else { break };
            desk.receive(command);
            continue;
        };
        let cancel = CancellationToken::new();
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
        if let Err(error) =
            outcome.unwrap_or_else(|_| Err(anyhow!("the turn crashed, which is a bug; the session is safe")))
        {
            desk.link.emit(Event::Error { text: live.host.home.secrets.mask(&format!("{error:#}")).into_owned() });
        }
        // What came too late to steer the turn is the next message.
        desk.link.take_steering().into_iter().rev().for_each(|input| desk.queue.push_front(Work::Send(input)));
        if !cancel.is_cancelled() {
            let _ = work_done.try_send(());
        }
        if desk.queue.is_empty() {
            live.announce_idle();
        }
    }
    drop((work_done, live, desk));
    background.join_next().await;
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
        if let Err(error) = learning::work_due(&host.home, &host.meter, &link, &cancel).await {
            tracing::warn!("learning failed: {error:#}");
            link.notice(host.home.secrets.mask(&format!("Learning is put off until later: {error:#}")));
        }
    }
}
