//! `worker`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Global;
use super::batch::{MOST_PARALLEL, attendance};
use super::output::progress;
use super::signals::Signals;
use crate::batch::TaskHomes;
use crate::batch::worker::Worker;
use crate::link::Link;
use crate::workers::Queue;

#[derive(clap::Args)]
pub struct Arguments {
    /// Tasks to work on at once
    #[arg(short = 'j', long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=MOST_PARALLEL))]
    parallel: u16,
    /// What its results call it [default: the machine's name and the process's id]
    #[arg(long)]
    name: Option<String>,
    /// Approve whatever a task asks to do beyond its sandbox
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(Arguments { parallel, name, yes }: Arguments, global: Global) -> Result<ExitCode> {
    let host = global.host()?;
    let config = host.home.config.clone();
    let name = name.unwrap_or_else(|| format!("{}:{}", host_name(), std::process::id()));
    let queue = Queue::open(&config).await?;
    // A worker with no model would only use up the tasks' attempts.
    host.meter.models.get("turn", None, &Link::detached()).await?;
    let homes = TaskHomes::throwaway(host, attendance(yes))?;
    let tasks = queue.consume_tasks().await?;

    let stop = CancellationToken::new();
    let mut signals = Signals::listen()?;
    let closing = stop.child_token();
    let on_first_signal = closing.clone();
    let on_second_signal = stop.clone();
    tokio::spawn(async move {
        signals.next().await;
        progress("Finishing the tasks in hand. Interrupt again to give them back.");
        on_first_signal.cancel();
        signals.next().await;
        on_second_signal.cancel();
    });
    progress(format!("Worker {name} is taking tasks, {parallel} at a time."));
    let worker = Worker { config, name: name.clone(), homes, tasks, closing, stop, show_failure: progress };
    let served = worker.serve(parallel.into()).await;
    queue.flush().await;
    let tasks = served?;
    global.output().print(&json!({"worker": name, "tasks": tasks}), || format!("Tasks done: {tasks}."))
}

fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: it writes at most the length that it is given.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}
