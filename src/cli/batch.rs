//! `batch`.

use std::fs::File;
use std::io::{IsTerminal, stderr};
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use habitus_config::{Secrets, clip, text};
use habitus_memory::transfer::lines;
use habitus_skills::Library;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::output::progress;
use super::signals::Signals;
use super::{BadCall, Global, session};
use crate::batch::export::{self, Format};
use crate::batch::{
    self, Awaited, Batch, Counts, Executor, Plan, Planned, Progress, Report, Runner, StopReason, TaskHomes, TotalBudget,
};
use crate::home::OpenHome;
use crate::jobs::when;
use crate::learning::Curator;
use crate::link::Attendance;
use crate::runtime::Host;
use crate::workers::{Limits, Outcome, Queue, TaskResult};

pub const MOST_PARALLEL: i64 = 4096;
const PARALLEL_HERE: u16 = 4;
const PARALLEL_ON_WORKERS: u16 = 256;
const LARGEST_CHECK: u64 = 1 << 20;
const MOST_PROBLEMS_SHOWN: u32 = 100;
/// Between lines of progress, where there is no terminal for a bar.
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(
    subcommand_negates_reqs = true,
    override_usage = "habitus batch [OPTIONS] <FILE>\n       habitus batch <COMMAND>"
)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// JSON lines like {"prompt": "…", "check": "test -f out.txt"}, or - for standard input. Run it again to resume
    #[arg(required = true)]
    file: Option<PathBuf>,
    #[command(flatten)]
    options: Box<Options>,
}

#[derive(Args)]
struct Options {
    /// The folder for its results and its tasks' folders [default: FILE with the ending .batch]
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Tasks at once [default: 4, or 256 with --workers]
    #[arg(short = 'j', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_PARALLEL))]
    parallel: Option<u16>,
    /// A command or script file for tasks with no check of their own. It gets the answer on stdin, and exits 0 if all is right
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Give every task this skill (repeatable)
    #[arg(long, value_name = "NAME")]
    skill: Vec<String>,
    /// Run each task with and without this skill, and judge the skill by the difference
    #[arg(long, value_name = "SKILL")]
    compare: Option<String>,
    /// Run each task this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// Run the tasks with this outcome again: error, failure, unknown or success
    #[arg(long, value_name = "OUTCOME", value_delimiter = ',', hide_possible_values = true, ignore_case = true)]
    retry: Vec<Outcome>,
    /// The model for tasks that name none: NAME or PROVIDER:NAME
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// Dollars for the whole batch, earlier runs of it included
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_usd: Option<f64>,
    /// Tokens for the whole batch, earlier runs of it included
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,
    /// Model calls in one task [default: budget.steps]
    #[arg(long, value_name = "N")]
    max_steps: Option<NonZeroU32>,
    /// How long one task may take
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = seconds)]
    timeout: u64,
    /// Have the workers at workers.url do the tasks
    #[arg(long, conflicts_with = "yes")]
    workers: bool,
    /// Run the tasks as sessions of your own, with your memory and skills, and learn from them
    #[arg(long, conflicts_with_all = ["workers", "compare"])]
    learn: bool,
    /// Approve whatever a task asks to do beyond its sandbox
    #[arg(short, long)]
    yes: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List batches, newest first
    List,
    /// Print a batch's trajectories as JSON lines, with secrets masked
    Export {
        /// Its tasks file, its folder or its id
        batch: PathBuf,
        #[arg(long, default_value = "openai", ignore_case = true)]
        format: Format,
        /// Only those with this outcome (repeatable)
        #[arg(long, value_delimiter = ',', ignore_case = true)]
        outcome: Vec<Outcome>,
    },
    /// Drop a batch's results and trajectories from the home. Its folder stays
    Remove {
        /// Its tasks file, its folder or its id
        batch: PathBuf,
    },
}

fn dollars(given: &str) -> Result<f64> {
    let amount = given.trim_start_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.context("give an amount such as 2.50")
}

fn seconds(given: &str) -> Result<u64> {
    let seconds: u32 = match given.parse() {
        Ok(seconds) => seconds,
        Err(_) => when::duration(given)?.as_secs().try_into()?,
    };
    ensure!(seconds > 0, "a time-out is at least one second");
    Ok(seconds.into())
}

pub fn attendance(yes: bool) -> Attendance {
    if yes { Attendance::Preapproved } else { Attendance::Unattended }
}

pub async fn run(Arguments { command, file, options }: Arguments, global: Global) -> Result<ExitCode> {
    let Some(command) = command else { return start(&file.unwrap_or_default(), *options, global).await };
    let home = OpenHome::open()?;
    match command {
        Command::List => list(&home, global),
        Command::Export { batch, format, outcome } => {
            let batch = Batch::find(&home.db, &batch).map_err(BadCall::new)?;
            session::print_lines(|out| export::batch(&batch, &home.config.secrets, format, &outcome, out))
        }
        Command::Remove { batch } => {
            let batch = Batch::find(&home.db, &batch).map_err(BadCall::new)?;
            batch.remove(&home.config.paths)?;
            let said = || format!("Removed batch {}. Its files are still in {}.", batch.id, batch.folder.display());
            global.output().print(&json!({"removed": batch.id}), said)
        }
    }
}

