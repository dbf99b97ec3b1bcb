//! A turn shown without taking over the keyboard, for `habitus run` and the chat on pipes.

use tokio::sync::mpsc::UnboundedSender;

use super::input::Lines;
use super::line::{DIM, Line};
use super::request::Request;
use super::screen::{Live, Screen, Stream};
use super::signals::Signals;
use super::transcript::{Part, Transcript};
use crate::protocol::{Command, Event};

/// Shows one turn as it happens: progress on stderr and, if it streams, the answer on stdout.
pub struct TurnView {
    transcript: Transcript,
    /// Stdout, if the answer streams.
    answer: Option<Screen>,
    progress: Screen,
    pub(super) input: Lines,
    /// The tenth of a download last reported, where there is no live region to show it in.
    reported_tenth: Option<u64>,
}

impl TurnView {
    pub fn new(streams: bool) -> Self {
        let answer = streams.then(|| Screen::new(Stream::Stdout));
        let progress = Screen::new(Stream::Stderr);
        let main = answer.as_ref().unwrap_or(&progress);
        let transcript = Transcript::new(main.width(), main.styled);
        Self { transcript, answer, progress, input: Lines::default(), reported_tenth: None }
    }

    /// Questions and approvals are put to the terminal, and answered through `commands`.
    pub async fn show(&mut self, event: Event, commands: Option<&UnboundedSender<Command>>) {
        match Request::from_event(event).map_err(|event| *event) {
            Ok(request) => self.ask(&request, commands).await,
            Err(Event::Reasoning { .. }) => return,
            Err(Event::Text { .. }) if self.answer.is_none() => return,
            Err(Event::Progress { label, done, total }) if done != total && !self.main().is_capable => {
                let tenth = done.saturating_mul(10).checked_div(total).unwrap_or(0).min(9);
                if self.reported_tenth.replace(tenth) != Some(tenth) {
                    self.transcript.note(DIM, "· ", &format!("{label}: {}%", tenth * 10));
                }
            }
            Err(event) => self.transcript.show(event),
        }
        let rows = self.transcript.live("·");
        self.draw(Live { rows, cursor: None });
    }

    /// Flushes what is half shown. It may be called more than once.
    pub fn finish(&mut self) {
        self.transcript.settle();
        self.draw(Live::default());
    }

    /// Shows final rows that are not part of a turn.
    pub(super) fn tell(&mut self, add: impl FnOnce(&mut Transcript)) {
        add(&mut self.transcript);
        self.draw(Live::default());
    }

    pub(super) fn prompt(&self) {
        self.progress.write("> ");
    }

    /// Moves on from a prompt at which no line was entered.
    pub(super) fn leave_prompt(&self, was_shown: bool) {
        self.progress.write(if was_shown { "\n" } else { "" });
    }

    async fn ask(&mut self, request: &Request, commands: Option<&UnboundedSender<Command>>) {
        let (Some(commands), Ok(mut signals)) = (commands, Signals::listen()) else { return };
        self.tell(|transcript| {
            let hint = Line::new(DIM, request.hint()).hang(&Line::spaces(2), transcript.width());
            transcript.add(Part::Request, [request.rows(transcript.width()), hint].concat());
        });
        self.prompt();
        let line = tokio::select! {
            line = self.input.next() => line.ok().flatten(),
            _ = signals.next() => None,
        };
        self.leave_prompt(line.is_none());
        for command in request.reply(&line.unwrap_or_default()) {
            let _ = commands.send(command);
        }
    }

    fn main(&mut self) -> &mut Screen {
        self.answer.as_mut().unwrap_or(&mut self.progress)
    }

    fn draw(&mut self, live: Live) {
        for part in self.transcript.take().chunk_by(|a, b| a.0 == b.0) {
            let rows: Vec<Line> = part.iter().map(|(_, row)| row.clone()).collect();
            if part[0].0 == Part::Speech {
                self.main().print(&rows);
            } else {
                self.main().print(&[]);
                self.progress.print(&rows);
            }
        }
        let width = self.main().width();
        self.transcript.set_width(width);
        self.main().draw(&[], live);
    }
}
