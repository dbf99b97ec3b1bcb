//! `job`.

mod options;
mod report;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;
use habitus_config::{Config, clock};
use habitus_memory::OWNER;
use options::Options;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::output::progress;
use super::signals::Signals;
use super::{BadCall, Global};
use crate::daemon::client;
use crate::jobs::runs::{self, Request, Run};
use crate::jobs::when::{self, When};
use crate::jobs::{Job, JobView, Spec, offer, runner, store};
use crate::link::{Attendance, Link};
use crate::protocol::Event;
use crate::runtime::Host;
use crate::{habits, learning, outbox};

#[derive(Subcommand)]
pub enum Command {
    /// Add a job, and print its next three times
    Add {
        name: String,
        /// What to do. It may be left out if there is a --script
        prompt: Option<String>,
        /// Whose job it is: it runs with their memory and permissions
        #[arg(long, value_name = "NAME", default_value = OWNER)]
        person: String,
        #[command(flatten)]
        options: Options,
    },
    /// List jobs, soonest first
    List,
    /// Show all of one job
    Show { name: String },
    /// Change a job. An empty value clears a setting
    Edit {
        name: String,
        /// Its new prompt
        #[arg(long)]
        prompt: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Run a job now, and print its result
    Run { name: String },
    /// Grant a job what its last run was denied, and run it again
    Allow { name: String },
    /// Show a job's runs, newest first
    History {
        name: String,
        /// Show at most N [default: 20, or all with --json]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        /// Print each result whole
        #[arg(long)]
        full: bool,
    },
    /// Keep a job from running on its schedule
    Pause { name: String },
    /// Put a paused job back on its schedule
    Resume { name: String },
    /// Remove a job and its history
    Remove { name: String },
    /// Print the next times of a schedule
    Next {
        schedule: String,
        /// [default: the `timezone` setting]
        #[arg(long, value_name = "ZONE")]
        tz: Option<String>,
        /// [default: now]
        #[arg(long, value_name = "TIME")]
        after: Option<String>,
        #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=10_000))]
        count: u16,
    },
}

/// What the user typed is at fault, unless the database is.
fn bad_call(error: anyhow::Error) -> anyhow::Error {
    if error.is::<rusqlite::Error>() { error } else { BadCall::new(error) }
}

pub(super) async fn run(command: Command, global: Global) -> Result<ExitCode> {
    let host = global.host()?;
    let output = global.output();
    let home = &host.home;
    let find = |name: &str| store::find(&home.db, name).map_err(bad_call);
    let show = |job: Job| {
        let view = JobView::of(home, job);
        output.print(&view, || report::job(&view))
    };
    match command {
        Command::Add { name, prompt, person, options } => {
            let mut spec = Spec { prompt: prompt.unwrap_or_default(), ..Spec::default() };
            options
                .schedule
                .as_ref()
                .context("say when with --schedule, as in --schedule \"every friday 17:00\"")
                .map_err(bad_call)?;
            let job =
                options.apply(&mut spec).and_then(|()| store::add(home, &name, &person, spec)).map_err(bad_call)?;
            if !home.daemon_is_up() {
                progress("Jobs run on schedule only while the daemon does: start it with `habitus daemon start`.");
            }
            show(job)
        }
        Command::Edit { name, prompt, options } => {
            let job = find(&name)?;
            let mut spec = Spec { prompt: prompt.unwrap_or_else(|| job.spec.prompt.clone()), ..job.spec.clone() };
            show(options.apply(&mut spec).and_then(|()| store::edit(home, &job, spec)).map_err(bad_call)?)
        }
        Command::List => {
            let views: Vec<_> =
                store::list(&home.db, None, u32::MAX)?.into_iter().map(|job| JobView::of(home, job)).collect();
            output.print(&views, || match views.is_empty() {
                true => "No jobs yet. Add one with `habitus job add NAME PROMPT --schedule WHEN`.".to_owned(),
                false => views.iter().map(|view| format!("{view}\n")).collect(),
            })
        }
        Command::Show { name } => show(find(&name)?),
        Command::Pause { name } => show(store::pause(home, &find(&name)?)?),
        Command::Resume { name } => show(store::resume(home, &find(&name)?)?),
        Command::Remove { name } => {
            let job = find(&name)?;
            store::remove(home, &job)?;
            output.print(&json!({"removed": job.name}), || format!("Removed {}.", job.name))
        }
        Command::History { name, limit, full } => {
            let job = find(&name)?;
            let history = runs::history(&home.db, &job, limit.unwrap_or(if global.json { u32::MAX } else { 20 }))?;
            output.print(&history, || match history.is_empty() {
                true => "It has not run yet.".to_owned(),
                false => {
                    let habit = JobView::of(home, job).habit.map(|habit| format!("\nHabit: {habit}"));
                    history.iter().map(|run| report::run(&home.config, run, full)).chain(habit).collect()
                }
            })
        }
        Command::Run { name } => run_now(&host, &find(&name)?, global).await,
        Command::Allow { name } => {
            let (job, granted) = store::allow_denied(home, &find(&name)?)?;
            granted.iter().for_each(|grant| progress(format!("Granted {grant}.")));
            run_now(&host, &job, global).await
        }
        Command::Next { schedule, tz, after, count } => {
            let times =
                next_times(&home.config, &schedule, tz.as_deref(), after.as_deref(), count.into()).map_err(bad_call)?;
            output.print(&times, || times.join("\n"))
        }
    }
}

fn next_times(
    config: &Config,
    schedule: &str,
    tz: Option<&str>,
    after: Option<&str>,
    count: usize,
) -> Result<Vec<String>> {
    let zone = tz.map_or_else(|| Ok(config.settings.time_zone()), when::parse_zone)?;
    let after = after.map_or_else(|| Ok(clock::now()), |time| when::parse_time(time, &zone))?;
    let times: Vec<_> = When::parse(schedule, &zone, after)?
        .upcoming(after, &zone)
        .take(count)
        .map(|at| when::show(at, &zone))
        .collect();
    anyhow::ensure!(!times.is_empty(), "`{schedule}` has no time after {}", when::show(after, &zone));
    Ok(times)
}

async fn run_now(host: &Host, job: &Job, global: Global) -> Result<ExitCode> {
    let home = &host.home;
    anyhow::ensure!(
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
    let status = print_run(job, &runner::perform(home, host, id, &interrupt).await?, global)?;
    if let Some(Err(error)) = interrupt.run_until_cancelled(follow_up(host, &interrupt)).await {
        progress(format!("warning: {error:#}"));
    }
    Ok(if interrupt.is_cancelled() { ExitCode::from(130) } else { status })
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
    run.result.error.iter().for_each(|error| progress(format!("error: {error}")));
    offer(job, &run.result.denied).iter().for_each(progress);
    Ok(if run.result.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