#[derive(Serialize)]
struct ListedBatch {
    #[serde(flatten)]
    counts: Counts,
    batch: String,
    folder: PathBuf,
    created: Timestamp,
}

fn list(home: &OpenHome, global: Global) -> Result<ExitCode> {
    let mut listed = Vec::new();
    for batch in Batch::all(&home.db)? {
        let counts = batch.counts()?;
        listed.push(ListedBatch { counts, batch: batch.id, folder: batch.folder, created: batch.created });
    }
    let line = |ListedBatch { counts, batch, folder, created }: &ListedBatch| {
        format!("{batch}  {}  {}: {counts}\n", home.config.local_time(*created), folder.display())
    };
    global.output().print(&listed, || {
        if listed.is_empty() {
            return "No batches yet. Run one with `habitus batch tasks.jsonl`.".to_owned();
        }
        listed.iter().map(line).collect()
    })
}

/// A script is read here, so that it can travel with the tasks and none of them can change it.
fn read_check(given: &str) -> Result<String> {
    let path = habitus_config::expand_tilde(given.as_ref());
    if !path.is_file() {
        return Ok(given.to_owned());
    }
    let script = text::read(&path, LARGEST_CHECK)?;
    let is_bare_python = !script.starts_with("#!") && path.extension().is_some_and(|ending| ending == "py");
    Ok(if is_bare_python { format!("#!/usr/bin/env python3\n{script}") } else { script })
}

fn plan(library: Library, file: &Path, options: &Options) -> Result<Plan> {
    library.refresh()?;
    let check = options.check.as_deref().filter(|check| !check.trim().is_empty());
    Ok(Plan {
        base: file.parent().unwrap_or(file).to_owned(),
        skills: options.skill.clone(),
        check: check.map(read_check).transpose()?,
        model: options.model.clone(),
        rounds: options.repeat,
        compare: options.compare.as_ref().map(|name| library.require(name)).transpose()?,
        library,
    })
}

async fn executor(host: Host, options: &Options) -> Result<Executor> {
    let attendance = attendance(options.yes);
    Ok(if options.workers {
        Executor::Workers(Box::new(Queue::open(&host.home.config).await?))
    } else if options.learn {
        Executor::ThisProcess(TaskHomes::owners(host, attendance)?)
    } else {
        Executor::ThisProcess(TaskHomes::throwaway(host, attendance)?)
    })
}

async fn start(file: &Path, options: Options, global: Global) -> Result<ExitCode> {
    let host = global.host()?;
    let home = host.home.clone();
    if options.workers && global.offline {
        return Err(BadCall::new("workers choose their own models, so --offline cannot hold for them"));
    }
    if file == Path::new("-") && options.out.is_none() {
        return Err(BadCall::new("tasks from standard input need a folder; give one with --out"));
    }
    let curator = Curator::new(&home, std::env::current_dir().ok().as_deref());
    let plan = plan(curator.library.clone(), file, &options).map_err(BadCall::new)?;
    let tasks = lines::open(file, &home.config.paths).map_err(BadCall::new)?;
    let executor = executor(host, &options).await?;
    let compared = plan.compare.as_ref().map(|skill| skill.name.as_str());
    let folder = options.out.clone().unwrap_or_else(|| Batch::usual_folder(file, compared));
    let (batch, _lock) = Batch::open(&home.config.paths, &home.db, &folder)?;
    let planned = match read_tasks(&plan, &batch, file, &tasks, &home.config.secrets) {
        Ok(planned) => planned,
        Err(error) => {
            batch.discard_if_empty()?;
            return Err(BadCall::new(error));
        }
    };
    for outcome in &options.retry {
        batch.reopen(*outcome)?;
    }

    let stop = cancelled_by_signal()?;
    let failures = if compared.is_some() { Failures::AreMeasured } else { Failures::AreNews };
    let mut view = ProgressView::new(&batch.counts()?, failures)?;
    let usual_parallel = if options.workers { PARALLEL_ON_WORKERS } else { PARALLEL_HERE };
    let runner = Arc::new(Runner {
        batch,
        planned,
        executor,
        parallel: options.parallel.unwrap_or(usual_parallel).into(),
        limits: Limits { steps: options.max_steps, seconds: Some(options.timeout), ..Limits::default() },
        budget: TotalBudget { tokens: options.max_tokens.map(NonZeroU64::get), usd: options.max_usd },
        secrets: home.config.secrets.clone(),
        stop,
    });
    let stopped = runner.run(|event| view.show(event)).await;
    view.bar.finish_and_clear();
    let report = batch::report(&runner.batch, &runner.planned, stopped?, &curator)?;
    global.output().print(&report, || describe(&report))?;
    if report.counts.error > 0 {
        progress("To run the tasks that were set aside again, add --retry error.");
    }
    Ok(conclude(&report, failures))
}

