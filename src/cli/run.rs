//! `run` and `resume`: one turn, its answer on stdout, and a status that says how it ended.

use std::io::{IsTerminal, stderr, stdin, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use habitus_config::text;
use habitus_memory::journal::Exit;

use super::chat::TurnView;
use super::failure::{self, BadCall, INTERRUPTED};
use super::output::progress;
use super::signals::Signals;
use super::{Global, SessionArguments};
use crate::protocol::{Command, Event, Input, Report, SessionHandle, SessionOptions};
use crate::remote::Place;

const PIPED_LIMIT: u64 = 64 << 20;

#[derive(Args)]
pub struct RunArguments {
    /// What to do. Without it, piped input is the prompt
    prompt: Vec<String>,
    /// Show the model a PNG, JPEG, GIF or WebP image
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    #[command(flatten)]
    session: SessionArguments,
}

#[derive(Args)]
pub struct ResumeArguments {
    /// The session; by default, the one cut off most recently
    id: Option<String>,
    /// Do not review this work for skills and memories
    #[arg(long)]
    no_learn: bool,
    /// Approve whatever the agent asks to do beyond its sandbox
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(arguments: RunArguments, place: Place, global: Global) -> Result<ExitCode> {
    let prompt = arguments.prompt.join(" ");
    let is_prompt_piped = prompt.trim().is_empty() || prompt == "-";
    if !is_prompt_piped {
        warn_if_pipe_is_silent();
    }
    let piped = piped_input().map_err(BadCall::new)?;
    let (text, context) = if is_prompt_piped { (piped, String::new()) } else { (prompt, piped) };
    if text.trim().is_empty() {
        return Err(BadCall::new("give a prompt, as in `habitus run \"what is in this folder?\"`, or pipe one in"));
    }
    let images = arguments.image.iter().map(|path| crate::agent::image::read(path));
    let images = images.collect::<Result<_>>().map_err(BadCall::new)?;
    let handle = place.open_session(arguments.session.options(&place, "run", can_ask()).await?).await?;
    let is_command =
        |name: &str| (handle.slash_commands)().iter().any(|command| command.name.eq_ignore_ascii_case(name));
    let command = match text.strip_prefix('/').and_then(|line| line.split_whitespace().next()) {
        Some(name) if is_command(name) => Command::Slash { line: format!("{text}\n\n{context}") },
        _ => Command::Send(Input { text: text.trim().to_owned(), context, images, receipt: None }),
    };
    follow(handle, command, global).await
}

pub async fn resume(
    ResumeArguments { id, no_learn, yes }: ResumeArguments,
    place: Place,
    global: Global,
) -> Result<ExitCode> {
    let id = match id {
        Some(id) => id,
        None => place.last_cut_session().await?,
    };
    let arguments = SessionArguments { session: Some(id), no_learn, yes, ..SessionArguments::default() };
    let options = SessionOptions { rejoin: true, ..arguments.options(&place, "run", can_ask()).await? };
    follow(place.open_session(options).await?, Command::Resume, global).await
}

fn can_ask() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Programs often start us with a pipe or socket that they never write to or close, so say what is being waited for.
fn warn_if_pipe_is_silent() {
    let mut input = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
    // SAFETY: `input` is one valid `pollfd`, and outlives the call.
    if !stdin().is_terminal() && unsafe { libc::poll(&mut input, 1, 2_000) } == 0 {
        progress("Waiting for piped input. If there is none, add `< /dev/null`.");
    }
}

fn piped_input() -> Result<String> {
    if stdin().is_terminal() {
        return Ok(String::new());
    }
    Ok(text::read_stream(stdin().lock(), PIPED_LIMIT).context("cannot use the piped input")?.text)
}

/// Sends one command and shows what follows. The answer is printed before the learning that comes after it.
async fn follow(handle: SessionHandle, command: Command, global: Global) -> Result<ExitCode> {
    let SessionHandle { commands, mut events, mut task, .. } = handle;
    let mut signals = Signals::listen()?;
    let streams = stdout().is_terminal() && !global.json;
    let mut view = TurnView::new(streams);
    commands.send(command)?;
    let mut commands = Some(commands);
    let mut outcome = None;
    let mut idle_seen = false;
    let mut stopping = false;
    let mut ended = false;
    while !(ended && events.is_empty()) {
        let event = tokio::select! {
            Some(event) = events.recv() => event,
            // Its last events may still be unread.
            _ = &mut task, if !ended => {
                ended = true;
                continue;
            }
            () = signals.next() => {
                match &commands {
                    Some(commands) if !stopping => {
                        stopping = true;
                        let _ = commands.send(Command::Stop);
                    }
                    _ => task.abort(),
                }
                continue;
            }
        };
        match event {
            // The first `Idle` only says that the session has opened.
            Event::Idle { .. } if !idle_seen => idle_seen = true,
            // With nobody left to send it commands, the session finishes its learning and closes.
            Event::Idle { .. } => commands = None,
            Event::Error(error) => outcome = Some(Err(error.into())),
            Event::Info { text } => {
                outcome = Some(global.output().print(&serde_json::json!({"answer": text}), || text.clone()))
            }
            Event::TurnEnded(report) => {
                view.finish();
                outcome = Some(conclude(&report, streams, global));
            }
            event => view.show(event, commands.as_ref()).await,
        }
    }
    view.finish();
    match outcome {
        Some(outcome) => outcome,
        None if stopping => Ok(ExitCode::from(INTERRUPTED)),
        None => bail!("the session closed before its turn ended; `habitus resume` finishes it"),
    }
}

fn conclude(report: &Report, streamed: bool, global: Global) -> Result<ExitCode> {
    global.output().print(report, || if streamed { String::new() } else { report.answer.clone() })?;
    let reason = failure::explain(report.reason.as_deref().unwrap_or_default());
    let Some(status) = failure::status_after(report.exit) else { return Ok(ExitCode::SUCCESS) };
    let label = if matches!(report.exit, Exit::Failed) { "error" } else { "stopped" };
    progress(format!("{label}: {reason}"));
    Ok(ExitCode::from(status))
}
