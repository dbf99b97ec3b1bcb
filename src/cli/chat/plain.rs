//! The chat on pipes and on terminals that cannot move their cursor: a line is a message, handled to its end.

use std::io::{IsTerminal, stdout};
use std::process::ExitCode;

use anyhow::Result;
use habitus_memory::journal::Exit;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::input::{Commands, Intent};
use super::signals::{Signalled, Signals};
use super::{TurnView, greet, recap};
use crate::cli::output::Output;
use crate::protocol::{Command, Event, SessionHandle};
use crate::remote::Place;

const FAILED: u8 = 1;
const LIMITED: u8 = 3;
const INTERRUPTED: u8 = 130;

struct PlainChat {
    view: TurnView,
    events: UnboundedReceiver<Event>,
    signals: Signals,
    output: Output,
    streams: bool,
    /// Someone is typing, and has seen whatever failed.
    attended: bool,
    /// That of the first message that went wrong.
    status: Option<u8>,
    /// A signal has ended the chat.
    aborted: bool,
}

pub async fn run(place: &Place, handle: SessionHandle, output: Output, attended: bool) -> Result<ExitCode> {
    let SessionHandle { commands, mut events, slash_commands, mut task } = handle;
    let streams = stdout().is_terminal() && !output.json;
    let mut view = TurnView::new(streams);
    let signals = Signals::listen()?;
    if let Some(Event::Idle { session, model }) = events.recv().await
        && attended
    {
        let session = place.recap(&session).await?;
        view.tell(|transcript| {
            greet(place, &session, &model, transcript);
            recap::show(place, &session, false, transcript);
        });
    }
    let mut chat = PlainChat { view, events, signals, output, streams, attended, status: None, aborted: false };
    let mut known = Commands::new(slash_commands);
    while let Some(line) = chat.next_message().await? {
        let Intent::Send(command) = known.interpret(&line) else { break };
        commands.send(command)?;
        chat.follow(&commands).await?;
    }
    drop(commands);
    while !chat.aborted {
        tokio::select! {
            biased;
            _ = chat.signals.next() => break,
            Some(event) = chat.events.recv() => chat.view.show(event, None).await,
            _ = &mut task => {
                // Its last event may have come after the channel was polled.
                while let Ok(event) = chat.events.try_recv() {
                    chat.view.show(event, None).await;
                }
                break;
            }
        }
    }
    task.abort();
    chat.view.finish();
    Ok(ExitCode::from(if chat.aborted { INTERRUPTED } else { chat.status.filter(|_| !attended).unwrap_or(0) }))
}

impl PlainChat {
    async fn next_message(&mut self) -> Result<Option<String>> {
        while !self.aborted {
            if self.attended {
                self.view.prompt();
            }
            tokio::select! {
                line = self.view.input.next() => match line? {
                    Some(line) if line.trim().is_empty() => {}
                    line => return Ok(line),
                },
                Some(event) = self.events.recv() => {
                    self.view.leave_prompt(self.attended);
                    self.view.show(event, None).await;
                }
                signal = self.signals.next() => {
                    self.view.leave_prompt(self.attended);
                    self.aborted = signal == Signalled::Terminate || !self.attended;
                }
            }
        }
        Ok(None)
    }

    /// Shows what a message causes, until the session is idle again.
    async fn follow(&mut self, commands: &UnboundedSender<Command>) -> Result<()> {
        loop {
            let event = tokio::select! {
                event = self.events.recv() => event,
                signal = self.signals.next() => {
                    self.aborted |= signal == Signalled::Terminate || !self.attended;
                    commands.send(Command::Stop)?;
                    continue;
                }
            };
            match event {
                None | Some(Event::Idle { .. }) => {
                    self.view.finish();
                    return Ok(());
                }
                Some(Event::Info { text }) => drop(self.output.print(&json!({"answer": text}), || text.clone())?),
                Some(event) => {
                    self.report(&event)?;
                    self.view.show(event, Some(commands)).await;
                }
            }
        }
    }

    fn report(&mut self, event: &Event) -> Result<()> {
        let failure = match event {
            Event::Error { text } => self.output.print(&json!({"error": text}), String::new).map(|_| Some(FAILED))?,
            Event::TurnEnded(report) => {
                self.view.finish();
                self.output.print(report, || if self.streams { String::new() } else { report.answer.clone() })?;
                match report.exit {
                    Exit::Answered => None,
                    Exit::Failed => Some(FAILED),
                    Exit::Limit => Some(LIMITED),
                    Exit::Interrupted => Some(INTERRUPTED),
                }
            }
            _ => None,
        };
        self.status = self.status.or(failure);
        Ok(())
    }
}