fn cancelled_by_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    let mut signals = Signals::listen()?;
    let on_signal = stop.clone();
    tokio::spawn(async move {
        signals.next().await;
        on_signal.cancel();
    });
    Ok(stop)
}

/// Brings the batch into line with the file, and names the lines that are bad.
fn read_tasks(plan: &Plan, batch: &Batch, path: &Path, tasks: &File, secrets: &Secrets) -> Result<Planned> {
    let planned = plan.apply(batch, tasks, secrets)?;
    for bad in &planned.bad_lines {
        progress(format!("{}, line {}: {}", path.display(), bad.line, bad.error));
    }
    let unnamed = planned.bad_line_count as usize - planned.bad_lines.len();
    if unnamed > 0 {
        progress(format!("{unnamed} more lines are bad."));
    }
    ensure!(batch.counts()?.tasks > 0, "{} has no task that can be run", path.display());
    Ok(planned)
}

#[derive(Clone, Copy, PartialEq)]
enum Failures {
    /// Each is shown, and makes the command fail.
    AreNews,
    /// A paired trial is there to count them.
    AreMeasured,
}

struct ProgressView {
    bar: ProgressBar,
    last_line: Instant,
    failures: Failures,
    problems_shown: u32,
}

impl ProgressView {
    fn new(counts: &Counts, failures: Failures) -> Result<Self> {
        let finished = counts.tasks - counts.pending;
        if finished > 0 {
            progress(format!("{finished} of {} are done already.", counts.tasks));
        }
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len}, {eta} left  {wide_msg}")?;
        let bar = ProgressBar::new(counts.tasks.into()).with_style(style).with_position(finished.into());
        bar.reset_eta();
        Ok(Self { bar, last_line: Instant::now(), failures, problems_shown: 0 })
    }

    fn show(&mut self, event: Progress) {
        match event {
            Progress::Waiting(Awaited::Server) => self.say("Waiting for the NATS server."),
            Progress::Waiting(Awaited::Worker) => self.say("Waiting for a worker; start one with `habitus worker`."),
            Progress::Finished { line, name, result, counts } => {
                if self.problems_shown < MOST_PROBLEMS_SHOWN
                    && let Some(problem) = self.problem_in(result)
                {
                    self.problems_shown += 1;
                    self.say(&format!("Line {line} ({name}): {}", clip::line(&problem, 400)));
                }
                self.advance(counts);
            }
        }
    }

    fn say(&self, text: &str) {
        self.bar.suspend(|| progress(text));
    }

    fn problem_in(&self, result: &TaskResult) -> Option<String> {
        let is_news = self.failures == Failures::AreNews || result.outcome == Outcome::Error;
        if is_news && result.reason.is_some() {
            return result.reason.clone();
        }
        result.files_lost.as_ref().map(|why| format!("its files stayed on the worker: {why}"))
    }

    fn advance(&mut self, counts: &Counts) {
        self.bar.set_message(Counts { pending: 0, ..*counts }.to_string());
        self.bar.inc(1);
        if self.last_line.elapsed() >= PROGRESS_EVERY && !stderr().is_terminal() {
            self.last_line = Instant::now();
            progress(counts.to_string());
        }
    }
}

fn describe(report: &Report) -> String {
    let Report { counts, usage, results, .. } = report;
    let mut text = format!("{counts}.\nTokens: {usage}\nResults: {}\n", results.display());
    if let Some(trial) = &report.trial {
        text += &format!("\nPaired trial of {}:\n{}\n", trial.skill, trial.figures);
        if !trial.recorded {
            text += "It is unfinished, so nothing is recorded yet.\n";
        }
        if let Some(action) = &trial.action {
            text += &format!("So {action}.\n");
        }
    }
    text
}

/// Says why the batch stopped early, if it did, and gives the exit code.
fn conclude(report: &Report, failures: Failures) -> ExitCode {
    let Some(reason) = report.stopped else {
        let has_failed = failures == Failures::AreNews && report.counts.failure > 0;
        let is_clean = !has_failed && report.counts.error == 0 && report.bad_lines.is_empty();
        return if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    };
    let (why, status) = match reason {
        StopReason::Budget => ("the batch's budget is spent; raise it to go on", 3),
        StopReason::Unpriced => ("--max-usd needs the model's price; set it under `prices`, or use --max-tokens", 3),
        StopReason::Errors => ("one task after another could not be run; fix the cause above, and run it again", 1),
        StopReason::Interrupted => ("interrupted; run it again to go on", 130),
    };
    progress(format!("stopped: {why}"));
    ExitCode::from(status)
}
