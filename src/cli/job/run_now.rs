//! `job run`: by the daemon if one is up, and else in this process.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use crate::cli::Global;
use crate::cli::output::progress;
use crate::cli::signals::Signals;
use crate::daemon::client;
use crate::jobs::runs::{self, Request, Run};
use crate::jobs::{Job, offer_to_allow, runner};
use crate::link::{Attendance, Link};
use crate::protocol::Event;
use crate::runtime::Host;
use crate::{habits, learning, outbox};

/// As a shell reports a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

pub async fn run_now(host: &Host, job: &Job, global: Global) -> Result<ExitCode> {
    let home = &host.home;
    ensure!(
        !global.offline || !home.daemon_is_up(),
        "the daemon runs the jobs, and may use a remote model; stop it first, or leave out --offline"
    );
    let id = runs::request(home, job, Request::Manual)?;
    if client::await_run(&home.config.paths, id)? {
        return print_run(job, &runs::by_id(&home.db, id)?.context("the job was removed")?, global);
    }
    let interrupt = CancellationToken::new();
    let mut signals = Signals::listen()?;
    let on_signal = interrupt.clone();
    tokio::spawn(async move {
        signals.next().await;
        on_signal.cancel();
    });
    let run = runner::perform(home, host, id, &interrupt).await?;
    let status = print_run(job, &run, global)?;
    if let Some(Err(error)) = interrupt.run_until_cancelled(follow_up(host, &interrupt)).await {
        progress(format!("warning: {error:#}"));
    }
    Ok(if interrupt.is_cancelled() { ExitCode::from(INTERRUPTED) } else { status })
}

/// What the daemon would do after a run: deliver, then learn.
async fn follow_up(host: &Host, interrupt: &CancellationToken) -> Result<()> {
    outbox::deliver_due(&host.home).await?;
    for fault in outbox::faults(&host.home.db)? {
        progress(format!(
            "warning: {}: {}. It stays queued, and the daemon keeps trying.",
            fault.subject, fault.message
        ));
    }
    let (link, mut events) = Link::new(Attendance::Unattended);
    let learned = learning::work_due(&host.home, &host.meter, &habits::Formation, &link, interrupt).await;
    while let Ok(event) = events.try_recv() {
        if let Event::Learned { text } = event {
            progress(text);
        }
    }
    learned
}

fn print_run(job: &Job, run: &Run, global: Global) -> Result<ExitCode> {
    global.output().print(run, || run.result.answer.clone())?;
    if let Some(error) = &run.result.error {
        progress(format!("error: {error}"));
    }
    if let Some(offer) = offer_to_allow(job, &run.result.denied) {
        progress(offer);
    }
    Ok(if run.result.outcome.succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
