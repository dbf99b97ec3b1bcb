//! A running command, watched by a task that collects its output.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use habitus_sandbox::{Child, Remote, Report, Started};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::ChildStdin;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::output::Output;

/// How long output may still come once the tree is gone. A process outside it may hold the pipe for good.
const LATE_OUTPUT: Duration = Duration::from_millis(200);
const INPUT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct State {
    pub status: Option<i32>,
    /// The shell has ended, but not all that it started.
    pub lingering: bool,
    /// Every process has ended, and all the output is in.
    pub gone: bool,
    pub used_network: bool,
}

/// Dropping it ends the command and all that it started.
pub struct Command {
    pub text: String,
    pub confined: bool,
    /// It runs with no sandbox by approval, so more input to it needs approval too.
    pub approved: bool,
    remote: bool,
    state: watch::Receiver<State>,
    output: Arc<Mutex<Output>>,
    /// How much of the output the model has been given.
    shown: Mutex<usize>,
    input: tokio::sync::Mutex<Input>,
    stop: CancellationToken,
}

struct Input {
    stream: Option<ChildStdin>,
    closed: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Command {
    pub fn watch(command: &str, started: Started, output: Output) -> Result<Self> {
        let Started { mut child, output: pipe, confined, approved, remote } = started;
        let pipe = pipe::Receiver::from_owned_fd(pipe.into())?;
        // Where the kernel cannot tell us, the command's words have to.
        let used_network = !child.reports_network() && looks_like_fetching(command);
        let (sender, state) = watch::channel(State { used_network, ..State::default() });
        let output = Arc::new(Mutex::new(output));
        let stop = CancellationToken::new();
        let input = Input { stream: child.stdin.take(), closed: false }.into();
        tokio::spawn(collect(child, pipe, output.clone(), sender, stop.clone()));
        Ok(Self { text: command.to_owned(), confined, approved, remote, state, output, shown: 0.into(), input, stop })
    }

    pub fn state(&self) -> State {
        *self.state.borrow()
    }

    pub fn is_running(&self) -> bool {
        !self.state().gone
    }

    pub fn was_killed(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub async fn until(&self, reached: impl FnMut(&State) -> bool) {
        // An error means that the task has ended, so there is nothing more to wait for.
        let _ = self.state.clone().wait_for(reached).await;
    }

    pub async fn kill(&self) {
        self.stop.cancel();
        self.until(|state| state.gone).await;
    }

    pub fn output(&self) -> MutexGuard<'_, Output> {
        lock(&self.output)
    }

    /// What it has written since this was last asked.
    pub fn new_output(&self, limit: usize) -> String {
        let mut output = self.output();
        let mut shown = lock(&self.shown);
        let from = *shown;
        *shown = output.length();
        output.excerpt(from, limit)
    }

    /// `None` closes its input.
    pub async fn send(&self, data: Option<&str>) -> Result<()> {
        let mut input = self.input.lock().await;
        ensure!(!input.closed || data.is_none(), "its input is closed");
        input.closed = data.is_none();
        let bytes = if self.remote { Some(Remote::frame(data)) } else { data.map(str::to_owned) };
        let (Some(bytes), Some(stream)) = (bytes, &mut input.stream) else {
            input.stream = None;
            return Ok(());
        };
        let written = tokio::time::timeout(INPUT_TIMEOUT, stream.write_all(bytes.as_bytes())).await;
        let written = written.context("it is not reading its input")?;
        if data.is_some() { written.context("it no longer takes input") } else { Ok(()) }
    }

    pub fn describe_state(&self) -> String {
        match self.state() {
            State { gone: false, status: None, .. } => "running".to_owned(),
            State { gone: false, .. } => "running (its shell has ended)".to_owned(),
            _ if self.was_killed() => "killed".to_owned(),
            State { status, .. } => format!("ended with exit code {}", status.unwrap_or(-1)),
        }
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

async fn collect(
    mut child: Child,
    mut pipe: pipe::Receiver,
    output: Arc<Mutex<Output>>,
    state: watch::Sender<State>,
    stop: CancellationToken,
) {
    let mut buffer = vec![0; 64 << 10];
    let mut open = true;
    let mut stopping = false;
    loop {
        tokio::select! {
            read = pipe.read(&mut buffer), if open => match read {
                Ok(length @ 1..) => lock(&output).push(&buffer[..length]),
                _ => open = false,
            },
            report = child.next_report() => match report {
                Some(Report::UsedNetwork) => state.send_modify(|state| state.used_network = true),
                Some(Report::Exited(status)) => state.send_modify(|state| state.status = Some(status)),
                Some(Report::Lingering) => state.send_modify(|state| state.lingering = true),
                Some(_) => {}
                None => break,
            },
            () = stop.cancelled(), if !stopping => {
                stopping = true;
                child.cut_lifeline();
            }
        }
    }
    let rest = async {
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            lock(&output).push(&buffer[..length]);
        }
    };
    let _ = tokio::time::timeout(LATE_OUTPUT, rest).await;
    lock(&output).push(&[]);
    state.send_modify(|state| state.gone = true);
}

fn looks_like_fetching(command: &str) -> bool {
    const FETCHERS: [&str; 11] = ["curl", "wget", "ftp", "ssh", "scp", "rsync", "nc", "gh", "clone", "fetch", "pull"];
    let words = command.split(|c: char| c.is_whitespace() || ";|&()`'\"".contains(c));
    let mut programs = words.filter_map(|word| word.rsplit('/').next());
    ["://", "urllib", "requests."].iter().any(|sign| command.contains(sign))
        || programs.any(|word| FETCHERS.contains(&word))
}
